#include "fuzz/exercise.h"

#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "fuzz/choices.h"
#include "junco/engine.h"

namespace junco::fuzz {
namespace {

/// Integers tend to be indices or sizes, so they are small unless the data are `wild`.
void fill(const Tensor& input, bool wild, Choices& choices) {
  if (input.dtype() == DType::string) {
    for (std::string& string : input.as<std::string>()) string = choices.one_in(2) ? "one two three" : "";
    return;
  }
  constexpr size_t period = 61;
  const size_t width = std::min<size_t>(size_of(input.dtype()), sizeof(int64_t));
  const bool is_real = input.dtype() == DType::float32 || input.dtype() == DType::float64;
  std::string pattern;
  for (size_t i = 0; i < period; ++i) {
    std::string element = bytes_of(choices.below(input.dtype() == DType::boolean ? 2 : 3), width);
    if (is_real || (wild && input.dtype() != DType::boolean)) choices.change_element(element, width, is_real);
    pattern += element;
  }
  const std::span<std::byte> bytes = input.bytes();
  for (size_t start = 0; start < bytes.size(); start += pattern.size()) {
    std::memcpy(&bytes[start], pattern.data(), std::min(pattern.size(), bytes.size() - start));
  }
}

/// A loop may never end, so a model that can have one is cancelled after a while.
void run_briefly(Engine& engine) {
  if (engine.model().format() == "tflite" && engine.model().subgraph_count() == 1) return engine.run();
  std::stop_source stop;
  const std::jthread timer([&](const std::stop_token& has_ended) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, has_ended, std::chrono::milliseconds(10), [] { return false; });
    stop.request_stop();
  });
  engine.run_cancellable(stop.get_token());
}

void fill_and_run(Engine& engine, bool wild, Choices& choices) {
  for (const Tensor& input : engine.inputs()) fill(input, wild, choices);
  try {
    run_briefly(engine);
  } catch (const Error& error) {
    // The engine has to stay usable.
    if (error.category() == ErrorCategory::invalid_state) throw;
  }
  for (const Tensor& output : engine.outputs()) output.clone();
}

}  // namespace

void exercise(const Model& model) {
  const std::string_view bytes(reinterpret_cast<const char*>(model.data().data()), model.data().size());
  Choices choices(std::hash<std::string_view>()(bytes));
  EngineOptions options{.device = "cpu", .keep_all = choices.one_in(8)};
  if (!model.signatures().empty()) options.signature = choices.among(model.signatures()).key;
  if (choices.one_in(8)) {
    model.graph_text(options.signature);
    model.unsupported_ops(options.signature);
  }
  if (model.format() != "tflite") {
    // These may leave sizes open.
    for (const TensorInfo& input : model.inputs(options.signature)) options.input_shapes.push_back(input.shape);
  }
  Engine engine(model, options);
  fill_and_run(engine, false, choices);
  fill_and_run(engine, true, choices);
  engine.tensor_infos();
  try {
    if (choices.one_in(6)) model.to_tflite({.weights = choices.one_in(2) ? DType::float32 : DType::int8});
    if (engine.inputs().empty() || !choices.one_in(6)) return;
    const size_t position = choices.below(engine.inputs().size());
    Shape shape = engine.input(position).shape();
    if (shape.rank() > 0) shape[static_cast<int>(choices.below(shape.rank()))] = choices.size();
    engine.resize_input(position, shape);
  } catch (const Error&) {
    engine.reset_state();
  }
  fill_and_run(engine, false, choices);
}

}  // namespace junco::fuzz
