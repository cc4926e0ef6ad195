// The commands that list devices, and check one, or half precision, against the CPU at full precision.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/input_values.h"
#include "cli/output.h"

namespace junco::cli {
namespace {

double step_of(const Tensor& tensor) { return tensor.quantization().empty() ? 0 : tensor.quantization().scale(); }

/// The relative L2 error of one output against the CPU's, over all runs.
struct Distance {
  void add(const Tensor& actual, const Tensor& expected) {
    const std::vector<float> on_device = dequantize(actual);
    const std::vector<float> on_cpu = dequantize(expected);
    if (actual.shape() != expected.shape()) {
      squared_error = INFINITY;
      return;
    }
    // Nearly equal values may round to neighbouring quantisation steps.
    const double step = std::max(step_of(actual), step_of(expected));
    for (size_t at = 0; at < on_cpu.size(); ++at) {
      if (std::isfinite(on_cpu[at])) squared_norm += std::pow(on_cpu[at], 2);
      ++(std::isnan(on_cpu[at]) ? nans : numbers);
      if (on_device[at] == on_cpu[at] || (std::isnan(on_device[at]) && std::isnan(on_cpu[at]))) continue;
      const double difference = std::abs(static_cast<double>(on_device[at]) - on_cpu[at]);
      if (std::isnan(difference) || difference > 1.5 * step) squared_error += difference * difference;
    }
  }

  double relative() const { return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_norm); }

  std::string name;
  double squared_error = 0;
  double squared_norm = 0;
  int64_t nans = 0;  ///< Of the CPU's values.
  int64_t numbers = 0;
};

/// Devices round 8-bit and 16-bit numbers in their own ways, and the layers that follow magnify that.
double default_tolerance(const Engine& engine, const EngineOptions& options) {
  const auto is_quantized = [](const TensorInfo& info) { return !info.quantization.empty(); };
  if (std::ranges::any_of(engine.model().tensors(options.signature), is_quantized)) return 0.2;
  return engine.precision() == Precision::half ? 0.05 : 1e-3;
}

/// The raw boxes and scores that go into an SSD's NMS op. Empty for other models.
std::vector<int> nms_inputs(const Model& model, const std::string& signature) {
  const std::vector<NodeInfo>& nodes = model.nodes(signature);
  const auto last = std::ranges::find(nodes, "TFLite_Detection_PostProcess", &NodeInfo::op);
  return last != nodes.end() && last->inputs.size() >= 2 ? std::vector{last->inputs[0], last->inputs[1]}
                                                         : std::vector<int>();
}

/// An engine, and the intermediate tensors to compare instead of its outputs, if any.
struct ComparedEngine {
  ComparedEngine(const Model& model, const EngineOptions& options) : engine(model, options), kept(options.keep) {}

  std::vector<Tensor> results() const {
    std::vector<Tensor> tensors = kept.empty() ? engine.outputs() : std::vector<Tensor>();
    for (const int index : kept) tensors.push_back(engine.tensor(index));
    return tensors;
  }

  Engine engine;
  std::vector<int> kept;
};

/// The device's engine, and then the CPU's.
std::pair<ComparedEngine, ComparedEngine> engines_to_compare(const Model& model, EngineOptions options) {
  // Half precision is checked where it would run. Otherwise the point is an accelerator, even a slow one.
  const bool is_half = options.precision == Precision::half;
  if (options.device.empty() && options.delegates.empty() && !is_half) options.device = "accelerator";
  EngineOptions on_cpu = options;
  on_cpu.device = "cpu";
  on_cpu.delegates.clear();
  on_cpu.precision = Precision::full;
  // Compare the inputs of an SSD's NMS, since a tiny error can reorder its boxes. An Edge TPU twin has other indices.
  const std::vector<int> before_nms = nms_inputs(model, options.signature);
  if (before_nms.empty()) return {ComparedEngine(model, options), ComparedEngine(model, on_cpu)};
  const Model running = Engine(model, options).model();
  options.twin.emplace();
  options.keep = nms_inputs(running, options.signature);
  if (!options.keep.empty()) on_cpu.keep = before_nms;
  return {ComparedEngine(running, options), ComparedEngine(model, on_cpu)};
}

/// Given arrays are in the CPU's inputs already, and run once.
std::vector<Distance> compare(ComparedEngine& device, ComparedEngine& cpu, const CheckOptions& options) {
  const bool is_random = options.inputs.empty();
  std::vector<Distance> distances(cpu.results().size());
  std::mt19937 random;  // NOLINT(cert-msc51-cpp): the same inputs each time.
  for (int run = 0; run < (is_random ? options.runs : 1); ++run) {
    for (const Tensor& input : cpu.engine.inputs()) {
      if (is_random) fill_randomly(input, random);
    }
    cpu.engine.run();
    device.engine.run(cpu.engine.inputs());
    const std::vector<Tensor> expected = cpu.results();
    const std::vector<Tensor> actual = device.results();
    if (actual.size() != expected.size())
      refuse(fmt::format("the Edge TPU twin has {} outputs, but the model has {}", actual.size(), expected.size()));
    for (size_t position = 0; position < distances.size(); ++position) {
      // A twin may have its outputs in another order.
      const std::string& name = distances[position].name = expected[position].name();
      const bool is_named = std::ranges::count(actual, name, &Tensor::name) == 1;
      distances[position].add(is_named ? *std::ranges::find(actual, name, &Tensor::name) : actual[position],
                              expected[position]);
    }
  }
  return distances;
}

/// What to do about the inputs that stayed zero, such as token ids and masks. Empty if there are none.
std::string advice_on_zeros(const Engine& engine, const CommonOptions& common) {
  const std::vector<TensorInfo> infos = named_infos(engine.model(), common.engine.signature, engine.inputs());
  std::vector<std::string> names;
  for (size_t position = 0; position < infos.size(); ++position) {
    if (!takes_random_values(engine.input(position))) names.push_back(infos[position].name);
  }
  if (names.empty()) return {};
  return fmt::format("'{}' cannot be random and stayed zero; give real inputs with --input", fmt::join(names, "', '"));
}

}  // namespace

void list_devices(bool as_json) {
  Json list = Json::array();
  for (const DeviceInfo& info : devices()) {
    list.push_back({{"device", info.device}, {"name", info.name}, {"path", info.path}});
    if (!as_json) fmt::print("{:<22} {}\n", printable(info.device), printable(name_and_path(info)));
  }
  if (as_json) print_json(list);
}

void check(const CommonOptions& common, const CheckOptions& options) {
  const Model model = load_model(common);
  if (std::ranges::count(model.unsupported_ops(), "edgetpu-custom-op") > 0) {
    refuse("the CPU cannot run " + common.model + "; give the model that it was compiled from, and this as its --twin");
  }
  auto [device, cpu] = engines_to_compare(model, common.engine);
  const Engine& engine = device.engine;
  const bool is_on_cpu = engine.placement().size() == 1;
  const bool wants_other = !common.engine.delegates.empty() || !common.engine.device.empty();
  if (is_on_cpu && (engine.precision() == Precision::full || (wants_other && !engine.fallback_reason().empty()))) {
    const std::string& reason = engine.fallback_reason();
    refuse("there is nothing to check, as the CPU runs all of " + common.model + (reason.empty() ? "" : ": " + reason));
  }

  const double tolerance = options.tolerance.value_or(default_tolerance(engine, common.engine));
  if (!options.inputs.empty()) fill_from_files(cpu.engine, common, options.inputs);
  const std::string advice = options.inputs.empty() ? advice_on_zeros(cpu.engine, common) : "";
  const std::vector<Distance> distances = compare(device, cpu, options);
  for (const Distance& distance : distances) {
    if (distance.numbers > 0 || distance.nans == 0) continue;
    refuse(fmt::format("there is nothing to compare, as the CPU gives only NaN for '{}': {}", distance.name,
                       advice.empty() ? "give other inputs with --input" : advice));
  }
  if (!advice.empty()) print_error(advice);
  const bool agrees =
      std::ranges::all_of(distances, [&](const Distance& distance) { return distance.relative() <= tolerance; });
  const char* reference = is_on_cpu ? "full precision" : "the CPU";
  Json json = device_json(engine);
  json.update({{"tolerance", tolerance}, {"agrees", agrees}, {"outputs", Json::array()}});
  if (!common.json) print_device(engine);
  for (const Distance& distance : distances) {
    json["outputs"].push_back({{"name", distance.name}, {"distance", distance.relative()}});
    if (!common.json)
      fmt::print("{}: {:.3g} from {}'s answer\n", printable(distance.name), distance.relative(), reference);
  }
  if (common.json) print_json(json);
  const std::string subject = is_on_cpu ? "half precision" : std::string(engine.device());
  if (!agrees) {
    throw Error(ErrorCategory::runtime,
                fmt::format("{} is more than {:g} from {}'s answers", subject, tolerance, reference));
  }
  if (!common.json) fmt::print("{} agrees with {} to within {:g}\n", printable(subject), reference, tolerance);
}

}  // namespace junco::cli
