#include "backends/nnapi/library.h"

#include <dlfcn.h>

#include <array>

#include "base/fail.h"

namespace junco::nnapi {

Symbols::Symbols(std::string name) : path(std::move(name)), handle(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle != nullptr) return;
  fail(ErrorCategory::unsupported, "NNAPI needs the libneuralnetworks.so of Android 8.1 or later: {}",
       dlerror());  // NOLINT(concurrency-mt-unsafe): the C library keeps the message for each thread.
}

bool Symbols::has(const char* name) const { return dlsym(handle, name) != nullptr; }

void* Symbols::address(const char* name) const {
  void* found = dlsym(handle, name);
  require_support(found != nullptr, "{} is no NNAPI library: it lacks {}", path, name);
  return found;
}

void check_result(const char* function, int result) {
  if (result == 0) return;
  // By result code, from 1.
  static constexpr std::array causes{
      "out of memory",        "incomplete",         "unexpected null",   "bad data",
      "the operation failed", "bad state",          "unmappable memory", "an output is too small",
      "the device is absent", "a missed deadline",  "a missed deadline", "the driver is busy",
      "too few resources",    "the driver has died"};
  fail(ErrorCategory::runtime, "{} gave error {} ({}); try another device", function, result,
       result > 0 && result <= std::ssize(causes) ? causes[result - 1] : "unknown");
}

Library::Library(Symbols loaded) : symbols(std::move(loaded)) {
  if (symbols.has("ANeuralNetworks_getDeviceCount")) devices = DeviceFunctions{symbols};
}

int Library::level() const {
  // Before level 31 the library does not say, but each level added functions.
  if (devices) return symbols.has("ANeuralNetworksCompilation_setPriority") ? 30 : 29;
  return symbols.has("ANeuralNetworksModel_relaxComputationFloat32toFloat16") ? 28 : 27;
}

}  // namespace junco::nnapi
