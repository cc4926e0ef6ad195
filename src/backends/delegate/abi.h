#pragma once

// The structs of TensorFlow Lite's C API that only delegates and kernels use. The order and sizes of all fields are
// fixed.

#include "formats/tflite/abi.h"

struct TfLiteNode {
  TfLiteIntArray* inputs;
  TfLiteIntArray* outputs;
  TfLiteIntArray* intermediates;
  TfLiteIntArray* temporaries;
  void* user_data;
  void* builtin_data;
  const void* custom_initial_data;
  int custom_initial_data_size;
  TfLiteDelegate* delegate;
  bool might_have_side_effect;
};

/// The layout of TensorFlow 2.5. Later versions add fields, but the struct is passed by value with no size, so only
/// these may be read. On 64-bit machines the arguments after it are in registers, whatever its size.
struct TfLiteRegistration {
  void* (*init)(TfLiteContext* context, const char* buffer, size_t length);
  void (*free)(TfLiteContext* context, void* buffer);
  TfLiteStatus (*prepare)(TfLiteContext* context, TfLiteNode* node);
  TfLiteStatus (*invoke)(TfLiteContext* context, TfLiteNode* node);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
};

struct TfLiteDelegateParams {
  TfLiteDelegate* delegate;
  TfLiteIntArray* nodes_to_replace;
  TfLiteIntArray* input_tensors;
  TfLiteIntArray* output_tensors;
};

struct TfLiteContext {
  size_t tensors_size;
  TfLiteStatus (*get_execution_plan)(TfLiteContext* context, TfLiteIntArray** plan);
  TfLiteTensor* tensors;
  void* impl;
  TfLiteStatus (*resize_tensor)(TfLiteContext* context, TfLiteTensor* tensor, TfLiteIntArray* dims);
  void (*report_error)(TfLiteContext* context, const char* format, ...);
  TfLiteStatus (*add_tensors)(TfLiteContext* context, int count, int* first);
  TfLiteStatus (*get_node_and_registration)(TfLiteContext* context, int index, TfLiteNode** node,
                                            TfLiteRegistration** registration);
  TfLiteStatus (*replace_node_subsets)(TfLiteContext* context, TfLiteRegistration registration,
                                       const TfLiteIntArray* nodes, TfLiteDelegate* delegate);
  int recommended_num_threads;
  void* (*get_external_context)(TfLiteContext* context, int type);
  void (*set_external_context)(TfLiteContext* context, int type, void* external);
  bool allow_fp32_relax_to_fp16;
  void* profiler;
  std::array<void*, 5> for_microcontrollers;
  TfLiteStatus (*preview_partitioning)(TfLiteContext* context, const TfLiteIntArray* nodes,
                                       TfLiteDelegateParams** partitions, int* count);
  std::array<void*, 2> more_for_microcontrollers;
  TfLiteStatus (*get_model_metadata)(const TfLiteContext* context, const char* name, const char** bytes, size_t* size);
  TfLiteStatus (*acquire_subgraph_context)(TfLiteContext* context, int index, TfLiteContext** acquired);
  TfLiteStatus (*release_subgraph_context)(TfLiteContext* context, int index);
};

static_assert(sizeof(TfLiteNode) == 80 && sizeof(TfLiteRegistration) == 64 && sizeof(TfLiteContext) == 200 &&
              sizeof(TfLiteTensor) == 112 && sizeof(TfLiteDelegate) == 56);
