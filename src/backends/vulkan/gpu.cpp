#include "backends/vulkan/gpu.h"

#include "backends/vulkan/lowering.h"
#include "backends/vulkan/program.h"
#include "base/fail.h"
#include "junco/fork.h"

namespace junco::vulkan {
namespace {

Gpu describe(const VkPhysicalDeviceProperties& properties, std::string selector) {
  const bool is_software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  return {{std::move(selector), std::string(properties.deviceName) + (is_software ? " (software rasteriser)" : "")},
          is_software};
}

std::string selector_of(size_t index) { return text("gpu:{}", index); }

class VulkanAccelerator final : public Accelerator {
 public:
  VulkanAccelerator(std::shared_ptr<Device> device, std::string selector, const GpuOptions& options,
                    Precision precision)
      : info_(describe(device->properties, std::move(selector)).info),
        context_(std::make_shared<GpuContext>(std::move(device), options, precision)) {}

  DeviceInfo info() const override { return info_; }

  void claim_nodes(Graph& graph) override {
    const bool is_heavy = count_macs(graph) > 0;
    offload(graph, supported_nodes(graph, context_->device->traits), "gpu",
            [&](const Graph& part) -> std::shared_ptr<Offloaded> {
              // Light work between CPU nodes would take longer to transfer than to compute.
              if (is_heavy && count_macs(part) == 0) return nullptr;
              return std::make_shared<Program>(context_, part);
            });
    context_->pipelines.save();
  }

 private:
  DeviceInfo info_;
  std::shared_ptr<GpuContext> context_;
};

/// Opening a device is slow and takes much memory, so engines share it while any of them is alive.
std::shared_ptr<Device> shared_device(size_t index) {
  static StateMutex mutex;
  // Keyed by process too, since the child of a `fork` cannot use its parent's device.
  static std::map<std::pair<int, size_t>, std::weak_ptr<Device>> devices;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Device>& known = devices[{process_id(), index}];
  std::shared_ptr<Device> device = known.lock();
  if (device && !device->is_lost()) return device;
  const std::vector<Candidate> candidates = find_devices();
  require_support(!candidates.empty(),
                  "there is no GPU with Vulkan 1.1; install its driver, such as Debian's mesa-vulkan-drivers");
  if (index >= candidates.size()) {
    fail(ErrorCategory::invalid_argument, "there is no {}; the last GPU is {}", selector_of(index),
         selector_of(candidates.size() - 1));
  }
  known = device = open_device(candidates[index]);
  return device;
}

}  // namespace

std::vector<Gpu> list_gpus() {
  std::vector<Gpu> gpus;
  try {
    for (const Candidate& found : find_devices()) gpus.push_back(describe(found.properties, selector_of(gpus.size())));
  } catch (const Error&) {
    // Opening a GPU reports the reason; the list is just empty.
    return {};
  }
  return gpus;
}

std::shared_ptr<Accelerator> make_accelerator(std::shared_ptr<Device> device, std::string selector,
                                              const GpuOptions& options, Precision precision) {
  return std::make_shared<VulkanAccelerator>(std::move(device), std::move(selector), options, precision);
}

std::shared_ptr<Accelerator> open_gpu(size_t index, const GpuOptions& options, Precision precision) {
  if (options.lent) return make_accelerator(borrow_device(*options.lent), "gpu", options, precision);
  return make_accelerator(shared_device(index), selector_of(index), options, precision);
}

}  // namespace junco::vulkan
