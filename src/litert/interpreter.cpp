#include "litert/interpreter.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace junco::litert {
namespace {

bool contains(const std::vector<int>& indices, int index) { return std::ranges::count(indices, index) > 0; }

int clamp_threads(int threads) { return std::clamp(threads, 1, EngineOptions::max_threads); }

}  // namespace

void throw_invalid_argument(const std::string& message) { throw Error(ErrorCategory::invalid_argument, message); }

size_t checked_byte_size(const TensorInfo& tensor, const Shape& shape) {
  size_t bytes = size_of(tensor.dtype);
  for (const int64_t size : shape) {
    if (size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes)) continue;
    throw_invalid_argument("tensor '" + tensor.name + "' cannot have the shape " + shape.to_string() + ", which " +
                           (size < 0 ? "has a negative size" : "is too large"));
  }
  return bytes;
}

Subgraph::Subgraph(Interpreter& interpreter, size_t index)
    : interpreter_(interpreter), index_(index), declared_(interpreter.model_.subgraph(index)) {}

const TensorInfo& Subgraph::declared_tensor(int index) const {
  if (index >= 0 && index < std::ssize(declared_.tensors)) return declared_.tensors[index];
  throw std::invalid_argument("there is no tensor " + std::to_string(index) + "; subgraph " + std::to_string(index_) +
                              " has " + std::to_string(declared_.tensors.size()));
}

std::string Subgraph::signature_key() const {
  if (index_ == 0) return "";
  const std::vector<Signature>& signatures = interpreter_.model_.signatures();
  const auto signature = std::ranges::find(signatures, index_, &Signature::subgraph);
  if (signature == signatures.end()) throw_invalid_argument("no signature runs subgraph " + std::to_string(index_));
  return signature->key;
}

bool Subgraph::is_input_or_output(int index) const {
  return contains(declared_.inputs, index) || contains(declared_.outputs, index);
}

bool Subgraph::is_variable(int index) const {
  const auto reads = [&](const NodeInfo& node) { return contains(node.inputs, index); };
  const auto writes = [&](const NodeInfo& node) { return contains(node.outputs, index); };
  return !contains(declared_.inputs, index) && std::ranges::any_of(declared_.nodes, reads) &&
         std::ranges::none_of(declared_.nodes, writes) && !constant(index);
}

bool Subgraph::has_unsupported_ops() const { return !interpreter_.model_.unsupported_ops(signature_key()).empty(); }

TensorInfo Subgraph::tensor_info(int index) const {
  TensorInfo info = declared_tensor(index);
  if (pending_shapes_.contains(index)) {
    info.shape = pending_shapes_.at(index);
  } else if (engine_) {
    info.shape = is_input_or_output(index) ? engine_->tensor(index).shape() : engine_->tensor_infos()[index].shape;
  }
  return info;
}

std::vector<TensorInfo> Subgraph::tensor_infos() const {
  std::vector<TensorInfo> infos = engine_ ? engine_->tensor_infos() : declared_.tensors;
  for (const auto& [index, shape] : pending_shapes_) infos[index].shape = shape;
  return infos;
}

Tensor Subgraph::tensor(int index) const {
  declared_tensor(index);  // Checks the index.
  if (engine_ && !pending_shapes_.contains(index)) return engine_->tensor(index);
  throw std::invalid_argument("tensor " + std::to_string(index) + " has no memory; call allocate_tensors() first");
}

std::optional<Tensor> Subgraph::constant(int index) const {
  declared_tensor(index);  // Checks the index.
  return contains(declared_.inputs, index) ? std::nullopt : interpreter_.model_.constant(index, index_);
}

bool Subgraph::resize_input(int index, const Shape& shape, bool strict) {
  if (index < 0 || index >= std::ssize(declared_.tensors)) {
    throw_invalid_argument("there is no tensor " + std::to_string(index) + " to resize");
  }
  const TensorInfo info = tensor_info(index);
  if (shape == info.shape) return false;
  const Shape& allowed = std::ranges::count(info.shape_signature, -1) > 0 ? info.shape_signature : info.shape;
  const auto fits = [](int64_t allowed_size, int64_t size) { return allowed_size == -1 || allowed_size == size; };
  if (strict && !std::ranges::equal(allowed, shape, fits)) {
    throw_invalid_argument("input '" + info.name + "' can be resized only as " + allowed.to_string() + ", not to " +
                           shape.to_string());
  }
  checked_byte_size(info, shape);
  // Many programs resize the outputs too, although their shapes follow from those of the inputs.
  if (!contains(declared_.inputs, index)) return false;
  is_allocated_ = false;
  pending_shapes_[index] = shape;
  return true;
}

void Subgraph::allocate() { allocate_with(interpreter_.options_); }

void Subgraph::allocate_with(const SharedOptions& options) {
  const bool reuses_engine = options == engine_options_;
  if (is_allocated_ && reuses_engine) return;
  std::vector<Shape> shapes;
  shapes.reserve(declared_.inputs.size());
  for (const int index : declared_.inputs) shapes.push_back(tensor_info(index).shape);
  if (reuses_engine) {
    engine_->resize_inputs(shapes);
    engine_->reset_state();
  } else {
    EngineOptions own_options = *options;
    own_options.signature = signature_key();
    own_options.input_shapes = shapes;
    Engine engine(interpreter_.model_, own_options);
    for (size_t position = 0; is_allocated_ && position < shapes.size(); ++position) {
      engine.input(position).copy_from(engine_->input(position));
    }
    engine_ = std::move(engine);
    engine_options_ = options;
  }
  pending_shapes_.clear();
  reshaping_runs_ = engine_->reshaping_runs();
  is_allocated_ = false;  // In case the callback throws.
  on_tensors_replaced();
  is_allocated_ = true;
}

void Subgraph::run(const StopToken& stop) {
  engine_->run_cancellable(stop);
  if (engine_->reshaping_runs() == reshaping_runs_) return;
  on_tensors_replaced();
  reshaping_runs_ = engine_->reshaping_runs();
}

bool Subgraph::invoke(const StopToken& stop) {
  if (!is_allocated_) throw_invalid_argument("the model is not ready; call allocate_tensors() before invoke()");
  try {
    run(stop);
    return false;
  } catch (const Error& error) {
    const bool is_delegated = interpreter_.options_->device != "cpu" || !interpreter_.options_->delegates.empty();
    if (!interpreter_.on_cpu_fallback || !is_delegated || error.category() != ErrorCategory::runtime) throw;
    interpreter_.on_cpu_fallback(error);
  }
  const auto cpu_only = std::make_shared<EngineOptions>(*interpreter_.options_);
  cpu_only->device = "cpu";
  cpu_only->delegates.clear();
  allocate_with(cpu_only);
  interpreter_.options_ = cpu_only;
  run(stop);
  return true;
}

void Subgraph::reset_variable_tensors() {
  if (engine_) engine_->reset_state();
}

Interpreter::Interpreter(const Model& model, int threads, bool keep_all_tensors, std::vector<Delegate> delegates)
    : model_(model),
      options_(std::make_shared<EngineOptions>(EngineOptions{.device = "cpu",
                                                             .threads = clamp_threads(threads),
                                                             .keep_all = keep_all_tensors,
                                                             .variables = Variables(model),
                                                             .delegates = std::move(delegates)})) {}

void Interpreter::add_delegate(const DelegateConfig& delegate) {
  if (!delegate.error.empty()) throw_invalid_argument(delegate.error);
  const auto options = std::make_shared<EngineOptions>(*options_);
  if (delegate.threads > 0) options->threads = clamp_threads(delegate.threads);
  if (delegate.external) options->delegates.push_back(*delegate.external);
  // Only the first device that opens is used, since it has already claimed the ops that it can run.
  if (!delegate.device.empty() && options->device == "cpu") {
    options->device = delegate.device;
    options->gpu = delegate.gpu;
    options->precision = delegate.precision;
  }
  try {
    if (subgraph(0).is_allocated() || delegate.external || !delegate.device.empty()) subgraph(0).allocate_with(options);
  } catch (const Error& error) {
    // Input shapes that the graph cannot take are not the delegate's fault, and the program may still change them.
    if (error.category() != ErrorCategory::invalid_model) throw;
  }
  options_ = options;
}

}  // namespace junco::litert
