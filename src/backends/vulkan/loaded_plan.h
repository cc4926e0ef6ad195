#pragma once

#include "backends/vulkan/memory.h"
#include "backends/vulkan/pipelines.h"
#include "backends/vulkan/plan.h"

namespace junco::vulkan {

/// A plan on the device: its buffers, with the weights uploaded, and a pipeline and descriptor set for each dispatch.
class LoadedPlan {
 public:
  LoadedPlan(GpuContext& context, const TaskGraph& work, const Plan& plan);

  /// Records the plan's dispatch at `index`, without a barrier.
  void record(const CommandBuffer& commands, size_t index) const;

  std::span<const DeviceBuffer> buffers(MemoryPool pool) const { return pools_[static_cast<size_t>(pool)]; }
  const DeviceBuffer& buffer_of(const Storage& storage) const { return buffers(storage.pool)[storage.buffer]; }
  std::byte* host(const Storage& storage) const { return buffer_of(storage).host() + storage.offset; }
  VkDescriptorBufferInfo binding(const Storage& storage, const Interval& bytes) const;

 private:
  struct Launch {
    Pipeline pipeline;
    VkDescriptorSet set = nullptr;
    int64_t workgroups = 0;
  };

  void write_constants(const TaskGraph& work, const Plan& plan) const;
  void prepare(const Plan& plan);
  void upload();

  GpuContext& context_;
  Device& device_;
  std::array<std::vector<DeviceBuffer>, pool_count> pools_;
  Owned<VkDescriptorPool> descriptors_;
  std::vector<Launch> launches_;
};

}  // namespace junco::vulkan
