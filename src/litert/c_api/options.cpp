// Versions, models, and the options of an interpreter.

#include "litert/c_api/options.h"

#include <new>

#include "litert/c_api/custom_kernels.h"
#include "platform/paths.h"

namespace junco::litert {
namespace {

using Options = TfLiteInterpreterOptions;

}  // namespace

/// The version of TensorFlow Lite whose struct layouts this library uses.
TFLITE_C_API const char* TfLiteVersion() { return "2.19.0"; }

TFLITE_C_API const char* TfLiteExtensionApisVersion() { return TfLiteVersion(); }

TFLITE_C_API int TfLiteSchemaVersion() { return 3; }

TFLITE_C_API TfLiteModel* TfLiteModelCreateWithErrorReporter(const void* data, size_t size, Reporter::Callback callback,
                                                             void* user_data) {
  return Reporter{callback, user_data}.or_null([&] {
    if (data == nullptr) throw_invalid_argument("the model's data is null");
    const std::span bytes(static_cast<const std::byte*>(data), size);
    return new TfLiteModel(load_model([&](const LoadOptions& how) { return Model::load(bytes, {}, how); }));
  });
}

TFLITE_C_API TfLiteModel* TfLiteModelCreateFromFileWithErrorReporter(const char* path, Reporter::Callback callback,
                                                                     void* user_data) {
  return Reporter{callback, user_data}.or_null([&] {
    if (path == nullptr) throw_invalid_argument("the model's path is null");
    return new TfLiteModel(load_model([&](const LoadOptions& how) { return Model::load(path_from_utf8(path), how); }));
  });
}

TFLITE_C_API TfLiteModel* TfLiteModelCreate(const void* data, size_t size) {
  return TfLiteModelCreateWithErrorReporter(data, size, nullptr, nullptr);
}

TFLITE_C_API TfLiteModel* TfLiteModelCreateFromFile(const char* path) {
  return TfLiteModelCreateFromFileWithErrorReporter(path, nullptr, nullptr);
}

TFLITE_C_API void TfLiteModelDelete(TfLiteModel* model) { delete model; }

TFLITE_C_API Options* TfLiteInterpreterOptionsCreate() { return new (std::nothrow) Options; }

TFLITE_C_API Options* TfLiteInterpreterOptionsCopy(const Options* options) {
  return options ? options->reporter.or_null([&] { return new Options(*options); }) : nullptr;
}

TFLITE_C_API void TfLiteInterpreterOptionsDelete(Options* options) { delete options; }

TFLITE_C_API void TfLiteInterpreterOptionsSetNumThreads(Options* options, int32_t threads) {
  if (options) options->threads = threads;
}

TFLITE_C_API void TfLiteInterpreterOptionsSetErrorReporter(Options* options, Reporter::Callback callback,
                                                           void* user_data) {
  if (options) options->reporter = {callback, user_data};
}

TFLITE_C_API TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(Options* options, bool enable) {
  if (options == nullptr) return TfLiteStatus::error;
  options->can_cancel = enable;
  return TfLiteStatus::ok;
}

TFLITE_C_API void TfLiteInterpreterOptionsAddDelegate(Options* options, const TfLiteDelegate* delegate) {
  if (options) options->reporter.guard([&] { options->delegates.push_back(config_of(delegate)); });
}

TFLITE_C_API void TfLiteInterpreterOptionsAddOpaqueDelegate(Options* options, const TfLiteDelegate* delegate) {
  TfLiteInterpreterOptionsAddDelegate(options, delegate);
}

TFLITE_C_API void TfLiteInterpreterOptionsSetUseNNAPI(Options* options, bool enable) {
  if (options) options->uses_nnapi = enable;
}

TFLITE_C_API void TfLiteInterpreterOptionsSetEnableDelegateFallback(Options* options, bool enable) {
  if (options) options->falls_back_to_cpu = enable;
}

TFLITE_C_API void TfLiteInterpreterOptionsSetTelemetryProfiler(Options* options, const void* profiler) {
  if (options) options->has_profiler = profiler != nullptr;
}

}  // namespace junco::litert
