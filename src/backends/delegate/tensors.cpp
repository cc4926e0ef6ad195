#include "backends/delegate/tensors.h"

#include <cstring>
#include <functional>

#include "base/buffer.h"
#include "base/limits.h"

namespace junco::delegate {
namespace {

// XNNPACK reads up to 16 bytes past a tensor's end.
constexpr size_t overread = 64;

// Kernels hold pointers to tensors while they add more.
constexpr size_t spare_tensors = 1024;

bool is_in_arena(const TfLiteTensor& tensor) {
  return tensor.allocation_type == TfLiteAllocationType::arena ||
         tensor.allocation_type == TfLiteAllocationType::persistent;
}

bool has_dims(const TfLiteTensor& tensor, const Shape& shape) {
  return tensor.dims != nullptr && std::ranges::equal(tensor.dims->span(), shape);
}

void set_dims(TfLiteTensor& tensor, const Shape& shape) {
  if (!has_dims(tensor, shape)) std::free(std::exchange(tensor.dims, tflite::c_array_of<int>(shape)));
}

void describe(TfLiteTensor& tensor, const Value& value, const TensorInfo* declared) {
  tensor.type = tflite::c_type_of(value.dtype());
  tensor.dims = tflite::c_array_of<int>(value.shape);
  tensor.bytes = value.byte_size();
  tensor.name = declared != nullptr ? declared->name.c_str() : "";
  tensor.is_variable = value.is_state;
  tensor.allocation_type = value.is_state ? TfLiteAllocationType::persistent : TfLiteAllocationType::arena;
  const bool has_signature = declared != nullptr && declared->shape_signature.rank() == value.shape.rank() &&
                             std::ranges::count(declared->shape_signature, -1) > 0;
  tensor.dims_signature = tflite::c_array_of<int>(has_signature ? declared->shape_signature : Shape());
  tflite::set_quantization(tensor, value.type.quantization);
}

}  // namespace

Shape shape_from(const TfLiteIntArray* dims) {
  if (dims == nullptr || dims->size < 0 || dims->size > Shape::max_rank) {
    fail(ErrorCategory::runtime, "a tensor must have from 0 to {} axes", Shape::max_rank);
  }
  Shape shape;
  for (const int size : dims->span()) shape.push_back(size);
  check_shape(shape, ErrorCategory::runtime);
  return shape;
}

Tensors::Tensors(TfLiteContext& context, const Graph& graph, const std::vector<TensorInfo>& declared)
    : context_(context) {
  tensors_.reserve(graph.values.size() + spare_tensors);
  add(static_cast<int>(graph.values.size()));
  for (size_t id = 0; id < tensors_.size(); ++id) {
    describe(tensors_[id], graph.values[id], id < declared.size() ? &declared[id] : nullptr);
  }
}

Tensors::~Tensors() {
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (tensors_[index].data == memories_[index].bytes.get()) tensors_[index].data = nullptr;
    tflite::free_members(tensors_[index]);
  }
}

TfLiteTensor& Tensors::operator[](int index) {
  if (index < 0 || index >= std::ssize(tensors_)) fail(ErrorCategory::runtime, "there is no tensor {}", index);
  return tensors_[index];
}

int Tensors::index_of(const TfLiteTensor* tensor) const {
  if (std::less()(tensor, tensors_.data()) || !std::less()(tensor, tensors_.data() + tensors_.size())) {
    fail(ErrorCategory::runtime, "a tensor is not one of the model's");
  }
  return static_cast<int>(tensor - tensors_.data());
}

int Tensors::add(int count) {
  if (count < 0) fail(ErrorCategory::runtime, "cannot add {} tensors", count);
  const size_t first = tensors_.size();
  memories_.resize(first + count);
  tensors_.resize(first + count, {.buffer_handle = -1});
  context_.tensors = tensors_.data();
  context_.tensors_size = tensors_.size();
  return static_cast<int>(first);
}

void Tensors::set_constant(int index, const std::shared_ptr<const std::byte>& elements,
                           std::span<const std::byte> file) {
  TfLiteTensor& tensor = tensors_[index];
  std::shared_ptr<const std::byte>& held = memories_[index].bytes;
  if (held) return;
  const size_t offset = reinterpret_cast<uintptr_t>(elements.get()) - reinterpret_cast<uintptr_t>(file.data());
  if (offset < file.size() && file.size() - offset >= tensor.bytes + overread) {
    held = elements;
  } else {
    const std::shared_ptr<std::byte> copy = allocate_bytes(tensor.bytes + overread);
    std::copy_n(elements.get(), tensor.bytes, copy.get());
    held = copy;
  }
  tensor.allocation_type = TfLiteAllocationType::read_only;
  tensor.data = const_cast<std::byte*>(held.get());
}

void Tensors::release_constant(int index) {
  memories_[index] = {};
  tensors_[index].data = nullptr;
}

void Tensors::resize(int index, const Shape& shape) {
  TfLiteTensor& tensor = (*this)[index];
  const DType dtype = tflite::dtype_of_c_type(tensor.type);
  const size_t bytes = static_cast<size_t>(shape.elements()) * size_of(dtype);
  if (dtype == DType::string && tflite::owns_data(tensor)) return set_dims(tensor, shape);
  if (has_dims(tensor, shape) && tensor.data != nullptr && tensor.bytes == bytes) return;
  if (dtype == DType::unknown || dtype == DType::string || !(is_in_arena(tensor) || tflite::owns_data(tensor))) {
    fail(ErrorCategory::runtime, "tensor {} cannot be resized", index);
  }
  if (tflite::owns_data(tensor)) {
    void* fresh = tflite::c_allocate(bytes + overread);
    // Kernels write their results to a tensor that is large enough for any, and then shrink it.
    if (tensor.data != nullptr) std::memcpy(fresh, tensor.data, std::min(bytes, tensor.bytes));
    if (tensor.data != memories_[index].bytes.get()) std::free(tensor.data);
    tensor.data = fresh;
  } else {
    tensor.data = nullptr;
  }
  set_dims(tensor, shape);
  tensor.bytes = bytes;
  allocate(index);
}

void Tensors::lend(int index, const Shape& shape, std::byte* data) {
  TfLiteTensor& tensor = (*this)[index];
  set_dims(tensor, shape);
  tensor.bytes = static_cast<size_t>(shape.elements()) * size_of(tflite::dtype_of_c_type(tensor.type));
  tensor.data = data;
  // With no owner and no size, it is neither freed nor used again.
  memories_[index] = {std::shared_ptr<const std::byte>(std::shared_ptr<void>(), data), 0};
}

void Tensors::allocate(int index) {
  TfLiteTensor& tensor = (*this)[index];
  if (tensor.data != nullptr || !is_in_arena(tensor)) return;
  Memory& memory = memories_[index];
  if (!memory.bytes || memory.size < tensor.bytes) memory = {allocate_bytes(tensor.bytes + overread), tensor.bytes};
  tensor.data = const_cast<std::byte*>(memory.bytes.get());
}

}  // namespace junco::delegate
