// The commands that write a model.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/numpy_files.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/progress.h"
#include "platform/file.h"
#include "platform/interrupts.h"

namespace junco::cli {
namespace {

bool describes_pictures(const TaskOptions& task) {
  return !task.pixels.empty() || !task.mean.empty() || !task.deviation.empty() || task.bgr || !task.labels.empty() ||
         !task.layout.empty() || !task.anchors.empty() || task.aspect || task.antialias;
}

void check_target(const CommonOptions& common, const Model& model, const std::vector<std::filesystem::path>& inputs,
                  const std::string& output) {
  OutputGuard guard(common);
  guard.add_input(model);
  for (const std::filesystem::path& input : inputs) guard.add_input(input);
  guard.add_output(output, "the model", OutputKind::model);
}

void save_model(const std::string& output, const std::vector<uint8_t>& file) {
  const DeferInterrupts until_written;
  write_file(output, file);
}

/// The samples in an .npz file, an .npy file or a folder of .npy files. Empty for any other folder.
std::map<std::string, Tensor> calibration_arrays(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    if (has_extension(path, ".npy")) return {{"", read_npy(path)}};
    return read_npz(path);
  }
  std::map<std::filesystem::path, Tensor> samples;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(path, ignored)) {
    if (has_extension(file, ".npy") && !file.filename().string().starts_with('.'))
      samples.emplace(file, read_npy(file));
  }
  if (samples.empty()) return {};
  const auto& [first_file, first] = *samples.begin();
  Shape shape = first.shape();
  if (shape.rank() == Shape::max_rank) refuse(first_file.string() + " has too many axes");
  shape.insert(0, std::ssize(samples));
  const Tensor all(first.dtype(), shape);
  for (auto next = all.bytes().begin(); const auto& [file, sample] : samples) {
    if (sample.dtype() != first.dtype() || sample.shape() != first.shape())
      refuse(fmt::format("{} and {} differ in type or shape", first_file.string(), file.string()));
    next = std::ranges::copy(sample.bytes(), next).out;
  }
  return {{"", all}};
}

void print_report(const QuantizationReport& report, bool as_json) {
  constexpr size_t shown = 10;
  if (as_json) {
    Json json{{"samples", report.samples},
              {"float_ops", report.float_ops},
              {"outputs", Json::array()},
              {"layers", Json::array()}};
    for (const auto& [name, error] : report.outputs) json["outputs"].push_back({{"name", name}, {"error", error}});
    for (const auto& [name, op, error, added] : report.layers)
      json["layers"].push_back({{"name", name}, {"op", op}, {"error", error}, {"added", added}});
    return print_json(json);
  }
  fmt::print("Calibrated on {} samples. Errors are relative to the float model.\n", report.samples);
  for (const auto& [name, error] : report.outputs) fmt::print("  {:6.1f}%  output {}\n", 100 * error, printable(name));
  fmt::print("The layers that lose most:\n    added    error\n");
  for (const auto& [name, op, error, added] : std::span(report.layers).first(std::min(report.layers.size(), shown)))
    fmt::print("  {:6.1f}%  {:6.1f}%  {}  {}\n", 100 * added, 100 * error, printable(op),
               printable(name.substr(0, name.find(';'))));
  for (const auto& [op, count] : report.float_ops) fmt::print("Still in float32: {} {}\n", count, printable(op));
  if (report.float_ops.empty()) fmt::print("All ops are integer ops.\n");
}

}  // namespace

void convert(const CommonOptions& common, const TaskOptions& task, const ConvertArguments& arguments) {
  const Model model = load_model(common);
  check_target(common, model, {task.labels, arguments.calibrate}, arguments.output);
  ConvertOptions options = arguments.options;
  options.signature = common.engine.signature;
  options.shapes = common.engine.shapes;
  options.on_lost_signature = print_error;
  Progress progress;
  QuantizationReport report;
  if (arguments.quantizes) {
    options.quantize = arguments.quantize;
    options.quantize->arrays = calibration_arrays(arguments.calibrate);
    options.quantize->on_progress = [&](double fraction) { progress.show(fraction); };
    options.quantize->on_report = [&](const QuantizationReport& made) { report = made; };
  }
  // The option `outputs` has already chosen what a TensorFlow graph computes.
  TaskOptions described = task;
  described.outputs.clear();
  std::vector<uint8_t> file;
  if (options.quantize && options.quantize->arrays.empty()) {
    file = quantize_on_pictures(model, arguments.calibrate, options, described, arguments.max_pictures);
  } else {
    file = model.to_tflite(options);
    described.signature.clear();
    if (describes_pictures(task))
      file =
          add_metadata(Model::load(std::as_bytes(std::span(file)), model.path(), {.limits = common.limits}), described);
  }
  progress.hide();
  save_model(arguments.output, file);
  if (arguments.quantizes && !is_standard_output(arguments.output)) print_report(report, common.json);
}

void write_metadata(const CommonOptions& common, const TaskOptions& task, const std::string& output) {
  if (!describes_pictures(task))
    refuse("there is nothing to store; give --pixels, --labels or another option that describes the model");
  const Model model = load_model(common);
  check_target(common, model, {task.labels}, output);
  save_model(output, add_metadata(model, task));
}

}  // namespace junco::cli
