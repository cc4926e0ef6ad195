// What kernels.c needs of LiteRT's c_api_experimental.h and c_api_opaque.h. A struct ends after the last field in use.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { kTfLiteOk, kTfLiteError } TfLiteStatus;
typedef enum { kTfLiteFloat32 = 1, kTfLiteInt32 } TfLiteType;
typedef enum { kTfLiteMmapRo = 1, kTfLiteArenaRw, kTfLiteArenaRwPersistent, kTfLiteDynamic } TfLiteAllocationType;
typedef enum { kTfLiteBuiltinCustom = 32 } TfLiteBuiltinOperator;

typedef struct {
  int size;
  int data[];
} TfLiteIntArray;

typedef struct {
  float scale;
  int32_t zero_point;
} TfLiteQuantizationParams;

typedef struct {
  TfLiteType type;
  union {
    float* f;
    int32_t* i32;
  } data;
  TfLiteIntArray* dims;
  TfLiteQuantizationParams params;
  TfLiteAllocationType allocation_type;
  size_t bytes;
  void* rest[8];  // Tensors lie in an array.
} TfLiteTensor;

typedef struct {
  TfLiteIntArray *inputs, *outputs, *intermediates, *temporaries;
  void* user_data;
} TfLiteNode;

typedef struct TfLiteContext {
  size_t tensors_size;
  void* GetExecutionPlan;
  TfLiteTensor* tensors;
  void* impl_;
  TfLiteStatus (*ResizeTensor)(struct TfLiteContext*, TfLiteTensor*, TfLiteIntArray*);
  void (*ReportError)(struct TfLiteContext*, const char*, ...);
} TfLiteContext;

typedef struct TfLiteOperator TfLiteOperator;

typedef struct {
  void* (*init)(TfLiteContext*, const char*, size_t);
  void (*free)(TfLiteContext*, void*);
  TfLiteStatus (*prepare)(TfLiteContext*, TfLiteNode*);
  TfLiteStatus (*invoke)(TfLiteContext*, TfLiteNode*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  TfLiteOperator* registration_external;
  void* rest[2];
} TfLiteRegistration;

typedef struct TfLiteInterpreterOptions TfLiteInterpreterOptions;
typedef struct TfLiteOpaqueContext TfLiteOpaqueContext;
typedef struct TfLiteOpaqueNode TfLiteOpaqueNode;
typedef struct TfLiteOpaqueTensor TfLiteOpaqueTensor;
typedef struct TfLiteOpaqueTensorBuilder TfLiteOpaqueTensorBuilder;

TfLiteIntArray* TfLiteIntArrayCreate(int);
TfLiteIntArray* TfLiteIntArrayCopy(const TfLiteIntArray*);

TfLiteOperator* TfLiteOperatorCreate(TfLiteBuiltinOperator, const char*, int, void*);
void TfLiteOperatorSetInit(TfLiteOperator*, void* (*)(TfLiteOpaqueContext*, const char*, size_t));
void TfLiteOperatorSetFree(TfLiteOperator*, void (*)(TfLiteOpaqueContext*, void*));
void TfLiteOperatorSetPrepare(TfLiteOperator*, TfLiteStatus (*)(TfLiteOpaqueContext*, TfLiteOpaqueNode*));
void TfLiteOperatorSetInvoke(TfLiteOperator*, TfLiteStatus (*)(TfLiteOpaqueContext*, TfLiteOpaqueNode*));
TfLiteStatus TfLiteOperatorSetInvokeWithData(TfLiteOperator*,
                                             TfLiteStatus (*)(void*, TfLiteOpaqueContext*, TfLiteOpaqueNode*));

void TfLiteInterpreterOptionsAddOperator(TfLiteInterpreterOptions*, TfLiteOperator*);
void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions*, const char*, const TfLiteRegistration*, int32_t,
                                         int32_t);
void TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(
    TfLiteInterpreterOptions*, const TfLiteOperator* (*)(void*, int, int),
    const TfLiteOperator* (*)(void*, const char*, int),
    const TfLiteRegistration* (*)(void*, TfLiteBuiltinOperator, int),
    const TfLiteRegistration* (*)(void*, const char*, int), void*);

void TfLiteOpaqueContextReportError(TfLiteOpaqueContext*, const char*, ...);
TfLiteStatus TfLiteOpaqueContextResizeTensor(TfLiteOpaqueContext*, TfLiteOpaqueTensor*, TfLiteIntArray*);
TfLiteStatus TfLiteOpaqueContextAddTensor(TfLiteOpaqueContext*, TfLiteOpaqueTensorBuilder*, int*);
TfLiteOpaqueTensor* TfLiteOpaqueContextGetOpaqueTensor(const TfLiteOpaqueContext*, int);
TfLiteStatus TfLiteOpaqueContextGetInputs(const TfLiteOpaqueContext*, const int**, int*);
TfLiteStatus TfLiteOpaqueContextGetSizeOfType(TfLiteOpaqueContext*, TfLiteType, size_t*);

const TfLiteOpaqueTensor* TfLiteOpaqueNodeGetInput(const TfLiteOpaqueContext*, const TfLiteOpaqueNode*, int);
TfLiteOpaqueTensor* TfLiteOpaqueNodeGetOutput(TfLiteOpaqueContext*, const TfLiteOpaqueNode*, int);
int TfLiteOpaqueNodeNumberOfInputs(const TfLiteOpaqueNode*);
void* TfLiteOpaqueNodeGetUserData(const TfLiteOpaqueNode*);
TfLiteStatus TfLiteOpaqueNodeGetCustomInitialData(const TfLiteOpaqueNode*, const void**, int*);
TfLiteStatus TfLiteOpaqueNodeSetTemporaries(TfLiteOpaqueNode*, const int*, int);

TfLiteType TfLiteOpaqueTensorType(const TfLiteOpaqueTensor*);
int32_t TfLiteOpaqueTensorNumDims(const TfLiteOpaqueTensor*);
int32_t TfLiteOpaqueTensorDim(const TfLiteOpaqueTensor*, int32_t);
TfLiteStatus TfLiteOpaqueTensorGetDimSignature(const TfLiteOpaqueTensor*, int32_t, int32_t*);
size_t TfLiteOpaqueTensorByteSize(const TfLiteOpaqueTensor*);
void* TfLiteOpaqueTensorData(const TfLiteOpaqueTensor*);
int TfLiteOpaqueTensorIsVariable(const TfLiteOpaqueTensor*);
TfLiteAllocationType TfLiteOpaqueTensorGetAllocationType(const TfLiteOpaqueTensor*);
int TfLiteOpaqueTensorGetDataKnownStep(const TfLiteOpaqueTensor*);
TfLiteQuantizationParams TfLiteOpaqueTensorGetQuantizationParams(const TfLiteOpaqueTensor*);
TfLiteStatus TfLiteOpaqueTensorCopyFromBuffer(TfLiteOpaqueTensor*, const void*, size_t);
void TfLiteOpaqueTensorSetAllocationTypeToDynamic(TfLiteOpaqueTensor*);
int TfLiteOpaqueTensorGetStringCount(const TfLiteOpaqueTensor*);
TfLiteStatus TfLiteOpaqueTensorGetString(const TfLiteOpaqueTensor*, int, const char**, int*);
TfLiteStatus TfLiteOpaqueTensorWriteStrings(TfLiteOpaqueTensor*, const char* const*, int, const int*);

TfLiteOpaqueTensorBuilder* TfLiteOpaqueTensorBuilderCreate(void);
void TfLiteOpaqueTensorBuilderDelete(TfLiteOpaqueTensorBuilder*);
TfLiteOpaqueTensorBuilder* TfLiteOpaqueTensorBuilderSetType(TfLiteOpaqueTensorBuilder*, TfLiteType);
TfLiteOpaqueTensorBuilder* TfLiteOpaqueTensorBuilderSetAllocationType(TfLiteOpaqueTensorBuilder*, TfLiteAllocationType);
