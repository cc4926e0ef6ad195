// The types of the TensorFlow Lite C API whose layout programs depend on, as of version 2.19. They compile against that
// project's own headers, so the order and the sizes of all fields here are fixed.

#pragma once

#include <cstddef>
#include <cstdint>

#define TFLITE_C_API extern "C" [[gnu::visibility("default")]]

enum class TfLiteStatus { ok = 0, error = 1, delegate_error = 2, unresolved_ops = 7, cancelled = 8 };

enum class TfLiteAllocationType { none = 0, read_only = 1, arena = 2, persistent = 3, dynamic = 4, custom = 6 };

/// From `malloc`, since programs free and replace a tensor's. `size` elements follow it.
template <typename T>
struct TfLiteArray {
  int size;

  T* data() { return reinterpret_cast<T*>(this + 1); }
  const T* data() const { return reinterpret_cast<const T*>(this + 1); }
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

struct TfLiteDelegate {
  void* data;
  TfLiteStatus (*prepare)(void* context, TfLiteDelegate* delegate);
  void* copy_from_buffer_handle;
  void* copy_to_buffer_handle;
  void* free_buffer_handle;
  int64_t flags;
  void* opaque_delegate_builder;
};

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

struct TfLiteCustomAllocation {
  void* data;
  size_t bytes;
};

/// Later versions add fields. It is returned by value, so a longer one would overrun the stack of a binding that
/// declares this one. Only `num_threads`, which is first in all of them, is read.
struct TfLiteXNNPackDelegateOptions {
  int32_t num_threads;
  uint32_t flags;
  void* weights_cache;
  bool handle_variable_ops;
  const char* weight_cache_file_path;
};

struct TfLiteGpuDelegateOptionsV2 {
  int32_t is_precision_loss_allowed;
  int32_t inference_preference;
  int32_t inference_priority1;
  int32_t inference_priority2;
  int32_t inference_priority3;
  int64_t experimental_flags;
  int32_t max_delegated_partitions;
  const char* serialization_dir;
  const char* model_token;
};

struct TfLiteNnapiDelegateOptions {
  int execution_preference;
  const char* accelerator_name;
  const char* cache_dir;
  const char* model_token;
  int disallow_nnapi_cpu;
  int allow_fp16;
  int max_number_delegated_partitions;
  void* nnapi_support_library_handle;
};

struct TfLiteExternalDelegateOptions {
  static constexpr int capacity = 256;

  const char* lib_path;
  int count;
  const char* keys[capacity];
  const char* values[capacity];
  TfLiteStatus (*insert)(TfLiteExternalDelegateOptions* options, const char* key, const char* value);
};
