// Structs of the TensorFlow Lite C API, as of version 2.19. Programs compile against TensorFlow's own headers, so the
// order and the sizes of all fields here are fixed.

#pragma once

#include "formats/tflite/abi.h"

#ifdef _WIN32
#define TFLITE_C_API extern "C" __declspec(dllexport)
#else
#define TFLITE_C_API extern "C" [[gnu::visibility("default")]]
#endif

struct TfLiteCustomAllocation {
  void* data;
  size_t bytes;
};

/// Later versions add fields, but this is returned by value, and a longer struct would overrun the stack of a binding
/// that declares this one. Junco reads only `num_threads`, which comes first in every version.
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
