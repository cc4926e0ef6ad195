// `junco serve`: its options, and the models that it runs for the module in src/serve/.

#include "cli/serve.h"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "cli/served_detector.h"
#include "platform/interrupts.h"
#include "platform/shared_library.h"

namespace junco::cli {
namespace {

constexpr int most_predictions = 100;
constexpr int64_t sent_model_memory = int64_t{2} << 30;

/// There is no option for the key itself, since every user of a machine can read a command's arguments.
std::string read_key(const std::string& path) {
  std::string key;
  if (!path.empty()) {
    std::ifstream file(path);
    if (!file) refuse("cannot read the file that --key-file names");
    std::getline(file, key);
    if (key.starts_with("\xef\xbb\xbf")) key.erase(0, 3);
  } else if (const char* variable = std::getenv("JUNCO_API_KEY")) {  // NOLINT(concurrency-mt-unsafe): one thread runs.
    key = variable;
  }
  key = CLI::detail::trim_copy(key);
  if (key.empty() && !path.empty()) refuse(path + " has no key on its first line");
  return key;
}

std::unique_ptr<ServedDetector> load_given(const CommonOptions& common, const TaskOptions& task, bool takes_pictures) {
  auto detector = std::make_unique<ServedDetector>(load_model(common), task);
  warn_of_fallback(detector->engine(), common.engine);
  if (takes_pictures) {
    detector->check_pixels();
    if (detector->labels().empty())
      print_error(common.model + " has no labels, so HTTP clients get class numbers for names; give --labels");
  }
  return detector;
}

/// Frigate reads three grids of 80 classes as YOLOv7's, with its anchors, and after a sigmoid. Null for other models,
/// such as those with logits, of which Frigate makes nonsense.
std::unique_ptr<ServedDetector> with_frigates_anchors(const Model& model, TaskOptions task) {
  const auto is_grid = [](const TensorInfo& output) { return output.shape.rank() == 4 && output.shape[1] == 3 * 85; };
  const std::vector<TensorInfo> outputs = model.outputs();
  if (!task.anchors.empty() || !task.layout.empty() || outputs.size() != 3 || !std::ranges::all_of(outputs, is_grid))
    return nullptr;
  task.layout = "yolov5-grid";
  task.anchors = {12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401};
  auto detector = std::make_unique<ServedDetector>(model, task);
  if (!detector->has_sigmoid_grids()) return nullptr;
  return detector;
}

std::unique_ptr<ServedDetector> load_sent(std::span<const std::byte> file, const CommonOptions& common,
                                          TaskOptions task) {
  ModelLimits limits = common.limits;
  if (limits.memory_bytes == ModelLimits().memory_bytes) limits.memory_bytes = sent_model_memory;
  // Without a path, nothing is read from beside the model, such as external weights.
  const Model model =
      Model::load(file, {}, {.outputs = common.outputs, .shapes = common.engine.shapes, .limits = limits});
  if (!is_sendable(model)) refuse("a client can send only .tflite and ONNX models");
  for (size_t graph = 0; graph < model.subgraph_count(); ++graph) {
    for (const NodeInfo& node : model.subgraph(graph).nodes) {
      if (node.op == "WHILE" || node.op == "STABLEHLO_WHILE" || node.op == "Loop")
        refuse("the model has a loop, which might never end; to run it, name it when you start the server");
    }
  }
  task.twin.emplace();
  std::unique_ptr<ServedDetector> detector = with_frigates_anchors(model, task);
  if (!detector) detector = std::make_unique<ServedDetector>(model, task);
  warn_of_fallback(detector->engine(), common.engine);
  return detector;
}

void announce(const CommonOptions& common, const std::string& zmq, const std::string& http) {
  if (common.json) {
    const auto or_null = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
    print_json({{"model", or_null(common.model)}, {"zmq", or_null(zmq)}, {"http", or_null(http)}});
  } else {
    const std::string what = common.model.empty() ? "the models that clients send" : common.model;
    const char* joint = zmq.empty() || http.empty() ? "" : " and ";
    std::puts(printable(fmt::format("Serving {} on {}{}{}", what, zmq, joint, http)).c_str());
  }
  std::fflush(stdout);
}

}  // namespace

CLI::App* add_serve(CLI::App& app, CommonOptions& common, TaskOptions& task, ServeArguments& arguments) {
  CLI::App* command = add_command(app, "serve", "Detect objects for Frigate, Blue Iris or Home Assistant", common);
  command->get_option("MODEL")->required(false)->description(
      "The detector; without one, ZeroMQ clients send their own");
  serve::Options& options = arguments.options;
  const auto add = [&](const char* name, auto& value, const char* form, const char* help) {
    return command->add_option(name, value, help)->type_name(form)->group("Server");
  };
  add("--zmq", options.zmq, "ADDRESS", "Answer Frigate's zmq detector on tcp://HOST:PORT or ipc://PATH");
  add("--http", options.http, "HOST:PORT", "Answer DeepStack's detection call, /health and /metrics");
  add_list(*command, "--clients", options.clients, "ADDRESS[/BITS],...", "The only addresses that may connect")
      ->group("Server");
  add("--key-file", arguments.key_file, "FILE", "The key that HTTP clients must send (default: $JUNCO_API_KEY)")
      ->needs("--http");
  const auto positive = CLI::Range(int64_t{1}, int64_t{1} << 40).description("");
  const auto in_bytes = CLI::AsSizeValue(false).description("");
  add("--max-request", options.max_request, "BYTES", "The largest frame or HTTP request (default: 32M)")
      ->transform(in_bytes)
      ->check(positive);
  add("--max-upload", options.max_upload, "BYTES", "The largest model that a client may send (default: 256M)")
      ->transform(in_bytes)
      ->check(positive);
  add("--max-models", options.max_models, "N", "How many of the clients' models to hold")
      ->capture_default_str()
      ->check(positive);
  add("--max-queue", options.max_queue, "N", "How many requests may wait for a model")
      ->capture_default_str()
      ->check(positive);
  add("--max-pixels", arguments.pixel_limit, "N", "Refuse pictures with more pixels")
      ->capture_default_str()
      ->check(positive);
  add_filter_options(*command, task, true, true);
  add_model_options(*command, task);
  command->callback([&] {
    if (options.zmq.empty() && options.http.empty()) throw CLI::RequiredError("--zmq or --http");
    if (options.zmq.empty() && common.model.empty()) throw CLI::RequiredError("With only --http, MODEL");
  });
  return command;
}

void serve_detections(const CommonOptions& common, const TaskOptions& task, const ServeArguments& arguments) {
  serve::Options options = arguments.options;
  options.key = read_key(arguments.key_file);
  options.threshold = task.threshold;
  options.top = task.top;
  if (!common.model.empty()) {
    // A folder's path may end in a slash.
    const std::filesystem::path path = std::filesystem::absolute(common.model).lexically_normal();
    options.model_name = (path.has_filename() ? path : path.parent_path()).filename().string();
    if (options.model_name.empty()) refuse(common.model + " is no model");
  }
  const bool takes_pictures = !options.http.empty() && !common.model.empty();
  TaskOptions chosen = task;
  chosen.threshold = task.threshold.value_or(serve::usual_threshold);
  chosen.top = task.top.value_or(most_predictions);

  const serve::Host host{
      .load_given = [&] { return load_given(common, chosen, takes_pictures); },
      .load_sent = [&](std::span<const std::byte> file) { return load_sent(file, common, chosen); },
      .decode_image = [&](std::span<const uint8_t> file) { return decode_image(file, arguments.pixel_limit); },
      .announce =
          [&](const std::string& zmq, const std::string& http) {
            catch_interrupts();
            announce(common, zmq, http);
          },
      .log = print_error,
      .must_stop = [] { return interrupt_signal() != 0; }};
  ignore_write_signals();
  load_module<serve::Module>("serve", "serving needs Junco's module for it, which is built with libzmq and cpp-httplib")
      .serve(options, host);
}

}  // namespace junco::cli
