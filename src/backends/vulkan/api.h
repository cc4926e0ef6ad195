#pragma once

// Vulkan's functions, which are looked up at run time so that the library loads where there is no Vulkan.

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <memory>
#include <string_view>

// clang-format off
#define JUNCO_INSTANCE_FUNCTIONS(DO)                                                                                  \
  DO(vkCreateDevice) DO(vkDestroyDevice) DO(vkDestroyInstance) DO(vkEnumerateDeviceExtensionProperties)               \
  DO(vkEnumeratePhysicalDevices) DO(vkGetDeviceProcAddr) DO(vkGetDeviceQueue) DO(vkGetPhysicalDeviceMemoryProperties) \
  DO(vkGetPhysicalDeviceProperties) DO(vkGetPhysicalDeviceProperties2) DO(vkGetPhysicalDeviceQueueFamilyProperties)

#define JUNCO_DEVICE_FUNCTIONS(DO)                                                                                    \
  DO(vkAllocateCommandBuffers) DO(vkAllocateDescriptorSets) DO(vkAllocateMemory) DO(vkBeginCommandBuffer)             \
  DO(vkBindBufferMemory) DO(vkCmdBindDescriptorSets) DO(vkCmdBindPipeline) DO(vkCmdCopyBuffer) DO(vkCmdDispatch)      \
  DO(vkCmdPipelineBarrier) DO(vkCreateBuffer) DO(vkCreateCommandPool) DO(vkCreateComputePipelines)                    \
  DO(vkCreateDescriptorPool) DO(vkCreateDescriptorSetLayout) DO(vkCreateFence) DO(vkCreatePipelineCache)              \
  DO(vkCreatePipelineLayout) DO(vkCreateShaderModule) DO(vkDestroyBuffer) DO(vkDestroyCommandPool)                    \
  DO(vkDestroyDescriptorPool) DO(vkDestroyDescriptorSetLayout) DO(vkDestroyFence) DO(vkDestroyPipeline)               \
  DO(vkDestroyPipelineCache) DO(vkDestroyPipelineLayout) DO(vkDestroyShaderModule) DO(vkEndCommandBuffer)             \
  DO(vkFlushMappedMemoryRanges) DO(vkFreeMemory) DO(vkGetBufferMemoryRequirements) DO(vkGetFenceStatus)               \
  DO(vkGetPipelineCacheData) DO(vkInvalidateMappedMemoryRanges) DO(vkMapMemory) DO(vkQueueSubmit)                     \
  DO(vkResetCommandPool) DO(vkResetFences) DO(vkUpdateDescriptorSets) DO(vkWaitForFences)                             \
  DO(vkCreateImageView) DO(vkDestroyImageView)
// clang-format on

namespace junco::vulkan {

struct Api {
  /// Has the functions of an instance, and those of a device if there is one.
  Api(PFN_vkGetInstanceProcAddr find, VkInstance instance, VkDevice device = nullptr);

#define JUNCO_DECLARE(name) PFN_##name name = nullptr;
  JUNCO_INSTANCE_FUNCTIONS(JUNCO_DECLARE)
  JUNCO_DEVICE_FUNCTIONS(JUNCO_DECLARE)
#undef JUNCO_DECLARE
};

/// Loads Vulkan's loader for good, and gives the function that finds all others.
PFN_vkGetInstanceProcAddr open_loader(const char* library);

/// Throws a runtime error unless `result` is a success. `action` completes "cannot ...".
void check(VkResult result, std::string_view action);

template <typename Handle>
struct Destroy {
  void operator()(Handle handle) const { function(device, handle, nullptr); }

  VkDevice device = nullptr;
  void(VKAPI_PTR* function)(VkDevice, Handle, const VkAllocationCallbacks*) = nullptr;
};

/// An object of a device, which must outlive it.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle>>;

}  // namespace junco::vulkan
