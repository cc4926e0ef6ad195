#pragma once

#include "backends/vulkan/device.h"
#include "base/arithmetic.h"

namespace junco::vulkan {

/// The direction in which data pass between the host and the device. Weights go in `once`.
enum class Transfer { none, once, in, out };

/// A buffer for shaders. With a transfer direction the host can access it too: directly, or on a discrete GPU
/// through a staging buffer where that is faster.
class DeviceBuffer {
 public:
  DeviceBuffer(const Device& device, int64_t bytes, Transfer transfer);

  VkBuffer handle() const { return local_.buffer.get(); }
  int64_t bytes() const { return bytes_; }
  std::byte* host() const { return host_; }
  bool is_staged() const { return staging_.buffer != nullptr; }

  /// Records the copy to or from the staging buffer, if there is one.
  void record_copy(VkCommandBuffer commands, const Interval& bytes) const;

  /// Flushes after the host's writes, or invalidates before its reads, if the memory is not coherent.
  void synchronize() const;

  /// Frees the staging buffer. The host cannot access the data after this.
  void free_staging();

 private:
  struct Allocation {
    Owned<VkDeviceMemory> memory;
    Owned<VkBuffer> buffer;
    VkMemoryPropertyFlags flags = 0;
  };

  /// Allocates memory with the first of the `preferences` that the device offers.
  Allocation allocate(std::initializer_list<VkMemoryPropertyFlags> preferences) const;
  const Allocation& mapped() const { return staging_.memory ? staging_ : local_; }

  const Device& device_;
  int64_t bytes_;
  Transfer transfer_;
  Allocation local_;
  Allocation staging_;
  std::byte* host_ = nullptr;
};

/// A command buffer that is recorded and then run any number of times, by one thread at a time.
class CommandBuffer {
 public:
  explicit CommandBuffer(Device& device);

  VkCommandBuffer handle() const { return handle_; }

  /// Drops what was recorded before.
  void begin() const;

  /// A barrier: later commands, and the host after the run, wait for all earlier shader and transfer writes.
  void wait_for_all() const;

  /// A cheaper barrier, between shaders only.
  void wait_for_shaders() const;

  /// Makes shaders wait for whatever was submitted to the queue before, by anyone.
  void wait_for_application() const;

  /// Spreads the workgroups over a 3-D grid within the device's limits, which may add some spare ones.
  void dispatch(VkPipeline pipeline, VkPipelineLayout layout, std::span<const VkDescriptorSet> sets,
                int64_t workgroups) const;

  void end() const;

  /// Submits those of `earlier` that are not null and then this buffer, and waits for them.
  void run(std::span<const VkCommandBuffer> earlier = {});

 private:
  void barrier(VkPipelineStageFlags before, VkAccessFlags written, VkPipelineStageFlags after,
               VkAccessFlags used) const;

  Device& device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer handle_ = nullptr;
  std::vector<VkCommandBuffer> batch_;
};

}  // namespace junco::vulkan
