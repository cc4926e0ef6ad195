// The delegates that LiteRT's C library can create. The XNNPACK, GPU and NNAPI delegates each select one of Junco's
// back ends; the external delegate loads a plug-in library.

#include <new>

#include "litert/c_api/options.h"

#include "platform/paths.h"

namespace junco::litert {
namespace {

/// Its address marks a delegate as this library's. It runs only if another runtime is given the delegate, and fails.
TfLiteStatus prepare(TfLiteContext* /*context*/, TfLiteDelegate* /*delegate*/) { return TfLiteStatus::delegate_error; }

struct BuiltinDelegate : TfLiteDelegate {
  DelegateConfig config;
};

/// Null if `make_config` throws.
template <typename MakeConfig>
TfLiteDelegate* create(const MakeConfig& make_config) {
  return Reporter().or_null([&] { return new BuiltinDelegate{{.prepare = prepare}, make_config()}; });
}

DelegateConfig gpu_config(const TfLiteGpuDelegateOptionsV2& given) {
  constexpr int by_priorities = -1;
  constexpr int max_precision = 1;
  const bool allows_loss = given.is_precision_loss_allowed == by_priorities ? given.inference_priority1 != max_precision
                                                                            : given.is_precision_loss_allowed != 0;
  DelegateConfig config{.device = "gpu", .precision = allows_loss ? Precision::half : Precision::full};
  constexpr int64_t enable_serialization = 1 << 3;
  if ((given.experimental_flags & enable_serialization) != 0 && given.serialization_dir && given.model_token) {
    config.gpu.cache =
        path_from_utf8(given.serialization_dir) / path_from_utf8(std::string(given.model_token) + ".shaders");
  }
  return config;
}

Delegate load(const TfLiteExternalDelegateOptions* given) {
  if (!given || !given->lib_path) throw_invalid_argument("the external delegate's library path is null");
  std::map<std::string, std::string> options;
  for (int index = 0; index < std::min(given->count, TfLiteExternalDelegateOptions::capacity); ++index) {
    if (!given->keys[index] || !given->values[index]) throw_invalid_argument("a delegate option is null");
    options[given->keys[index]] = given->values[index];
  }
  return Delegate::load(given->lib_path, options);
}

bool is_builtin(const TfLiteDelegate* delegate) { return delegate != nullptr && delegate->prepare == prepare; }

void destroy(TfLiteDelegate* delegate) {
  if (is_builtin(delegate)) delete static_cast<BuiltinDelegate*>(delegate);
}

}  // namespace

DelegateConfig config_of(const TfLiteDelegate* delegate) {
  if (is_builtin(delegate)) return static_cast<const BuiltinDelegate*>(delegate)->config;
  if (delegate == nullptr) return {.error = "a delegate is null"};
  try {
    return {.external = Delegate::borrow(const_cast<TfLiteDelegate*>(delegate))};
  } catch (const Error& error) {
    return {.error = error.what()};
  }
}

TFLITE_C_API TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault() { return {}; }

TFLITE_C_API TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* options) {
  return create([&] { return DelegateConfig{.threads = options ? options->num_threads : 0}; });
}

TFLITE_C_API TfLiteDelegate* TfLiteXNNPackDelegateCreateWithThreadpool(const TfLiteXNNPackDelegateOptions* options,
                                                                       void* /*context*/) {
  return TfLiteXNNPackDelegateCreate(options);
}

TFLITE_C_API void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate) { destroy(delegate); }

/// Always null, because Junco does not use pthreadpool.
TFLITE_C_API void* TfLiteXNNPackDelegateGetThreadPool(TfLiteDelegate* /*delegate*/) { return nullptr; }

TFLITE_C_API bool TfLiteXNNPackDelegateCanUseInMemoryWeightCacheProvider() { return false; }

TFLITE_C_API const char* TfLiteXNNPackDelegateInMemoryFilePath() { return ":memory"; }

/// An empty placeholder: the interpreters of a model always share its packed weights, so they need no cache.
struct WeightsCache {};

TFLITE_C_API WeightsCache* TfLiteXNNPackDelegateWeightsCacheCreate() { return new (std::nothrow) WeightsCache; }

TFLITE_C_API WeightsCache* TfLiteXNNPackDelegateWeightsCacheCreateWithSize(size_t /*size*/) {
  return TfLiteXNNPackDelegateWeightsCacheCreate();
}

TFLITE_C_API bool TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(WeightsCache* cache) { return cache != nullptr; }

TFLITE_C_API bool TfLiteXNNPackDelegateWeightsCacheFinalizeHard(WeightsCache* cache) { return cache != nullptr; }

TFLITE_C_API void TfLiteXNNPackDelegateWeightsCacheDelete(WeightsCache* cache) { delete cache; }

/// An older name of the function above, which the Unity binding imports.
TFLITE_C_API void TfLiteXNNPackWeightsCacheDelete(WeightsCache* cache) { delete cache; }

TFLITE_C_API TfLiteGpuDelegateOptionsV2 TfLiteGpuDelegateOptionsV2Default() {
  return {.inference_priority1 = 1, .experimental_flags = 1, .max_delegated_partitions = 1};
}

TFLITE_C_API TfLiteDelegate* TfLiteGpuDelegateV2Create(const TfLiteGpuDelegateOptionsV2* options) {
  return create([&] { return gpu_config(options ? *options : TfLiteGpuDelegateOptionsV2Default()); });
}

TFLITE_C_API void TfLiteGpuDelegateV2Delete(TfLiteDelegate* delegate) { destroy(delegate); }

TFLITE_C_API TfLiteNnapiDelegateOptions TfLiteNnapiDelegateOptionsDefault() {
  return {.execution_preference = -1, .disallow_nnapi_cpu = 1, .max_number_delegated_partitions = 3};
}

TFLITE_C_API TfLiteDelegate* TfLiteNnapiDelegateCreate(const TfLiteNnapiDelegateOptions* options) {
  const char* name = options ? options->accelerator_name : nullptr;
  return create([&] { return DelegateConfig{.device = name ? std::string("nnapi:") + name : "nnapi"}; });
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

/// Null if the library does not load or creates no delegate; programs then fall back to a model for the CPU.
TFLITE_C_API TfLiteDelegate* TfLiteExternalDelegateCreate(const TfLiteExternalDelegateOptions* options) {
  return create([&] { return DelegateConfig{.external = load(options)}; });
}

TFLITE_C_API void TfLiteExternalDelegateDelete(TfLiteDelegate* delegate) { destroy(delegate); }

}  // namespace junco::litert
