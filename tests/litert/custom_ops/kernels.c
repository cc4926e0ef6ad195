// Custom ops as a program writes them for LiteRT: two with a TfLiteRegistration, and the rest with a TfLiteOperator.

#include <stdlib.h>
#include <string.h>

#include "declarations.h"

// The tests read these.
int inits, prepares, frees;

static TfLiteIntArray* vector_of(int size) {
  TfLiteIntArray* dims = TfLiteIntArrayCreate(1);
  dims->data[0] = size;
  return dims;
}

static TfLiteTensor* input(TfLiteContext* context, TfLiteNode* node, int position) {
  return &context->tensors[node->inputs->data[position]];
}

static TfLiteTensor* output(TfLiteContext* context, TfLiteNode* node) {
  return &context->tensors[node->outputs->data[0]];
}

// Scale multiplies by the float in its options, and fails on a NaN.

static void* scale_init(TfLiteContext* context, const char* options, size_t size) {
  ++inits;
  return size == sizeof(float) ? memcpy(malloc(size), options, size) : NULL;
}

static void scale_free(TfLiteContext* context, void* factor) {
  ++frees;
  free(factor);
}

static TfLiteStatus scale_prepare(TfLiteContext* context, TfLiteNode* node) {
  ++prepares;
  const TfLiteTensor* x = input(context, node, 0);
  if (x->dims->size > 2) {
    context->ReportError(context, "Scale takes 100%% of matrices, not %d axes", x->dims->size);
    return kTfLiteError;
  }
  output(context, node)->type = kTfLiteFloat32;
  return context->ResizeTensor(context, output(context, node), TfLiteIntArrayCopy(x->dims));
}

static TfLiteStatus scale_invoke(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteTensor* x = input(context, node, 0);
  for (size_t i = 0; i < x->bytes / sizeof(float); ++i) {
    if (x->data.f[i] != x->data.f[i]) return kTfLiteError;
    output(context, node)->data.f[i] = x->data.f[i] * *(float*)node->user_data;
  }
  return kTfLiteOk;
}

// Count gives 0, 1, ... up to its input. Its output's size is known in advance only if that is a constant.

static TfLiteStatus count_prepare(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteTensor* end = input(context, node, 0);
  TfLiteTensor* y = output(context, node);
  if (end->allocation_type == kTfLiteMmapRo) return context->ResizeTensor(context, y, vector_of(*end->data.i32));
  if (y->allocation_type != kTfLiteDynamic) y->data.f = NULL;
  y->allocation_type = kTfLiteDynamic;
  return kTfLiteOk;
}

static TfLiteStatus count_invoke(TfLiteContext* context, TfLiteNode* node) {
  const int end = *input(context, node, 0)->data.i32;
  TfLiteTensor* y = output(context, node);
  if (y->allocation_type == kTfLiteDynamic && context->ResizeTensor(context, y, vector_of(end))) return kTfLiteError;
  for (int i = 0; i < end; ++i) y->data.f[i] = (float)i;
  return kTfLiteOk;
}

typedef TfLiteOpaqueContext Context;
typedef TfLiteOpaqueNode Node;

static float* floats(Context* context, Node* node, int position) {
  return TfLiteOpaqueTensorData(TfLiteOpaqueNodeGetInput(context, node, position));
}

static int length(Context* context, Node* node) {
  return TfLiteOpaqueTensorDim(TfLiteOpaqueNodeGetInput(context, node, 0), 0);
}

static TfLiteStatus resize_output(Context* context, Node* node, int size) {
  return TfLiteOpaqueContextResizeTensor(context, TfLiteOpaqueNodeGetOutput(context, node, 0), vector_of(size));
}

static TfLiteStatus write_output(Context* context, Node* node, const void* data, int count) {
  return TfLiteOpaqueTensorCopyFromBuffer(TfLiteOpaqueNodeGetOutput(context, node, 0), data, 4 * count);
}

static TfLiteStatus prepare_same_size(Context* context, Node* node) {
  return resize_output(context, node, length(context, node));
}

static TfLiteStatus prepare_dynamic(Context* context, Node* node) {
  TfLiteOpaqueTensorSetAllocationTypeToDynamic(TfLiteOpaqueNodeGetOutput(context, node, 0));
  return kTfLiteOk;
}

// Delay gives the input of its last run, which it keeps in a tensor of its own. At first it gives zeros.

typedef struct {
  int tensor;
  bool has_run;
} Delay;

static void* delay_init(Context* context, const char* options, size_t size) {
  ++inits;
  Delay* delay = calloc(1, sizeof(Delay));
  TfLiteOpaqueTensorBuilder* builder =
      TfLiteOpaqueTensorBuilderSetType(TfLiteOpaqueTensorBuilderCreate(), kTfLiteFloat32);
  TfLiteOpaqueTensorBuilderSetAllocationType(builder, kTfLiteArenaRwPersistent);
  TfLiteOpaqueContextAddTensor(context, builder, &delay->tensor);
  TfLiteOpaqueTensorBuilderDelete(builder);
  return delay;
}

static void delay_free(Context* context, void* delay) { scale_free(NULL, delay); }

static TfLiteStatus delay_prepare(Context* context, Node* node) {
  Delay* delay = TfLiteOpaqueNodeGetUserData(node);
  delay->has_run = false;
  TfLiteOpaqueTensor* last = TfLiteOpaqueContextGetOpaqueTensor(context, delay->tensor);
  if (TfLiteOpaqueNodeSetTemporaries(node, &delay->tensor, 1) ||
      TfLiteOpaqueContextResizeTensor(context, last, vector_of(length(context, node)))) {
    return kTfLiteError;
  }
  return prepare_same_size(context, node);
}

static TfLiteStatus delay_invoke(Context* context, Node* node) {
  Delay* delay = TfLiteOpaqueNodeGetUserData(node);
  TfLiteOpaqueTensor* last = TfLiteOpaqueContextGetOpaqueTensor(context, delay->tensor);
  if (!delay->has_run) memset(TfLiteOpaqueTensorData(last), 0, TfLiteOpaqueTensorByteSize(last));
  delay->has_run = true;
  if (write_output(context, node, TfLiteOpaqueTensorData(last), length(context, node))) return kTfLiteError;
  return TfLiteOpaqueTensorCopyFromBuffer(last, floats(context, node, 0), TfLiteOpaqueTensorByteSize(last));
}

// Above keeps the elements that are over the operator's own number. It writes to a large output and then shrinks it.
static TfLiteStatus above_invoke(void* limit, Context* context, Node* node) {
  if (prepare_same_size(context, node)) return kTfLiteError;
  float* kept = TfLiteOpaqueTensorData(TfLiteOpaqueNodeGetOutput(context, node, 0));
  int count = 0;
  for (int i = 0; i < length(context, node); ++i) {
    if (floats(context, node, 0)[i] > *(float*)limit) kept[count++] = floats(context, node, 0)[i];
  }
  if (count == 0) TfLiteOpaqueContextReportError(context, "nothing is above %g", *(float*)limit);
  return resize_output(context, node, count);
}

// Total adds its first input to its second, which is a variable, and gives the sum.
static TfLiteStatus total_invoke(Context* context, Node* node) {
  for (int i = 0; i < length(context, node); ++i) floats(context, node, 1)[i] += floats(context, node, 0)[i];
  return write_output(context, node, floats(context, node, 1), length(context, node));
}

// Join lists the strings of all its inputs.
static TfLiteStatus join_invoke(Context* context, Node* node) {
  const char* texts[16];
  int lengths[16], count = 0;
  for (int position = 0; position < TfLiteOpaqueNodeNumberOfInputs(node); ++position) {
    const TfLiteOpaqueTensor* words = TfLiteOpaqueNodeGetInput(context, node, position);
    for (int i = 0; i < TfLiteOpaqueTensorGetStringCount(words); ++i, ++count) {
      if (TfLiteOpaqueTensorGetString(words, i, &texts[count], &lengths[count])) return kTfLiteError;
    }
  }
  return TfLiteOpaqueTensorWriteStrings(TfLiteOpaqueNodeGetOutput(context, node, 0), texts, count, lengths);
}

// Describe gives what the API says of its first input, its node and its graph.
static TfLiteStatus describe_invoke(Context* context, Node* node) {
  const TfLiteOpaqueTensor* x = TfLiteOpaqueNodeGetInput(context, node, 0);
  const void* options;
  const int* graph_inputs;
  int signature, options_size, graph_input_count;
  size_t element_size;
  if (TfLiteOpaqueTensorGetDimSignature(x, 0, &signature) ||
      TfLiteOpaqueNodeGetCustomInitialData(node, &options, &options_size) ||
      TfLiteOpaqueContextGetInputs(context, &graph_inputs, &graph_input_count) ||
      TfLiteOpaqueContextGetSizeOfType(context, TfLiteOpaqueTensorType(x), &element_size)) {
    return kTfLiteError;
  }
  const TfLiteQuantizationParams quantization = TfLiteOpaqueTensorGetQuantizationParams(x);
  const float facts[] = {TfLiteOpaqueTensorType(x),
                         element_size,
                         TfLiteOpaqueTensorNumDims(x),
                         signature,
                         quantization.scale,
                         quantization.zero_point,
                         TfLiteOpaqueTensorGetAllocationType(x),
                         TfLiteOpaqueTensorGetDataKnownStep(x),
                         TfLiteOpaqueTensorIsVariable(x),
                         TfLiteOpaqueNodeGetInput(context, node, 1) == NULL,
                         options_size,
                         graph_input_count};
  return write_output(context, node, facts, sizeof facts / sizeof *facts);
}

// Idle writes nothing to its dynamic output.
static TfLiteStatus idle_invoke(Context* context, Node* node) { return kTfLiteOk; }

static const TfLiteRegistration scale = {scale_init, scale_free,           scale_prepare, scale_invoke,
                                         NULL,       kTfLiteBuiltinCustom, "Scale",       7};
static const TfLiteRegistration count = {NULL, NULL, count_prepare, count_invoke};

enum { delay, above, total, join, describe, idle, unfinished, operator_count };
static TfLiteOperator* operators[operator_count];

__attribute__((constructor)) static void create_operators(void) {
  static float limit = 1;
  const struct {
    const char* name;
    TfLiteStatus (*prepare)(Context*, Node*);
    TfLiteStatus (*invoke)(Context*, Node*);
  } rows[] = {{"Delay", delay_prepare, delay_invoke},     {"Above", prepare_dynamic, NULL},
              {"Total", prepare_same_size, total_invoke}, {"Join", prepare_dynamic, join_invoke},
              {"Describe", NULL, describe_invoke},        {"Idle", prepare_dynamic, idle_invoke},
              {"Unfinished", prepare_same_size, NULL}};
  for (int i = 0; i < operator_count; ++i) {
    operators[i] = TfLiteOperatorCreate(kTfLiteBuiltinCustom, rows[i].name, 1, &limit);
    TfLiteOperatorSetPrepare(operators[i], rows[i].prepare);
    TfLiteOperatorSetInvoke(operators[i], rows[i].invoke);
  }
  TfLiteOperatorSetInit(operators[delay], delay_init);
  TfLiteOperatorSetFree(operators[delay], delay_free);
  TfLiteOperatorSetInvokeWithData(operators[above], above_invoke);
}

void add_ops(TfLiteInterpreterOptions* options) {
  TfLiteInterpreterOptionsAddCustomOp(options, "Scale", &scale, 1, 2);
  TfLiteInterpreterOptionsAddCustomOp(options, "Count", &count, 1, 1);
  // LiteRT and Junco have an op of this name.
  TfLiteInterpreterOptionsAddCustomOp(options, "TFLite_Detection_PostProcess", &scale, 1, 1);
  const TfLiteRegistration wrapper = {.registration_external = operators[delay]};
  TfLiteInterpreterOptionsAddCustomOp(options, "Delay", &wrapper, 2, 2);
  for (int i = 0; i < operator_count; ++i) TfLiteInterpreterOptionsAddOperator(options, operators[i]);
}

static const TfLiteOperator* find_operator(void* all, const char* name, int version) {
  return strcmp(name, "Delay") == 0 ? ((TfLiteOperator**)all)[delay] : NULL;
}

static const TfLiteRegistration* find_registration(void* all, const char* name, int version) {
  return strcmp(name, "Scale") == 0 && version == 7 ? &scale : NULL;
}

void set_resolver(TfLiteInterpreterOptions* options) {
  TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(options, NULL, find_operator, NULL, find_registration,
                                                            operators);
}
