#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "backends/vulkan/api.h"
#include "backends/vulkan/traits.h"
#include "junco/vulkan.h"

namespace junco::vulkan {

/// A device of Vulkan 1.1, which needs no feature or extension, and one of its queues that can compute.
struct Handles {
  PFN_vkGetInstanceProcAddr find = nullptr;
  VkInstance instance = nullptr;
  VkPhysicalDevice physical = nullptr;
  VkDevice device = nullptr;
  uint32_t family = 0;
  VkQueue queue = nullptr;
  std::mutex* queue_mutex = nullptr;  ///< Null if nothing but one `Device` submits to the queue.
};

/// A device that any number of engines and threads may use. It destroys none of its handles.
class Device {
 public:
  /// `owner` is whatever keeps the handles alive, if the caller does not.
  explicit Device(const Handles& handles, std::shared_ptr<void> owner = nullptr);

  VkDevice handle() const { return handles.device; }

  template <typename Info, typename Handle>
  Owned<Handle> make(VkResult(VKAPI_PTR* create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                     decltype(Destroy<Handle>::function) destroy, const std::type_identity_t<Info>& info,
                     std::string_view action = "prepare the GPU") const {
    Handle made = nullptr;
    check(create(handle(), &info, nullptr, &made), action);
    return {made, {handle(), destroy}};
  }

  /// Fills a binding of a set whose first is a uniform buffer, and whose others are storage buffers.
  void bind(VkDescriptorSet set, uint32_t slot, const VkDescriptorBufferInfo& range) const;

  /// Runs the commands in order, and waits for them with the caller's fence.
  void run(std::span<const VkCommandBuffer> commands, VkFence fence);

  bool is_lost() const { return is_lost_; }

  const Handles handles;
  Api api;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  Traits traits;

 private:
  std::shared_ptr<void> owner_;
  std::mutex queue_mutex_;
  std::atomic<bool> is_lost_ = false;
};

/// A device as the loader lists it. It has no `VkDevice` yet.
struct Candidate {
  std::shared_ptr<VkInstance_T> instance;
  Handles handles;
  VkPhysicalDeviceProperties properties{};
};

/// The devices that Junco can use, best first. Throws if there is no loader.
std::vector<Candidate> find_devices();

/// Those of an instance that exists already.
std::vector<Candidate> devices_of(PFN_vkGetInstanceProcAddr find, const std::shared_ptr<VkInstance_T>& instance);

std::shared_ptr<Device> open_device(const Candidate& candidate);

/// Throws for whatever can be seen to be wrong with an application's handles.
std::shared_ptr<Device> borrow_device(const VulkanDevice& lent);

}  // namespace junco::vulkan
