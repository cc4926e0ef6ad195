#include "backends/vulkan/api.h"

#include "base/fail.h"
#include "platform/shared_library.h"

namespace junco::vulkan {
namespace {

PFN_vkVoidFunction required(PFN_vkVoidFunction function, const char* name) {
  require_support(function != nullptr, "the Vulkan driver has no {}; Junco needs Vulkan 1.1", name);
  return function;
}

std::string cause_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "the GPU is out of memory; close other engines, or use half precision, a smaller input or the CPU";
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the GPU's driver is out of memory";
    case VK_ERROR_DEVICE_LOST: return "the GPU was lost, as when its driver resets it; build the engine again";
    default: return text("the GPU's driver returned VkResult {}", static_cast<int>(result));
  }
}

}  // namespace

Api::Api(PFN_vkGetInstanceProcAddr find, VkInstance instance, VkDevice device) {
#define JUNCO_FIND(name) name = reinterpret_cast<PFN_##name>(required(find(instance, #name), #name));
  JUNCO_INSTANCE_FUNCTIONS(JUNCO_FIND)
#undef JUNCO_FIND
  if (device == nullptr) return;
#define JUNCO_FIND(name) name = reinterpret_cast<PFN_##name>(required(vkGetDeviceProcAddr(device, #name), #name));
  JUNCO_DEVICE_FUNCTIONS(JUNCO_FIND)
#undef JUNCO_FIND
}

PFN_vkGetInstanceProcAddr open_loader(const char* library) {
  return SharedLibrary(library, "a GPU needs the Vulkan loader, which is libvulkan1 on Debian")
      .require<std::remove_pointer_t<PFN_vkGetInstanceProcAddr>>("vkGetInstanceProcAddr", "the Vulkan loader");
}

void check(VkResult result, std::string_view action) {
  if (result < VK_SUCCESS) fail(ErrorCategory::runtime, "cannot {}: {}", action, cause_of(result));
}

}  // namespace junco::vulkan
