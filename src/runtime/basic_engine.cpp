#include <mutex>
#include <numeric>

#include "backends/delegate/edgetpu.h"
#include "base/fail.h"
#include "junco/edgetpu.h"
#include "junco/fork.h"
#include "ops/elements.h"
#include "platform/paths.h"
#include "runtime/devices.h"

namespace junco::edgetpu {
namespace {

Engine engine_on(const Model& model, const std::string& device) {
  return Engine(model, {.device = device, .twin = std::filesystem::path()});
}

Engine make_engine(const Model& model, const std::string& device_path) {
  const size_t count = model.inputs().size();
  require_support(count == 1, "{} has {} inputs, but a BasicEngine fills one; use an Engine", to_utf8(model.path()),
                  count);
  if (!device_path.empty()) return engine_on(model, "edgetpu:" + device_path);
  // Engines that are built at the same time must not both pick the same unassigned device.
  static ForkSafeMutex mutex;
  const std::lock_guard lock(mutex);
  if (const std::vector<Device> all = list_devices();
      all.size() > 1 && std::ranges::all_of(all, &Device::is_assigned)) {
    fail(ErrorCategory::runtime, "each of the {} Edge TPUs has an engine already; to share one, give its `device_path`",
         all.size());
  }
  if (is_compiled_for_edgetpu(model)) return engine_on(model, {});
  try {
    return engine_on(model, "edgetpu");
  } catch (const Error&) {
    return engine_on(model, "cpu");
  }
}

}  // namespace

std::vector<std::string> list_edge_tpu_paths(State state) {
  std::vector<std::string> paths;
  for (const Device& device : list_devices()) {
    if (state == State::none || device.is_assigned == (state == State::assigned)) paths.push_back(device.info.path);
  }
  return paths;
}

BasicEngine::BasicEngine(const std::filesystem::path& model_path, const std::string& device_path)
    : engine_(make_engine(Model::load(model_path), device_path)),
      last_(0, std::vector<float>(total_output_array_size())) {
  for (const auto* ports : {&engine_.inputs(), &engine_.outputs()}) {
    for (const Tensor& port : *ports) {
      require_support(is_number(port.dtype()), "'{}' of {} holds {}, not real numbers; use an Engine", port.name(),
                      to_utf8(model_path), port.dtype());
    }
  }
}

BasicEngine::Result BasicEngine::run_inference(DType dtype, const void* elements, size_t count) {
  // A buffer may be padded for alignment. Any more is a larger picture, or one with gaps between its rows.
  constexpr size_t alignment = 64;
  if (count >= required_input_array_size() + alignment) {
    fail(ErrorCategory::invalid_argument, "the input has {} elements, but the model takes {}; resize it to {}", count,
         required_input_array_size(), engine_.input(0).shape());
  }
  const Clock::time_point start = Clock::now();
  engine_.input(0).copy_from(dtype, elements, std::min(count, required_input_array_size()));
  engine_.run();
  last_.second.resize(total_output_array_size());
  std::span<float> rest = last_.second;
  for (const Tensor& output : engine_.outputs()) {
    const Value value{{output.dtype(), output.quantization()}, output.shape()};
    read_real({&value, output.bytes().data()}, rest.first(output.shape().elements()));
    rest = rest.subspan(output.shape().elements());
  }
  last_.first = static_cast<float>(Milliseconds(Clock::now() - start).count());
  return last_;
}

std::vector<int> BasicEngine::get_input_tensor_shape() const {
  const Shape& shape = engine_.inputs()[0].shape();
  return {shape.begin(), shape.end()};
}

size_t BasicEngine::required_input_array_size() const { return engine_.inputs()[0].shape().elements(); }

size_t BasicEngine::get_output_tensor_size(int index) const {
  if (index < 0) fail(ErrorCategory::invalid_argument, "an output's index cannot be negative, as {} is", index);
  return engine_.output(static_cast<size_t>(index)).shape().elements();
}

std::vector<size_t> BasicEngine::get_all_output_tensors_sizes() const {
  std::vector<size_t> sizes;
  for (const Tensor& output : engine_.outputs()) sizes.push_back(output.shape().elements());
  return sizes;
}

size_t BasicEngine::total_output_array_size() const {
  const std::vector<size_t> sizes = get_all_output_tensors_sizes();
  return std::reduce(sizes.begin(), sizes.end());
}

}  // namespace junco::edgetpu
