#pragma once

#include "backends/vulkan/pipelines.h"
#include "junco/gpu.h"

namespace junco::vulkan {

/// What one engine's programs on a device have in common.
struct Session {
  Session(std::shared_ptr<Device> device, const GpuOptions& options)
      : device(std::move(device)),
        float16(options.float16),
        is_lent(options.lent.has_value()),
        pipelines(*this->device, options.cache) {}

  std::shared_ptr<Device> device;
  bool float16;
  bool is_lent;
  Pipelines pipelines;
};

}  // namespace junco::vulkan
