#include "litert/c_api/interpreter.h"

#include "litert/c_api/custom_kernels.h"

using junco::Error;

TfLiteInterpreter::TfLiteInterpreter(const TfLiteModel& model, const TfLiteInterpreterOptions& options)
    : core(junco::litert::with_custom_kernels(model, options), options.threads),
      reporter(options.reporter),
      main(core.subgraph(0)),
      can_cancel_(options.can_cancel) {
  if (options.falls_back_to_cpu) {
    core.on_cpu_fallback = [this](const Error& error) {
      reporter.report(std::string(error.what()) + "; the model runs without delegates from now on");
    };
  }
  if (options.uses_nnapi) add_delegate({.device = "nnapi"});
  if (options.registrations.has_builtin_ops) {
    reporter.report("Junco cannot run the kernels that are registered for builtin ops; it uses its own");
  }
  if (options.has_profiler) reporter.report("Junco does not support telemetry profilers; this one will get no events");
  for (const junco::litert::DelegateConfig& delegate : options.delegates) add_delegate(delegate);
}

TfLiteInterpreter::~TfLiteInterpreter() {
  {
    const std::lock_guard lock(stop_mutex_);
    is_closing_ = true;
    stop_.request_stop();
  }
  const std::lock_guard lock(mutex_);
}

TfLiteStatus TfLiteInterpreter::allocate(SubgraphView& view) {
  const TfLiteStatus status = guard([&] { view.subgraph.allocate(); });
  bool lacks_ops = false;
  if (status != TfLiteStatus::ok) guard([&] { lacks_ops = view.subgraph.has_unsupported_ops(); });
  return lacks_ops ? TfLiteStatus::unresolved_ops : status;
}

TfLiteStatus TfLiteInterpreter::invoke(SubgraphView& view) {
  bool has_fallen_back = false;
  const TfLiteStatus status = guard([&] {
    // A cancellation applies only to the run that was in progress.
    if (stop_.stop_requested()) {
      const std::lock_guard lock(stop_mutex_);
      if (!is_closing_) stop_ = {};
    }
    for (const auto* input : view.inputs) input->copy_to_engine();
    has_fallen_back = view.subgraph.invoke(stop_.get_token());
    for (auto* output : view.outputs) output->copy_from_engine();
  });
  return status == TfLiteStatus::ok && has_fallen_back ? TfLiteStatus::delegate_error : status;
}

TfLiteStatus TfLiteInterpreter::cancel() {
  if (!can_cancel_) return TfLiteStatus::error;
  const std::lock_guard lock(stop_mutex_);
  stop_.request_stop();
  return TfLiteStatus::ok;
}

TfLiteStatus TfLiteInterpreter::add_delegate(const junco::litert::DelegateConfig& delegate) {
  const TfLiteStatus status = guard([&] {
    try {
      core.add_delegate(delegate);
    } catch (const Error& error) {
      throw Error(error.category(), std::string(error.what()) + "; the model runs without this delegate");
    }
  });
  return status == TfLiteStatus::ok ? status : TfLiteStatus::delegate_error;
}

TfLiteInterpreter::SubgraphView& TfLiteInterpreter::view(size_t subgraph) {
  return subgraph == 0 ? main : other_views_.try_emplace(subgraph, core.subgraph(subgraph)).first->second;
}

namespace junco::litert {
namespace {

using Handle = TfLiteInterpreter;

template <typename Action>
TfLiteStatus guard(Handle* self, const Action& action) {
  return self ? self->guard(action) : TfLiteStatus::error;
}

template <typename T>
T at_or(const std::vector<T>& items, int position, T otherwise) {
  return position >= 0 && position < std::ssize(items) ? items[position] : otherwise;
}

TfLiteTensor* tensor_at(const std::vector<TensorView*>& views, int position) {
  TensorView* view = at_or<TensorView*>(views, position, nullptr);
  return view ? view->get() : nullptr;
}

std::vector<int> variable_indices(const Subgraph& subgraph) {
  std::vector<int> indices;
  for (const TensorInfo& info : subgraph.declared().tensors) {
    if (subgraph.is_variable(info.index)) indices.push_back(info.index);
  }
  return indices;
}

}  // namespace

TFLITE_C_API Handle* TfLiteInterpreterCreate(const TfLiteModel* model, const TfLiteInterpreterOptions* options) {
  const TfLiteInterpreterOptions defaults;
  const TfLiteInterpreterOptions& chosen = options ? *options : defaults;
  return chosen.reporter.or_null([&] {
    if (model == nullptr) throw_invalid_argument("the model is null");
    return new Handle(*model, chosen);
  });
}

/// LiteRT offers this to leave unused kernels out of a program. Junco always has all of its ops.
TFLITE_C_API Handle* TfLiteInterpreterCreateWithSelectedOps(const TfLiteModel* model,
                                                            const TfLiteInterpreterOptions* options) {
  return TfLiteInterpreterCreate(model, options);
}

TFLITE_C_API void TfLiteInterpreterDelete(Handle* self) { delete self; }

TFLITE_C_API int32_t TfLiteInterpreterGetInputTensorCount(const Handle* self) {
  return self ? std::ssize(self->main.inputs) : 0;
}

TFLITE_C_API int32_t TfLiteInterpreterGetOutputTensorCount(const Handle* self) {
  return self ? std::ssize(self->main.outputs) : 0;
}

TFLITE_C_API const int* TfLiteInterpreterInputTensorIndices(const Handle* self) {
  return self ? self->main.subgraph.declared().inputs.data() : nullptr;
}

TFLITE_C_API const int* TfLiteInterpreterOutputTensorIndices(const Handle* self) {
  return self ? self->main.subgraph.declared().outputs.data() : nullptr;
}

TFLITE_C_API int32_t TfLiteInterpreterGetInputTensorIndex(const Handle* self, int32_t position) {
  return self ? at_or(self->main.subgraph.declared().inputs, position, -1) : -1;
}

TFLITE_C_API int32_t TfLiteInterpreterGetOutputTensorIndex(const Handle* self, int32_t position) {
  return self ? at_or(self->main.subgraph.declared().outputs, position, -1) : -1;
}

TFLITE_C_API TfLiteTensor* TfLiteInterpreterGetInputTensor(const Handle* self, int32_t position) {
  return self ? tensor_at(self->main.inputs, position) : nullptr;
}

TFLITE_C_API TfLiteTensor* TfLiteInterpreterGetOutputTensor(const Handle* self, int32_t position) {
  return self ? tensor_at(self->main.outputs, position) : nullptr;
}

/// A bad index is not reported, because programs count the tensors by calling this until it returns null.
TFLITE_C_API TfLiteTensor* TfLiteInterpreterGetTensor(Handle* self, int index) {
  TfLiteTensor* tensor = nullptr;
  guard(self, [&] {
    const int count = std::ssize(self->main.subgraph.declared().tensors);
    if (index >= 0 && index < count) tensor = self->main.tensor(index).get();
  });
  return tensor;
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterResizeInputTensor(Handle* self, int32_t position, const int* sizes,
                                                             int32_t rank) {
  return guard(self, [&] {
    const int index = TfLiteInterpreterGetInputTensorIndex(self, position);
    if (index < 0) throw_invalid_argument("the model has no input at position " + std::to_string(position));
    self->main.resize_input(index, sizes, rank, false);
  });
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterAllocateTensors(Handle* self) {
  return self ? self->allocate(self->main) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterInvoke(Handle* self) {
  return self ? self->invoke(self->main) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterCancel(Handle* self) { return self ? self->cancel() : TfLiteStatus::error; }

TFLITE_C_API TfLiteStatus TfLiteInterpreterResetVariableTensors(Handle* self) {
  return guard(self, [&] { self->main.subgraph.reset_variable_tensors(); });
}

TFLITE_C_API int32_t TfLiteInterpreterGetVariableTensorCount(Handle* self) {
  int32_t count = 0;
  guard(self, [&] { count = std::ssize(variable_indices(self->main.subgraph)); });
  return count;
}

TFLITE_C_API TfLiteTensor* TfLiteInterpreterGetVariableTensor(Handle* self, int32_t position) {
  int index = -1;
  guard(self, [&] { index = at_or(variable_indices(self->main.subgraph), position, -1); });
  return TfLiteInterpreterGetTensor(self, index);
}

/// The elements are copied to or from the buffer at each run, so the flags about alignment do not matter.
TFLITE_C_API TfLiteStatus TfLiteInterpreterSetCustomAllocationForTensor(Handle* self, int index,
                                                                        const TfLiteCustomAllocation* allocation,
                                                                        int64_t /*flags*/) {
  return guard(self, [&] {
    if (allocation == nullptr || allocation->data == nullptr) throw_invalid_argument("the custom allocation is null");
    if (!self->main.subgraph.is_input_or_output(index)) {
      throw_invalid_argument("only an input or an output can have a custom allocation, not tensor " +
                             std::to_string(index));
    }
    self->main.tensor(index).set_custom_allocation(*allocation);
  });
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(Handle* self, const TfLiteDelegate* delegate) {
  return self ? self->add_delegate(config_of(delegate)) : TfLiteStatus::error;
}

// A buffer handle refers to a delegate's memory. No tensor in Junco has one, so all tensors are always readable.

TFLITE_C_API void TfLiteSetAllowBufferHandleOutput(const Handle* /*self*/, bool /*allow*/) {}

TFLITE_C_API TfLiteStatus TfLiteInterpreterSetBufferHandle(Handle* self, TfLiteTensor* /*tensor*/, int /*handle*/,
                                                           TfLiteDelegate* /*delegate*/) {
  return guard(self, [] { throw_invalid_argument("Junco does not support buffer handles; use TfLiteTensorData"); });
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterGetBufferHandle(Handle* self, int index, int* handle,
                                                           TfLiteDelegate** delegate) {
  const TfLiteTensor* tensor = TfLiteInterpreterGetTensor(self, index);
  if (tensor == nullptr || handle == nullptr || delegate == nullptr) return TfLiteStatus::error;
  *handle = tensor->buffer_handle;
  *delegate = tensor->delegate;
  return TfLiteStatus::ok;
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterEnsureTensorDataIsReadable(Handle* self, int index) {
  return guard(self, [&] { self->main.tensor(index); });
}

}  // namespace junco::litert
