// The commands that list devices, and check one against the CPU.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"

namespace junco::cli {
namespace {

/// How far one output is from the CPU's, over all runs.
struct Distance {
  void add(const Tensor& actual, const Tensor& expected) {
    const std::vector<float> theirs = dequantize(actual);
    const std::vector<float> ours = dequantize(expected);
    if (actual.shape() != expected.shape()) {
      squared_error = INFINITY;
      return;
    }
    // Two roundings of nearly the same number may be a step apart.
    const double step = std::max(step_of(actual), step_of(expected));
    for (size_t at = 0; at < ours.size(); ++at) {
      if (std::isfinite(ours[at])) squared_size += std::pow(ours[at], 2);
      if (theirs[at] == ours[at] || (std::isnan(theirs[at]) && std::isnan(ours[at]))) continue;
      const double difference = std::abs(static_cast<double>(theirs[at]) - ours[at]);
      if (std::isnan(difference) || difference > 1.5 * step) squared_error += difference * difference;
    }
  }

  static double step_of(const Tensor& tensor) {
    return tensor.quantization().empty() ? 0 : tensor.quantization().scale();
  }

  double relative() const { return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_size); }

  double squared_error = 0;
  double squared_size = 0;
};

/// Devices round 8-bit and 16-bit numbers in their own ways, and the layers that follow magnify that.
double usual_tolerance(const Engine& engine, const EngineOptions& options) {
  const auto is_quantized = [](const TensorInfo& info) { return !info.quantization.empty(); };
  if (std::ranges::any_of(engine.model().tensors(options.signature), is_quantized)) return 0.1;
  return options.gpu.float16 ? 0.05 : 1e-3;
}

/// A twin may have its outputs in another order.
Tensor counterpart(const Engine& engine, const Engine& reference, size_t position) {
  const std::string& name = reference.output(position).name();
  return std::ranges::count(engine.outputs(), name, &Tensor::name) == 1 ? engine.output(name) : engine.output(position);
}

std::vector<Distance> compare(Engine& engine, Engine& reference, int runs) {
  std::vector<Distance> distances(reference.outputs().size());
  std::mt19937 random;  // NOLINT(cert-msc51-cpp): the same inputs each time.
  for (int run = 0; run < runs; ++run) {
    for (const Tensor& input : reference.inputs()) fill_randomly(input, random);
    reference.run();
    engine.run(reference.inputs());
    for (size_t position = 0; position < distances.size(); ++position) {
      distances[position].add(counterpart(engine, reference, position), reference.output(position));
    }
  }
  return distances;
}

}  // namespace

void list_devices(bool as_json) {
  Json list = Json::array();
  for (const DeviceInfo& info : devices()) {
    list.push_back({{"device", info.device}, {"name", info.name}, {"path", info.path}});
    if (!as_json) fmt::print("{:<16} {}\n", printable(info.device), printable(name_and_path(info)));
  }
  if (as_json) print_json(list);
}

void check(const Common& common, const CheckOptions& options) {
  const Model model = load_model(common);
  if (std::ranges::count(model.unsupported_ops(), "edgetpu-custom-op") > 0) {
    refuse("the CPU cannot run " + common.model + "; give the model that it was compiled from, and this as its --twin");
  }
  EngineOptions on_cpu = common.engine;
  on_cpu.device = "cpu";
  on_cpu.delegates.clear();
  Engine reference(model, on_cpu);
  EngineOptions wanted = common.engine;
  if (wanted.device.empty() && wanted.delegates.empty()) wanted.device = "auto";
  Engine engine(model, wanted);
  if (engine.placement().size() == 1) {
    const std::string& reason = engine.fallback_reason();
    refuse("there is nothing to check, as the CPU runs all of " + common.model + (reason.empty() ? "" : ": " + reason));
  }

  const double tolerance = options.tolerance.value_or(usual_tolerance(engine, wanted));
  const std::vector<Distance> distances = compare(engine, reference, options.runs);
  const bool agrees =
      std::ranges::all_of(distances, [&](const Distance& distance) { return distance.relative() <= tolerance; });
  Json json = device_json(engine);
  json.update({{"tolerance", tolerance}, {"agrees", agrees}, {"outputs", Json::array()}});
  if (!common.json) print_device(engine);
  for (size_t position = 0; position < distances.size(); ++position) {
    const std::string& name = reference.output(position).name();
    json["outputs"].push_back({{"name", name}, {"distance", distances[position].relative()}});
    if (!common.json) fmt::print("{}: {:.3g} from the CPU's answer\n", printable(name), distances[position].relative());
  }
  if (common.json) print_json(json);
  if (!agrees) {
    throw Error(ErrorCategory::runtime,
                fmt::format("{} is more than {:g} from the CPU's answers", engine.device(), tolerance));
  }
  if (!common.json) fmt::print("{} agrees with the CPU to within {:g}\n", printable(engine.device()), tolerance);
}

}  // namespace junco::cli
