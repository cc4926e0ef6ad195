// What a `TfLiteOperator`'s kernel calls, from c_api_opaque.h. The functions that only delegates need are left out.

#include <cstring>
#include <utility>

#include "backends/delegate/kernel_context.h"
#include "litert/c_api/reporter.h"
#include "litert/c_api/tensor.h"

struct TfLiteOpaqueTensorBuilder {
  int type = 0;
  void* data = nullptr;
  TfLiteAllocationType allocation_type = TfLiteAllocationType::none;
  TfLiteQuantizationParams params = {};
  TfLiteQuantization quantization = {};
};

namespace junco::litert {
namespace {

using Builder = TfLiteOpaqueTensorBuilder;

const delegate::KernelContext& host_of(const TfLiteContext* context) {
  return static_cast<const delegate::KernelContext&>(*context);
}

int index_at(const TfLiteIntArray* indices, int position) {
  return indices && position >= 0 && position < indices->size ? indices->data()[position] : -1;
}

TfLiteStatus give_list(std::span<const int> indices, const int** first, int* count) {
  if (first == nullptr || count == nullptr) return TfLiteStatus::error;
  *first = indices.data();
  *count = static_cast<int>(indices.size());
  return TfLiteStatus::ok;
}

template <typename T>
Builder* set_field(Builder* builder, T Builder::*field, T value) {
  if (builder) builder->*field = value;
  return builder;
}

/// One of the 32-bit numbers that start a string tensor, or -1 if there is none.
int64_t header_word(const TfLiteTensor* tensor, int64_t index) {
  int32_t word = -1;
  if (tensor && tensor->data && std::cmp_less(index, tensor->bytes / sizeof word)) {
    std::memcpy(&word, static_cast<const char*>(tensor->data) + index * sizeof word, sizeof word);
  }
  return word;
}

/// The values of LiteRT's enums for how a tensor is allocated, how stable it is, and when it is known. 0 is "unknown".
struct Lifetime {
  int strategy;
  int address_stability;
  int data_stability;
  int data_known;
  int shape_known;
};

Lifetime lifetime_of(const TfLiteTensor* tensor) {
  constexpr int no_memory = 1, mapped = 2, in_arena = 3, on_heap = 4;
  constexpr int unstable = 1, one_run = 2, all_runs = 3;
  constexpr int at_init = 1, at_prepare = 2, at_invoke = 3;
  using enum TfLiteAllocationType;
  switch (tensor ? tensor->allocation_type : custom) {
    case none: return {no_memory, all_runs, all_runs, at_init, at_init};
    case read_only: return {mapped, all_runs, all_runs, at_init, at_init};
    case arena: return {in_arena, unstable, one_run, at_invoke, at_prepare};
    case persistent: return {in_arena, unstable, all_runs, at_invoke, at_prepare};
    case dynamic: return {on_heap, one_run, one_run, at_invoke, at_invoke};
    case persistent_read_only: return {on_heap, one_run, one_run, at_prepare, at_prepare};
    default: return {};
  }
}

}  // namespace

// Tensors

TFLITE_C_API int TfLiteOpaqueTensorType(const TfLiteTensor* tensor) { return tensor ? tensor->type : 0; }
TFLITE_C_API int32_t TfLiteOpaqueTensorNumDims(const TfLiteTensor* tensor) { return TfLiteTensorNumDims(tensor); }
TFLITE_C_API int32_t TfLiteOpaqueTensorDim(const TfLiteTensor* tensor, int32_t axis) {
  return TfLiteTensorDim(tensor, axis);
}
TFLITE_C_API int TfLiteOpaqueTensorIsVariable(const TfLiteTensor* tensor) { return tensor && tensor->is_variable; }
TFLITE_C_API size_t TfLiteOpaqueTensorByteSize(const TfLiteTensor* tensor) { return tensor ? tensor->bytes : 0; }
TFLITE_C_API void* TfLiteOpaqueTensorData(const TfLiteTensor* tensor) { return tensor ? tensor->data : nullptr; }
TFLITE_C_API const char* TfLiteOpaqueTensorName(const TfLiteTensor* tensor) { return tensor ? tensor->name : nullptr; }

TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorGetNumDimsSignature(const TfLiteTensor* tensor, int32_t* rank) {
  if (tensor == nullptr || rank == nullptr) return TfLiteStatus::error;
  *rank = tensor->dims_signature ? tensor->dims_signature->size : -1;
  return TfLiteStatus::ok;
}

/// The signature is empty if all sizes are fixed, and the shape stands in for it then.
TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorGetDimSignature(const TfLiteTensor* tensor, int32_t axis, int32_t* size) {
  if (size == nullptr || axis < 0 || axis >= TfLiteTensorNumDims(tensor)) return TfLiteStatus::error;
  *size = index_at(tensor->dims_signature && tensor->dims_signature->size > 0 ? tensor->dims_signature : tensor->dims,
                   axis);
  return TfLiteStatus::ok;
}

TFLITE_C_API TfLiteAllocationType TfLiteOpaqueTensorGetAllocationType(const TfLiteTensor* tensor) {
  return tensor ? tensor->allocation_type : TfLiteAllocationType::none;
}

TFLITE_C_API int TfLiteOpaqueTensorGetAllocationStrategy(const TfLiteTensor* tensor) {
  return lifetime_of(tensor).strategy;
}
TFLITE_C_API int TfLiteOpaqueTensorGetBufferAddressStability(const TfLiteTensor* tensor) {
  return lifetime_of(tensor).address_stability;
}
TFLITE_C_API int TfLiteOpaqueTensorGetDataStability(const TfLiteTensor* tensor) {
  return lifetime_of(tensor).data_stability;
}
TFLITE_C_API int TfLiteOpaqueTensorGetDataKnownStep(const TfLiteTensor* tensor) {
  return lifetime_of(tensor).data_known;
}
TFLITE_C_API int TfLiteOpaqueTensorGetShapeKnownStep(const TfLiteTensor* tensor) {
  return lifetime_of(tensor).shape_known;
}

TFLITE_C_API TfLiteQuantization TfLiteOpaqueTensorGetQuantization(const TfLiteTensor* tensor) {
  return tensor ? tensor->quantization : TfLiteQuantization{};
}

TFLITE_C_API TfLiteQuantizationParams TfLiteOpaqueTensorGetQuantizationParams(const TfLiteTensor* tensor) {
  return tensor ? tensor->params : TfLiteQuantizationParams{};
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorCopyFromBuffer(TfLiteTensor* tensor, const void* data, size_t bytes) {
  return TfLiteTensorCopyFromBuffer(tensor, data, bytes);
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorCopyToBuffer(const TfLiteTensor* tensor, void* data, size_t bytes) {
  return TfLiteTensorCopyToBuffer(tensor, data, bytes);
}

TFLITE_C_API void TfLiteOpaqueTensorSetAllocationTypeToDynamic(TfLiteTensor* tensor) {
  if (tensor == nullptr || tensor->allocation_type == TfLiteAllocationType::dynamic) return;
  if (tflite::owns_data(*tensor)) std::free(tensor->data);
  tensor->data = nullptr;
  tensor->allocation_type = TfLiteAllocationType::dynamic;
}

TFLITE_C_API int TfLiteOpaqueTensorGetStringCount(const TfLiteTensor* tensor) {
  return static_cast<int>(std::max<int64_t>(header_word(tensor, 0), 0));
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorGetString(const TfLiteTensor* tensor, int index, const char** text,
                                                      int* length) {
  if (index < 0 || index >= header_word(tensor, 0) || text == nullptr || length == nullptr) return TfLiteStatus::error;
  const int64_t begin = header_word(tensor, index + int64_t{1}), end = header_word(tensor, index + int64_t{2});
  if (begin < 0 || end < begin || std::cmp_greater(end, tensor->bytes)) return TfLiteStatus::error;
  *text = static_cast<const char*>(tensor->data) + begin;
  *length = static_cast<int>(end - begin);
  return TfLiteStatus::ok;
}

/// The tensor becomes a vector.
TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorWriteStrings(TfLiteTensor* tensor, const char* const* texts, int count,
                                                         const int* lengths) {
  if (tensor == nullptr || count < 0 || (count > 0 && (!texts || !lengths))) return TfLiteStatus::error;
  return Reporter().guard([&] {
    std::vector<std::string> strings(count);
    for (int index = 0; index < count; ++index) strings[index].assign(texts[index], lengths[index]);
    write_strings(*tensor, strings);
    std::free(std::exchange(tensor->dims, tflite::c_array_of<int>(std::array{count})));
  });
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueTensorWriteString(TfLiteTensor* tensor, const char* text, int length) {
  return TfLiteOpaqueTensorWriteStrings(tensor, &text, 1, &length);
}

TFLITE_C_API Builder* TfLiteOpaqueTensorBuilderCreate() { return new (std::nothrow) Builder; }
TFLITE_C_API void TfLiteOpaqueTensorBuilderDelete(Builder* builder) { delete builder; }
TFLITE_C_API Builder* TfLiteOpaqueTensorBuilderSetType(Builder* builder, int type) {
  return set_field(builder, &Builder::type, type);
}
TFLITE_C_API Builder* TfLiteOpaqueTensorBuilderSetData(Builder* builder, void* data) {
  return set_field(builder, &Builder::data, data);
}

TFLITE_C_API Builder* TfLiteOpaqueTensorBuilderSetAllocationType(Builder* builder, TfLiteAllocationType type) {
  return set_field(builder, &Builder::allocation_type, type);
}

TFLITE_C_API Builder* TfLiteOpaqueTensorBuilderSetQuantizationParams(Builder* builder,
                                                                     TfLiteQuantizationParams params) {
  return set_field(builder, &Builder::params, params);
}

TFLITE_C_API Builder* TfLiteOpaqueTensorBuilderSetQuantization(Builder* builder, TfLiteQuantization quantization) {
  return set_field(builder, &Builder::quantization, quantization);
}

// Contexts

TFLITE_C_API void TfLiteOpaqueContextReportErrorVa(TfLiteContext* context, const char* format, va_list arguments) {
  if (context && format) delegate::KernelContext::report_list(context, format, arguments);
}

TFLITE_C_API void TfLiteOpaqueContextReportError(TfLiteContext* context, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  TfLiteOpaqueContextReportErrorVa(context, format, arguments);
  va_end(arguments);
}

TFLITE_C_API TfLiteTensor* TfLiteOpaqueContextGetOpaqueTensor(const TfLiteContext* context, int index) {
  return context && index >= 0 && std::cmp_less(index, context->tensors_size) ? context->tensors + index : nullptr;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextResizeTensor(TfLiteContext* context, TfLiteTensor* tensor,
                                                          TfLiteIntArray* dims) {
  return context ? context->resize_tensor(context, tensor, dims) : TfLiteStatus::error;
}

/// The context takes over the builder's data and quantisation.
TFLITE_C_API TfLiteStatus TfLiteOpaqueContextAddTensor(TfLiteContext* context, const Builder* builder, int* index) {
  if (context == nullptr || builder == nullptr) return TfLiteStatus::error;
  using enum TfLiteAllocationType;
  const TfLiteAllocationType type = builder->allocation_type;
  if (builder->data != nullptr ? type != dynamic : type != arena && type != persistent) {
    TfLiteOpaqueContextReportError(context,
                                   "a new tensor must be dynamic and have data, or be in the arena and have none");
    return TfLiteStatus::error;
  }
  int added = 0;
  if (context->add_tensors(context, 1, &added) != TfLiteStatus::ok) return TfLiteStatus::error;
  context->tensors[added] = {.type = builder->type,
                             .data = builder->data,
                             .params = builder->params,
                             .allocation_type = type,
                             .buffer_handle = -1,
                             .quantization = builder->quantization};
  if (index) *index = added;
  return TfLiteStatus::ok;
}

TFLITE_C_API size_t TfLiteOpaqueContextGetNumTensors(const TfLiteContext* context) {
  return context ? context->tensors_size : 0;
}

TFLITE_C_API size_t TfLiteOpaqueContextGetNumNodes(const TfLiteContext* context) {
  return context ? host_of(context).declared().nodes.size() : 0;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextGetInputs(const TfLiteContext* context, const int** first, int* count) {
  return context ? give_list(host_of(context).declared().inputs, first, count) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextGetOutputs(const TfLiteContext* context, const int** first, int* count) {
  return context ? give_list(host_of(context).declared().outputs, first, count) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextGetVariables(const TfLiteContext* context, const int** first, int* count) {
  return context ? give_list(host_of(context).variables(), first, count) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextGetSizeOfType(TfLiteContext* context, int type, size_t* bytes) {
  const DType dtype = tflite::dtype_of_c_type(type);
  if (bytes == nullptr || dtype == DType::unknown || dtype == DType::string || dtype == DType::resource) {
    TfLiteOpaqueContextReportError(context, "the elements of type %d have no fixed size in bytes", type);
    return TfLiteStatus::error;
  }
  *bytes = size_of(dtype);
  return TfLiteStatus::ok;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextGetMetadata(TfLiteContext* context, const char* name, const char** data,
                                                         size_t* bytes) {
  return context ? context->get_model_metadata(context, name, data, bytes) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueContextGetExternalContext(TfLiteContext* context, void** external, int type) {
  if (context == nullptr || external == nullptr) return TfLiteStatus::error;
  *external = context->get_external_context(context, type);
  return TfLiteStatus::ok;
}

// Nodes

TFLITE_C_API int TfLiteOpaqueNodeNumberOfInputs(const TfLiteNode* node) { return node ? node->inputs->size : 0; }
TFLITE_C_API int TfLiteOpaqueNodeNumberOfOutputs(const TfLiteNode* node) { return node ? node->outputs->size : 0; }
TFLITE_C_API void* TfLiteOpaqueNodeGetUserData(const TfLiteNode* node) { return node ? node->user_data : nullptr; }
TFLITE_C_API void* TfLiteOpaqueNodeGetBuiltinData(const TfLiteNode* node) {
  return node ? node->builtin_data : nullptr;
}

TFLITE_C_API int TfLiteOpaqueNodeGetInputTensorIndex(const TfLiteNode* node, int position) {
  return node ? index_at(node->inputs, position) : -1;
}

TFLITE_C_API int TfLiteOpaqueNodeGetOutputTensorIndex(const TfLiteNode* node, int position) {
  return node ? index_at(node->outputs, position) : -1;
}

TFLITE_C_API const TfLiteTensor* TfLiteOpaqueNodeGetInput(const TfLiteContext* context, const TfLiteNode* node,
                                                          int position) {
  return TfLiteOpaqueContextGetOpaqueTensor(context, TfLiteOpaqueNodeGetInputTensorIndex(node, position));
}

TFLITE_C_API TfLiteTensor* TfLiteOpaqueNodeGetOutput(TfLiteContext* context, const TfLiteNode* node, int position) {
  return TfLiteOpaqueContextGetOpaqueTensor(context, TfLiteOpaqueNodeGetOutputTensorIndex(node, position));
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueNodeInputs(const TfLiteNode* node, const int** first, int* count) {
  return node ? give_list(node->inputs->span(), first, count) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueNodeOutputs(const TfLiteNode* node, const int** first, int* count) {
  return node ? give_list(node->outputs->span(), first, count) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueNodeTemporaries(const TfLiteNode* node, const int** first, int* count) {
  return node && node->temporaries ? give_list(node->temporaries->span(), first, count) : TfLiteStatus::error;
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueNodeSetTemporaries(TfLiteNode* node, const int* indices, int count) {
  if (node == nullptr || count < 0 || (count > 0 && indices == nullptr)) return TfLiteStatus::error;
  return Reporter().guard(
      [&] { std::free(std::exchange(node->temporaries, tflite::c_array_of<int>(std::span(indices, count)))); });
}

TFLITE_C_API TfLiteStatus TfLiteOpaqueNodeGetCustomInitialData(const TfLiteNode* node, const void** data, int* size) {
  if (node == nullptr || data == nullptr || size == nullptr) return TfLiteStatus::error;
  *data = node->custom_initial_data;
  *size = node->custom_initial_data_size;
  return TfLiteStatus::ok;
}

}  // namespace junco::litert
