#include "runtime/devices.h"

#include "base/fail.h"

namespace junco {

Accelerators open_accelerators(const EngineOptions& options) {
  const std::string kind = options.device.substr(0, options.device.find(':'));
  if (kind == "cpu" || kind == "auto") return {};
  fail(ErrorCategory::invalid_argument, "there is no device '{}'; use cpu or auto", options.device);
}

}  // namespace junco
