#include "backends/vulkan/device.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "backends/vulkan/shaders/constants.h"
#include "base/fail.h"

namespace junco::vulkan {
namespace {

#if defined(_WIN32)
constexpr const char* loader_name = "vulkan-1.dll";
#elif defined(__APPLE__)
constexpr const char* loader_name = "libvulkan.1.dylib";
#elif defined(__ANDROID__)
constexpr const char* loader_name = "libvulkan.so";
#else
constexpr const char* loader_name = "libvulkan.so.1";
#endif

constexpr uint32_t amd = 0x1002;
constexpr uint32_t nvidia = 0x10de;
constexpr uint32_t intel = 0x8086;
constexpr uint32_t broadcom = 0x14e4;

/// Calls a Vulkan enumeration function twice: for the count, and then for the items.
template <typename Item>
std::vector<Item> enumerate(auto list, auto... arguments) {
  uint32_t count = 0;
  list(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  list(arguments..., &count, items.data());
  items.resize(std::min<size_t>(count, items.size()));
  return items;
}

bool supports_compute(const VkQueueFamilyProperties& family) { return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; }

bool has_extension(const Api& api, VkPhysicalDevice physical, std::string_view name) {
  return std::ranges::any_of(
      enumerate<VkExtensionProperties>(api.vkEnumerateDeviceExtensionProperties, physical, nullptr),
      [&](const VkExtensionProperties& extension) { return extension.extensionName == name; });
}

DeviceTraits traits_of(const Api& api, VkPhysicalDevice physical) {
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCorePropertiesAMD units{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
  VkPhysicalDeviceMaintenance3Properties sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  if (has_extension(api, physical, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) sizes.pNext = &multiprocessors;
  if (has_extension(api, physical, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) sizes.pNext = &units;
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  api.vkGetPhysicalDeviceProperties2(physical, &all);

  const VkPhysicalDeviceLimits& limits = all.properties.limits;
  const uint32_t vendor = all.properties.vendorID;
  const bool is_discrete = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  // Mali and V3D back shared memory with their caches, and all GPUs of phones have few registers for each thread.
  const bool is_desktop_class = is_discrete || vendor == amd || vendor == nvidia || vendor == intel;
  const int64_t cores = multiprocessors.shaderSMCount + int64_t{units.shaderEngineCount} *
                                                            units.shaderArraysPerEngineCount *
                                                            units.computeUnitsPerShaderArray;
  const auto max_buffer_bytes = static_cast<int64_t>(std::min<uint64_t>(sizes.maxMemoryAllocationSize, 1u << 31));
  return {
      .threads = std::bit_floor(std::min(
          {is_desktop_class ? 256u : 64u, limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]})),
      .shared_bytes = limits.maxComputeSharedMemorySize,
      .workgroups = {limits.maxComputeWorkGroupCount[0], limits.maxComputeWorkGroupCount[1],
                     limits.maxComputeWorkGroupCount[2]},
      .max_binding_bytes = std::min<int64_t>(limits.maxStorageBufferRange, max_buffer_bytes),
      .max_buffer_bytes = max_buffer_bytes,
      .alignment = static_cast<int64_t>(
          std::max<uint64_t>({64, limits.minStorageBufferOffsetAlignment, limits.minUniformBufferOffsetAlignment})),
      .cores = cores > 0     ? cores
               : is_discrete ? 32
                             : 8,
      .max_accumulators = vendor == broadcom                    ? 4
                          : is_desktop_class && vendor != intel ? 16
                                                                : 8,
      .has_shared_memory = is_desktop_class,
      .is_discrete = is_discrete,
  };
}

int rank_of(const Candidate& candidate) {
  switch (candidate.properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 0;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 1;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return 3;
    default: return 2;
  }
}

}  // namespace

Device::Device(const Handles& handles, std::shared_ptr<void> owner)
    : handles(handles),
      api(handles.find, handles.instance, handles.device),
      traits(traits_of(api, handles.physical)),
      owner_(std::move(owner)) {
  api.vkGetPhysicalDeviceProperties(handles.physical, &properties);
  api.vkGetPhysicalDeviceMemoryProperties(handles.physical, &memory);
  const uint32_t buffers =
      std::min(properties.limits.maxPerStageDescriptorStorageBuffers, properties.limits.maxDescriptorSetStorageBuffers);
  require_support(buffers > input_slots, "{} gives a shader {} storage buffers, and Junco needs {}; use the CPU",
                  std::string_view(properties.deviceName), buffers, 1 + input_slots);
}

void Device::bind(VkDescriptorSet set, uint32_t slot, const VkDescriptorBufferInfo& range) const {
  const VkWriteDescriptorSet write{
      .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
      .dstSet = set,
      .dstBinding = slot,
      .descriptorCount = 1,
      .descriptorType = slot == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
      .pBufferInfo = &range};
  api.vkUpdateDescriptorSets(handle(), 1, &write, 0, nullptr);
}

void Device::run(std::span<const VkCommandBuffer> commands, VkFence fence) {
  const VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                .commandBufferCount = static_cast<uint32_t>(commands.size()),
                                .pCommandBuffers = commands.data()};
  VkResult result = is_lost_ ? VK_ERROR_DEVICE_LOST : api.vkResetFences(handle(), 1, &fence);
  if (result == VK_SUCCESS) {
    const std::lock_guard lock(handles.queue_mutex != nullptr ? *handles.queue_mutex : queue_mutex_);
    result = api.vkQueueSubmit(handles.queue, 1, &submission, fence);
  }
  if (result == VK_SUCCESS) {
    // Spin first: on a discrete GPU, waking from a sleep would be much of a small model's latency.
    const auto spin_until = std::chrono::steady_clock::now() + std::chrono::milliseconds(traits.is_discrete ? 2 : 0);
    while (std::chrono::steady_clock::now() < spin_until && api.vkGetFenceStatus(handle(), fence) == VK_NOT_READY) {
    }
    do {
      result = api.vkWaitForFences(handle(), 1, &fence, VK_TRUE, UINT64_MAX);
    } while (result == VK_TIMEOUT);
  }
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  check(result, "run on the GPU");
}

std::vector<Candidate> find_devices() {
  const PFN_vkGetInstanceProcAddr find = open_loader(loader_name);
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Junco", .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkInstance made = nullptr;
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &made);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return {};
  check(result, "start Vulkan");
  return devices_of(
      find, {made, [destroy = Api(find, made).vkDestroyInstance](VkInstance handle) { destroy(handle, nullptr); }});
}

std::vector<Candidate> devices_of(PFN_vkGetInstanceProcAddr find, const std::shared_ptr<VkInstance_T>& instance) {
  const Api api(find, instance.get());
  std::vector<Candidate> candidates;
  for (VkPhysicalDevice physical : enumerate<VkPhysicalDevice>(api.vkEnumeratePhysicalDevices, instance.get())) {
    const auto families = enumerate<VkQueueFamilyProperties>(api.vkGetPhysicalDeviceQueueFamilyProperties, physical);
    // A queue that cannot draw has cheaper barriers, and does not hold up the display.
    const auto family = std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& each) {
      return supports_compute(each) ? (each.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0 ? 2 : 1 : 0;
    });
    Candidate candidate{instance,
                        {find, instance.get(), physical, nullptr, static_cast<uint32_t>(family - families.begin())}};
    api.vkGetPhysicalDeviceProperties(physical, &candidate.properties);
    if (family != families.end() && supports_compute(*family) &&
        candidate.properties.apiVersion >= VK_API_VERSION_1_1) {
      candidates.insert(std::ranges::upper_bound(candidates, rank_of(candidate), {}, rank_of), candidate);
    }
  }
  return candidates;
}

std::shared_ptr<Device> open_device(const Candidate& candidate) {
  Handles handles = candidate.handles;
  const Api api(handles.find, handles.instance);
  const float priority = 0.5f;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = handles.family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  check(api.vkCreateDevice(handles.physical, &info, nullptr, &handles.device), "open the GPU");
  const std::shared_ptr<VkDevice_T> owner(
      handles.device,
      [destroy = api.vkDestroyDevice, instance = candidate.instance](VkDevice handle) { destroy(handle, nullptr); });
  api.vkGetDeviceQueue(handles.device, handles.family, 0, &handles.queue);
  return std::make_shared<Device>(handles, owner);
}

std::shared_ptr<Device> borrow_device(const VulkanDevice& lent) {
  for (const auto& [name, handle] : {std::pair("instance", lent.instance),
                                     {"physical_device", lent.physical_device},
                                     {"device", lent.device},
                                     {"queue", lent.queue}}) {
    if (handle == nullptr) fail(ErrorCategory::invalid_argument, "the lent Vulkan device's `{}` is null", name);
  }
  // Engines that share an application's queue know nothing of each other.
  static std::mutex shared_queue_mutex;
  const Handles handles{lent.get_instance_proc_addr != nullptr
                            ? reinterpret_cast<PFN_vkGetInstanceProcAddr>(lent.get_instance_proc_addr)
                            : open_loader(loader_name),
                        static_cast<VkInstance>(lent.instance),
                        static_cast<VkPhysicalDevice>(lent.physical_device),
                        static_cast<VkDevice>(lent.device),
                        lent.queue_family,
                        static_cast<VkQueue>(lent.queue),
                        lent.queue_mutex != nullptr ? lent.queue_mutex : &shared_queue_mutex};
  const Api api(handles.find, handles.instance);
  const auto listed = enumerate<VkPhysicalDevice>(api.vkEnumeratePhysicalDevices, handles.instance);
  if (std::ranges::count(listed, handles.physical) == 0) {
    fail(ErrorCategory::invalid_argument, "the lent physical device is none of the lent instance's");
  }
  VkPhysicalDeviceProperties properties{};
  api.vkGetPhysicalDeviceProperties(handles.physical, &properties);
  const std::string_view name = properties.deviceName;
  require_support(properties.apiVersion >= VK_API_VERSION_1_1, "{} has only Vulkan 1.0, and Junco needs 1.1", name);
  const auto families =
      enumerate<VkQueueFamilyProperties>(api.vkGetPhysicalDeviceQueueFamilyProperties, handles.physical);
  if (handles.family >= families.size() || !supports_compute(families[handles.family])) {
    fail(ErrorCategory::invalid_argument, "{} has no queue family {} that can compute", name, handles.family);
  }
  return std::make_shared<Device>(handles);
}

}  // namespace junco::vulkan
