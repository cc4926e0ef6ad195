#include "litert/c_api/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/packed_strings.h"
#include "litert/c_api/reporter.h"

namespace junco::litert {
namespace {

std::string label_of(const TfLiteTensor& tensor) {
  return "tensor '" + std::string(tensor.name ? tensor.name : "") + "'";
}

TfLiteStatus copy(const TfLiteTensor& tensor, void* to, const void* from, size_t bytes) {
  if (bytes != tensor.bytes || (bytes > 0 && (to == nullptr || from == nullptr))) return TfLiteStatus::error;
  if (bytes > 0) std::memmove(to, from, bytes);
  return TfLiteStatus::ok;
}

}  // namespace

void replace_buffer(TfLiteTensor& tensor, size_t bytes, const void* source, size_t kept) {
  void* buffer = tflite::c_allocate(bytes);
  if (source != nullptr) std::memcpy(buffer, source, kept);
  if (tflite::owns_data(tensor)) {
    std::free(tensor.data);
  } else {
    tensor.allocation_type = TfLiteAllocationType::dynamic;
  }
  tensor.data = buffer;
  tensor.bytes = bytes;
}

void write_strings(TfLiteTensor& tensor, std::span<const std::string> strings) {
  const std::optional<size_t> bytes = packed_size(strings);
  if (!bytes) throw_invalid_argument("the strings of " + label_of(tensor) + " exceed the C API's limit of 2 GB");
  replace_buffer(tensor, *bytes);
  pack_strings(strings, tensor.data);
}

std::vector<std::string_view> read_strings(const TfLiteTensor& tensor, size_t count) {
  auto strings = unpack_strings(tensor.data, tensor.data ? tensor.bytes : 0, count);
  if (strings) return *std::move(strings);
  throw_invalid_argument(label_of(tensor) + " must hold " + std::to_string(count) +
                         " packed strings: their count, their offsets, the end offset and then their bytes");
}

TensorView::TensorView(const TensorInfo& info, TfLiteAllocationType allocation) : info_(info) {
  tensor_.type = tflite::c_type_of(info_.dtype);
  tensor_.name = info_.name.c_str();
  tensor_.buffer_handle = -1;
  tensor_.is_variable = allocation == TfLiteAllocationType::persistent;
  tensor_.allocation_type = info_.dtype == DType::string ? TfLiteAllocationType::dynamic : allocation;
  reshape(info.shape);
  tensor_.dims_signature =
      tflite::c_array_of<int>(std::ranges::count(info.shape_signature, -1) ? info.shape_signature : Shape());
  tflite::set_quantization(tensor_, info.quantization);
}

TensorView::~TensorView() { tflite::free_members(tensor_); }

void TensorView::reshape(const Shape& shape) {
  const size_t bytes = checked_byte_size(info_, shape);
  // Programs keep the `dims` pointer across runs, so it changes only with the shape.
  if (tensor_.dims == nullptr || shape != shape_)
    std::free(std::exchange(tensor_.dims, tflite::c_array_of<int>(shape)));
  shape_ = shape;
  bound_.reset();
  if (info_.dtype == DType::string) return;
  tensor_.bytes = bytes;
  tensor_.data = nullptr;
}

void TensorView::check_fits(size_t bytes) const {
  if (tensor_.bytes <= bytes) return;
  throw_invalid_argument("tensor '" + info_.name + "' needs " + std::to_string(tensor_.bytes) +
                         " bytes but its custom allocation has " + std::to_string(bytes));
}

void TensorView::bind(const Tensor& tensor) {
  if (bound_ && &bound_->info() == &tensor.info() && bound_->bytes().data() == tensor.bytes().data()) return;
  reshape(tensor.shape());
  if (tensor_.allocation_type == TfLiteAllocationType::custom) {
    check_fits(custom_.bytes);
    tensor_.data = custom_.data;
  } else if (info_.dtype != DType::string) {
    tensor_.data = tensor.bytes().data();
  }
  bound_ = tensor;
}

void TensorView::set_custom_allocation(const TfLiteCustomAllocation& allocation) {
  if (info_.dtype == DType::string) throw_invalid_argument("string tensors cannot have a custom allocation");
  check_fits(allocation.bytes);
  tensor_.allocation_type = TfLiteAllocationType::custom;
  tensor_.data = allocation.data;
  custom_ = allocation;
}

void TensorView::copy_to_engine() const {
  if (!bound_ || tensor_.data == nullptr) return;
  if (info_.dtype == DType::string) {
    const std::span<std::string> strings = bound_->as<std::string>();
    std::ranges::copy(read_strings(tensor_, strings.size()), strings.begin());
  } else if (const std::span<std::byte> own = bound_->bytes(); own.data() != tensor_.data) {
    std::copy_n(static_cast<const std::byte*>(tensor_.data), own.size(), own.data());
  }
}

void TensorView::copy_from_engine() {
  if (!bound_) return;
  if (info_.dtype == DType::string) {
    write_strings(tensor_, bound_->as<std::string>());
  } else if (tensor_.data != nullptr && tensor_.data != bound_->bytes().data()) {
    std::ranges::copy(bound_->bytes(), static_cast<std::byte*>(tensor_.data));
  }
}

SubgraphView::SubgraphView(Subgraph& source) : subgraph(source) {
  for (const int index : subgraph.declared().inputs) inputs.push_back(&tensor(index));
  for (const int index : subgraph.declared().outputs) outputs.push_back(&tensor(index));
  subgraph.on_tensors_replaced = [this] { bind_all(); };
}

TensorView& SubgraphView::tensor(int index) {
  if (views_.contains(index)) return views_.at(index);
  const std::optional<Tensor> constant = subgraph.constant(index);
  using enum TfLiteAllocationType;
  const TfLiteAllocationType allocation = constant ? read_only : subgraph.is_variable(index) ? persistent : arena;
  TensorView& view = views_.try_emplace(index, subgraph.declared().tensors[index], allocation).first->second;
  if (constant) {
    view.bind(*constant);
    view.copy_from_engine();
  } else if (subgraph.is_allocated()) {
    bind_all();
  }
  return view;
}

void SubgraphView::resize_input(int index, const int* sizes, int rank, bool strict) {
  if (rank < 0 || (rank > 0 && !sizes)) throw_invalid_argument("the new shape is null or has a negative rank");
  const Shape shape(std::vector<int64_t>(sizes, sizes + rank));
  if (subgraph.resize_input(index, shape, strict)) tensor(index).reshape(shape);
}

void SubgraphView::bind_all() {
  std::vector<TensorInfo> infos;
  for (auto& [index, view] : views_) {
    if (subgraph.is_input_or_output(index) || view.get()->is_variable) {
      view.bind(subgraph.tensor(index));
      continue;
    }
    if (infos.empty()) infos = subgraph.tensor_infos();
    if (view.shape() != infos[index].shape) view.reshape(infos[index].shape);
  }
}

TFLITE_C_API int TfLiteTensorType(const TfLiteTensor* tensor) { return tensor ? tensor->type : 0; }

TFLITE_C_API int32_t TfLiteTensorNumDims(const TfLiteTensor* tensor) {
  return tensor && tensor->dims ? tensor->dims->size : -1;
}

TFLITE_C_API int32_t TfLiteTensorDim(const TfLiteTensor* tensor, int32_t axis) {
  return axis >= 0 && axis < TfLiteTensorNumDims(tensor) ? tensor->dims->data()[axis] : -1;
}

TFLITE_C_API size_t TfLiteTensorByteSize(const TfLiteTensor* tensor) { return tensor ? tensor->bytes : 0; }

TFLITE_C_API void* TfLiteTensorData(const TfLiteTensor* tensor) { return tensor ? tensor->data : nullptr; }

TFLITE_C_API const char* TfLiteTensorName(const TfLiteTensor* tensor) { return tensor ? tensor->name : nullptr; }

TFLITE_C_API TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor* tensor) {
  return tensor ? tensor->params : TfLiteQuantizationParams{};
}

/// A string tensor takes a buffer of any size.
TFLITE_C_API TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor* tensor, const void* data, size_t bytes) {
  if (tensor == nullptr) return TfLiteStatus::error;
  if (tensor->type == tflite::c_type_of(DType::string) && data != nullptr) {
    return Reporter().guard([&] { replace_buffer(*tensor, bytes, data, bytes); });
  }
  if (tensor->allocation_type == TfLiteAllocationType::read_only) return TfLiteStatus::error;
  return copy(*tensor, tensor->data, data, bytes);
}

TFLITE_C_API TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor* tensor, void* data, size_t bytes) {
  return tensor ? copy(*tensor, data, tensor->data, bytes) : TfLiteStatus::error;
}

/// Affects only dynamic tensors: strings, and those that a kernel has made so. The data is kept in any case.
TFLITE_C_API TfLiteStatus TfLiteTensorResizeMaybeCopy(size_t bytes, TfLiteTensor* tensor, bool /*keeps_data*/) {
  if (tensor == nullptr) return TfLiteStatus::error;
  if (!tflite::owns_data(*tensor)) return TfLiteStatus::ok;
  return Reporter().guard([&] { replace_buffer(*tensor, bytes, tensor->data, std::min(bytes, tensor->bytes)); });
}

TFLITE_C_API TfLiteStatus TfLiteTensorRealloc(size_t bytes, TfLiteTensor* tensor) {
  return TfLiteTensorResizeMaybeCopy(bytes, tensor, true);
}

TFLITE_C_API void TfLiteTensorDataFree(TfLiteTensor* tensor) {
  if (tensor == nullptr) return;
  if (tflite::owns_data(*tensor)) std::free(tensor->data);
  tensor->data = nullptr;
}

/// LiteRT's helper for C++ kernels writes strings with this.
TFLITE_C_API void TfLiteTensorReset(int type, const char* name, TfLiteIntArray* dims, TfLiteQuantizationParams params,
                                    char* data, size_t bytes, TfLiteAllocationType allocation_type,
                                    const void* allocation, bool is_variable, TfLiteTensor* tensor) {
  if (tensor == nullptr) return;
  tflite::free_members(*tensor);
  *tensor = {.type = type,
             .data = data,
             .dims = dims,
             .params = params,
             .allocation_type = allocation_type,
             .bytes = bytes,
             .allocation = allocation,
             .name = name,
             .buffer_handle = -1,
             .is_variable = is_variable};
}

TFLITE_C_API TfLiteStatus TfLiteTensorCopy(const TfLiteTensor* source, TfLiteTensor* target) {
  if (source == nullptr || target == nullptr || source == target) return TfLiteStatus::ok;
  if (copy(*target, target->data, source->data, source->bytes) != TfLiteStatus::ok) return TfLiteStatus::error;
  target->type = source->type;
  std::free(std::exchange(target->dims, TfLiteIntArrayCopy(source->dims)));
  return TfLiteStatus::ok;
}

TFLITE_C_API const char* TfLiteTypeGetName(int type) {
  return type >= 0 && type < std::ssize(tflite::c_types) ? tflite::c_types[type].name : "Unknown type";
}

}  // namespace junco::litert
