#include "backends/vulkan/memory.h"

#include <algorithm>

#include "base/fail.h"

namespace junco::vulkan {
namespace {

constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags coherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

constexpr VkAccessFlags shader_access = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;

/// Whether the host and a discrete GPU do better to share one buffer, across the bus, than to copy between two.
bool skips_staging(const Device& device, int64_t bytes, Transfer transfer) {
  // Shaders scatter their writes, so beyond a small size a copy is faster.
  if (transfer == Transfer::out) return bytes <= 16 << 10;
  // Without a resizable BAR, all programs share a window of 256 MiB on the GPU's memory.
  constexpr VkMemoryPropertyFlags writable = local | visible | coherent;
  const auto is_large_window = [&](const VkMemoryType& type) {
    return (type.propertyFlags & writable) == writable && device.memory.memoryHeaps[type.heapIndex].size > 1 << 30;
  };
  return transfer == Transfer::in &&
         std::ranges::any_of(std::span(device.memory.memoryTypes, device.memory.memoryTypeCount), is_large_window);
}

}  // namespace

DeviceBuffer::DeviceBuffer(const Device& device, int64_t bytes, Transfer transfer)
    : device_(device), bytes_(bytes), transfer_(transfer) {
  // Host reads of uncached memory are many times slower.
  const VkMemoryPropertyFlags fast = visible | (transfer == Transfer::out ? cached : coherent);
  const bool is_direct =
      transfer != Transfer::none && (!device.traits.is_discrete || skips_staging(device, bytes, transfer));
  local_ = is_direct ? allocate({local | fast, fast, local | visible, visible}) : allocate({local, 0});
  if (transfer == Transfer::none) return;
  if (!is_direct) staging_ = allocate({fast, visible});
  void* address = nullptr;
  check(device.api.vkMapMemory(device.handle(), mapped().memory.get(), 0, VK_WHOLE_SIZE, 0, &address),
        "map the GPU's memory");
  host_ = static_cast<std::byte*>(address);
}

DeviceBuffer::Allocation DeviceBuffer::allocate(std::initializer_list<VkMemoryPropertyFlags> preferences) const {
  const Api& api = device_.api;
  const std::string action = text("allocate {} bytes", bytes_);
  Allocation made;
  made.buffer = device_.make(api.vkCreateBuffer, api.vkDestroyBuffer,
                             {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                              .size = static_cast<VkDeviceSize>(bytes_),
                              .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                       VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT},
                             action);
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(device_.handle(), made.buffer.get(), &needs);
  for (const VkMemoryPropertyFlags wanted : preferences) {
    // Vulkan lists a memory type before those whose flags are a superset, so the first match is the closest.
    for (uint32_t type = 0; type < device_.memory.memoryTypeCount; ++type) {
      const auto [flags, heap] = device_.memory.memoryTypes[type];
      if ((needs.memoryTypeBits >> type & 1) == 0 || (flags & wanted) != wanted) continue;
      if (needs.size > device_.memory.memoryHeaps[heap].size) continue;
      made.flags = flags;
      made.memory = device_.make(api.vkAllocateMemory, api.vkFreeMemory,
                                 {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type}, action);
      check(api.vkBindBufferMemory(device_.handle(), made.buffer.get(), made.memory.get(), 0), action);
      return made;
    }
  }
  check(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
  return made;
}

void DeviceBuffer::record_copy(VkCommandBuffer commands, const Interval& bytes) const {
  if (!staging_.buffer) return;
  const auto start = static_cast<VkDeviceSize>(bytes.begin);
  const VkBufferCopy region{start, start, static_cast<VkDeviceSize>(bytes.size())};
  const bool inwards = transfer_ != Transfer::out;
  device_.api.vkCmdCopyBuffer(commands, (inwards ? staging_ : local_).buffer.get(),
                              (inwards ? local_ : staging_).buffer.get(), 1, &region);
}

void DeviceBuffer::synchronize() const {
  if ((mapped().flags & coherent) != 0) return;
  const VkMappedMemoryRange all{VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, nullptr, mapped().memory.get(), 0,
                                VK_WHOLE_SIZE};
  const Api& api = device_.api;
  check((transfer_ != Transfer::out ? api.vkFlushMappedMemoryRanges : api.vkInvalidateMappedMemoryRanges)(
            device_.handle(), 1, &all),
        "reach the GPU's memory");
}

void DeviceBuffer::free_staging() {
  staging_.buffer = nullptr;
  staging_.memory = nullptr;
  host_ = nullptr;
}

CommandBuffer::CommandBuffer(Device& device)
    : device_(device),
      pool_(device.make(
          device.api.vkCreateCommandPool, device.api.vkDestroyCommandPool,
          {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = device.handles.family})),
      fence_(device.make(device.api.vkCreateFence, device.api.vkDestroyFence, {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO})) {
  const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                         VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(device.api.vkAllocateCommandBuffers(device.handle(), &info, &handle_), "record the GPU's commands");
}

void CommandBuffer::begin() const {
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(device_.api.vkResetCommandPool(device_.handle(), pool_.get(), 0), "record the GPU's commands");
  check(device_.api.vkBeginCommandBuffer(handle_, &info), "record the GPU's commands");
}

void CommandBuffer::wait_for_all() const {
  constexpr VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  barrier(stages, VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT, stages | VK_PIPELINE_STAGE_HOST_BIT,
          shader_access | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT |
              VK_ACCESS_HOST_READ_BIT);
}

void CommandBuffer::wait_for_shaders() const {
  barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
          shader_access);
}

void CommandBuffer::wait_for_application() const {
  barrier(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
          shader_access | VK_ACCESS_UNIFORM_READ_BIT);
}

void CommandBuffer::dispatch(VkPipeline pipeline, VkPipelineLayout layout, std::span<const VkDescriptorSet> sets,
                             int64_t workgroups) const {
  const Api& api = device_.api;
  api.vkCmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  api.vkCmdBindDescriptorSets(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, sets.size(), sets.data(), 0, nullptr);
  const auto [widest, tallest, deepest] = device_.traits.workgroups;
  const int64_t depth = divide_up(divide_up(workgroups, widest), tallest);
  const int64_t height = divide_up(workgroups, widest * depth);
  api.vkCmdDispatch(handle_, divide_up(workgroups, height * depth), height, depth);
}

void CommandBuffer::barrier(VkPipelineStageFlags before, VkAccessFlags written, VkPipelineStageFlags after,
                            VkAccessFlags used) const {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, used};
  device_.api.vkCmdPipelineBarrier(handle_, before, after, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void CommandBuffer::end() const { check(device_.api.vkEndCommandBuffer(handle_), "record the GPU's commands"); }

void CommandBuffer::run(std::span<const VkCommandBuffer> earlier) {
  batch_.assign(earlier.begin(), earlier.end());
  std::erase(batch_, nullptr);
  batch_.push_back(handle_);
  device_.run(batch_, fence_.get());
}

}  // namespace junco::vulkan
