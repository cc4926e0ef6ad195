#pragma once

// The types of TensorFlow Lite's C ABI that both applications and delegates use. They compile against TensorFlow Lite's
// own headers, so the order and the sizes of all fields here are fixed. Header-only.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <span>

#include "junco/tensor.h"

enum class TfLiteStatus {
  ok = 0,
  error = 1,
  delegate_error = 2,
  unresolved_ops = 7,
  cancelled = 8,
  shape_not_known = 9
};

enum class TfLiteAllocationType { none, read_only, arena, persistent, dynamic, persistent_read_only, custom };

/// Allocated with `malloc`, since applications and delegates free and replace these. `size` elements follow it.
template <typename T>
struct TfLiteArray {
  int size;

  T* data() { return reinterpret_cast<T*>(this + 1); }
  const T* data() const { return reinterpret_cast<const T*>(this + 1); }
  std::span<const T> span() const { return {data(), static_cast<size_t>(std::max(size, 0))}; }
};
using TfLiteIntArray = TfLiteArray<int>;

struct TfLiteQuantizationParams {
  float scale;
  int32_t zero_point;
};

struct TfLiteAffineQuantization {
  TfLiteArray<float>* scale;
  TfLiteIntArray* zero_point;
  int32_t quantized_dimension;
};

struct TfLiteQuantization {
  int is_affine;
  TfLiteAffineQuantization* params;
};

struct TfLiteContext;
struct TfLiteDelegate;

struct TfLiteTensor {
  int type;
  void* data;
  TfLiteIntArray* dims;
  TfLiteQuantizationParams params;
  TfLiteAllocationType allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  TfLiteDelegate* delegate;
  int buffer_handle;
  bool data_is_stale;
  bool is_variable;
  TfLiteQuantization quantization;
  void* sparsity;
  const TfLiteIntArray* dims_signature;
};

struct TfLiteDelegate {
  void* data;
  TfLiteStatus (*prepare)(TfLiteContext* context, TfLiteDelegate* delegate);
  TfLiteStatus (*copy_from_buffer_handle)(TfLiteContext* context, TfLiteDelegate* delegate, int handle,
                                          TfLiteTensor* tensor);
  void* copy_to_buffer_handle;
  void (*free_buffer_handle)(TfLiteContext* context, TfLiteDelegate* delegate, int* handle);
  int64_t flags;
  void* opaque_delegate_builder;  ///< Absent from the struct of old delegates.
};

namespace junco::tflite {

struct CType {
  const char* name;
  DType dtype = DType::unknown;
};

/// Indexed by `TfLiteTensor::type`.
inline constexpr std::array<CType, 22> c_types{{{"NOTYPE"},
                                                {"FLOAT32", DType::float32},
                                                {"INT32", DType::int32},
                                                {"UINT8", DType::uint8},
                                                {"INT64", DType::int64},
                                                {"STRING", DType::string},
                                                {"BOOL", DType::boolean},
                                                {"INT16", DType::int16},
                                                {"COMPLEX64", DType::complex64},
                                                {"INT8", DType::int8},
                                                {"FLOAT16", DType::float16},
                                                {"FLOAT64", DType::float64},
                                                {"COMPLEX128", DType::complex128},
                                                {"UINT64", DType::uint64},
                                                {"RESOURCE", DType::resource},
                                                {"VARIANT"},
                                                {"UINT32", DType::uint32},
                                                {"UINT16", DType::uint16},
                                                {"INT4"},
                                                {"BFLOAT16", DType::bfloat16},
                                                {"INT2"},
                                                {"UINT4"}}};

constexpr int c_type_of(DType dtype) { return std::ranges::find(c_types, dtype, &CType::dtype) - c_types.begin(); }

constexpr DType dtype_of_c_type(int type) {
  return type >= 0 && type < std::ssize(c_types) ? c_types[type].dtype : DType::unknown;
}

/// Zeroed memory, to be released with `free`.
inline void* c_allocate(size_t bytes) {
  void* memory = std::calloc(std::max<size_t>(bytes, 1), 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

template <typename T>
TfLiteArray<T>* new_c_array(int size) {
  return new (c_allocate(sizeof(TfLiteArray<T>) + sizeof(T) * size)) TfLiteArray<T>{size};
}

template <typename T, typename Values>
TfLiteArray<T>* c_array_of(const Values& values) {
  TfLiteArray<T>* array = new_c_array<T>(static_cast<int>(values.end() - values.begin()));
  std::ranges::copy(values, array->data());
  return array;
}

inline void set_quantization(TfLiteTensor& tensor, const Quantization& quantization) {
  if (quantization.empty()) return;
  if (!quantization.per_axis()) tensor.params = {quantization.scale(), quantization.zero_point()};
  tensor.quantization = {
      1, new (c_allocate(sizeof(TfLiteAffineQuantization))) TfLiteAffineQuantization{
             c_array_of<float>(quantization.scales), c_array_of<int>(quantization.zero_points), quantization.axis}};
}

/// Whether the tensor must `free` its data.
inline bool owns_data(const TfLiteTensor& tensor) {
  return tensor.allocation_type == TfLiteAllocationType::dynamic ||
         tensor.allocation_type == TfLiteAllocationType::persistent_read_only;
}

inline void free_members(TfLiteTensor& tensor) {
  if (owns_data(tensor)) std::free(tensor.data);
  std::free(tensor.dims);
  std::free(const_cast<TfLiteIntArray*>(tensor.dims_signature));
  if (TfLiteAffineQuantization* affine = tensor.quantization.params; tensor.quantization.is_affine == 1 && affine) {
    std::free(affine->scale);
    std::free(affine->zero_point);
    std::free(affine);
  }
}

}  // namespace junco::tflite
