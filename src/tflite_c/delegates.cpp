// The delegates that the real library can make. XNNPACK's selects the CPU back end; the others take no op, and say so.

#include <new>

#include "tflite_c/options.h"

namespace junco::tflite_c {
namespace {

/// Marks a delegate as this library's. Another runtime that is given one is refused.
TfLiteStatus prepare(void* /*context*/, TfLiteDelegate* /*delegate*/) { return TfLiteStatus::delegate_error; }

struct Delegate : TfLiteDelegate {
  DelegateRequest request;
};

TfLiteDelegate* create(DelegateRequest request) { return new (std::nothrow) Delegate{{.prepare = prepare}, request}; }

bool is_ours(const TfLiteDelegate* delegate) { return delegate != nullptr && delegate->prepare == prepare; }

void destroy(TfLiteDelegate* delegate) {
  if (is_ours(delegate)) delete static_cast<Delegate*>(delegate);
}

}  // namespace

DelegateRequest request_of(const TfLiteDelegate* delegate) {
  if (is_ours(delegate)) return static_cast<const Delegate*>(delegate)->request;
  return {delegate ? "Junco cannot host a delegate from another library; the model runs on the CPU"
                   : "a delegate is null; the model runs on the CPU"};
}

TFLITE_C_API TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault() { return {}; }

TFLITE_C_API TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* options) {
  return create({.threads = options ? options->num_threads : 0});
}

TFLITE_C_API TfLiteDelegate* TfLiteXNNPackDelegateCreateWithThreadpool(const TfLiteXNNPackDelegateOptions* options,
                                                                       void* /*context*/) {
  return TfLiteXNNPackDelegateCreate(options);
}

TFLITE_C_API void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate) { destroy(delegate); }

/// Null stands for no pthreadpool; Junco's threads are of another kind.
TFLITE_C_API void* TfLiteXNNPackDelegateGetThreadPool(TfLiteDelegate* /*delegate*/) { return nullptr; }

TFLITE_C_API bool TfLiteXNNPackDelegateCanUseInMemoryWeightCacheProvider() { return false; }

TFLITE_C_API const char* TfLiteXNNPackDelegateInMemoryFilePath() { return ":memory"; }

/// The interpreters of a model always share its packed weights, so the cache that would make them is only a token.
struct WeightsCache {};

TFLITE_C_API WeightsCache* TfLiteXNNPackDelegateWeightsCacheCreate() { return new (std::nothrow) WeightsCache; }

TFLITE_C_API WeightsCache* TfLiteXNNPackDelegateWeightsCacheCreateWithSize(size_t /*size*/) {
  return TfLiteXNNPackDelegateWeightsCacheCreate();
}

TFLITE_C_API bool TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(WeightsCache* cache) { return cache != nullptr; }

TFLITE_C_API bool TfLiteXNNPackDelegateWeightsCacheFinalizeHard(WeightsCache* cache) { return cache != nullptr; }

TFLITE_C_API void TfLiteXNNPackDelegateWeightsCacheDelete(WeightsCache* cache) { delete cache; }

/// An older name for the same, which the Unity binding imports.
TFLITE_C_API void TfLiteXNNPackWeightsCacheDelete(WeightsCache* cache) { delete cache; }

TFLITE_C_API TfLiteGpuDelegateOptionsV2 TfLiteGpuDelegateOptionsV2Default() {
  return {.inference_priority1 = 1, .experimental_flags = 1, .max_delegated_partitions = 1};
}

TFLITE_C_API TfLiteDelegate* TfLiteGpuDelegateV2Create(const TfLiteGpuDelegateOptionsV2* /*options*/) {
  return create({"Junco has no GPU delegate; the model runs on the CPU"});
}

TFLITE_C_API void TfLiteGpuDelegateV2Delete(TfLiteDelegate* delegate) { destroy(delegate); }

TFLITE_C_API TfLiteNnapiDelegateOptions TfLiteNnapiDelegateOptionsDefault() {
  return {.execution_preference = -1, .disallow_nnapi_cpu = 1, .max_number_delegated_partitions = 3};
}

TFLITE_C_API TfLiteDelegate* TfLiteNnapiDelegateCreate(const TfLiteNnapiDelegateOptions* /*options*/) {
  return create({no_nnapi});
}

TFLITE_C_API void TfLiteNnapiDelegateDelete(TfLiteDelegate* delegate) { destroy(delegate); }

TFLITE_C_API TfLiteStatus TfLiteExternalDelegateOptionsInsert(TfLiteExternalDelegateOptions* options, const char* key,
                                                              const char* value) {
  if (options == nullptr || options->count < 0 || options->count >= TfLiteExternalDelegateOptions::capacity) {
    return TfLiteStatus::error;
  }
  options->keys[options->count] = key;
  options->values[options->count++] = value;
  return TfLiteStatus::ok;
}

TFLITE_C_API TfLiteExternalDelegateOptions TfLiteExternalDelegateOptionsDefault(const char* path) {
  return {.lib_path = path, .insert = TfLiteExternalDelegateOptionsInsert};
}

/// Null, as for a library that does not load: programs then turn to a model for the CPU.
TFLITE_C_API TfLiteDelegate* TfLiteExternalDelegateCreate(const TfLiteExternalDelegateOptions* /*options*/) {
  Reporter().report("Junco does not load external delegates");
  return nullptr;
}

TFLITE_C_API void TfLiteExternalDelegateDelete(TfLiteDelegate* delegate) { destroy(delegate); }

}  // namespace junco::tflite_c
