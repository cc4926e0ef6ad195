#pragma once

// What the runtime sees of the Vulkan back end.

#include <memory>
#include <vector>

#include "backends/accelerator.h"
#include "junco/gpu.h"
#include "junco/precision.h"

namespace junco::vulkan {

class Device;

struct Gpu {
  DeviceInfo info;           ///< Its `device` is "gpu:N", where N is its position in the list.
  bool is_software = false;  ///< Whether it is a rasteriser that runs on the CPU.
};

/// The devices with Vulkan 1.1 and a compute queue: discrete ones first, software ones last. Without a loader or a
/// driver there are none.
std::vector<Gpu> list_gpus();

/// Opens the device at `index` in that list, or the application's if `options.lent` is set. Throws if there is none.
std::shared_ptr<Accelerator> open_gpu(size_t index, const GpuOptions& options, Precision precision);

/// Wraps a device, whether Junco or the application opened it. `selector` becomes its `DeviceInfo::device`.
std::shared_ptr<Accelerator> make_accelerator(std::shared_ptr<Device> device, std::string selector,
                                              const GpuOptions& options, Precision precision);

}  // namespace junco::vulkan
