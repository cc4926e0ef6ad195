#pragma once

#include "backends/accelerator.h"
#include "backends/vulkan/memory.h"
#include "backends/vulkan/pipelines.h"
#include "backends/vulkan/plan.h"
#include "junco/gpu.h"

namespace junco::vulkan {

/// What one engine's programs on a device have in common.
struct Session {
  Session(std::shared_ptr<Device> device, const GpuOptions& options)
      : device(std::move(device)), float16(options.float16), pipelines(*this->device, options.cache) {}

  std::shared_ptr<Device> device;
  bool float16;
  Pipelines pipelines;
};

/// A partition on the device: its weights, its arena, and one command buffer that each run replays.
class Program final : public Offloaded {
 public:
  Program(std::shared_ptr<Session> session, const Graph& part);

  void run(const Call& call) const override;

  /// Where an input lies on the device, as dense float32: the real numbers, if it is quantised.
  VkDescriptorBufferInfo input(size_t position) const;

  /// From now on each run starts with `writer`, whose shaders or copies fill that input in place of an upload. The
  /// barrier after them is the program's. Null brings the upload back.
  void feed(size_t position, VkCommandBuffer writer);

  size_t dispatch_count() const { return launches_.size(); }
  int barrier_count() const { return launches_.back().level; }

 private:
  struct Launch {
    Pipeline pipeline;
    VkDescriptorSet set = nullptr;
    int64_t workgroups = 0;
    int level = 0;
  };

  const DeviceBuffer& buffer_of(const Storage& storage) const {
    return pools_[static_cast<size_t>(storage.pool)][storage.buffer];
  }
  std::byte* host(const Storage& storage) const { return buffer_of(storage).host() + storage.offset; }
  VkDescriptorBufferInfo binding(const Storage& storage, const Range& bytes) const;

  void write_constants(const Work& work, const Plan& plan) const;
  void prepare(const Plan& plan);
  void upload();
  void record() const;

  std::shared_ptr<Session> session_;
  Device& device_;
  std::array<std::vector<DeviceBuffer>, pool_count> pools_;
  Owned<VkDescriptorPool> descriptors_;
  std::vector<Launch> launches_;
  std::vector<Storage> inputs_;
  std::vector<Storage> outputs_;
  std::vector<IndexCheck> checks_;
  std::vector<VkCommandBuffer> writers_;  // By input.
  mutable Commands commands_;
};

}  // namespace junco::vulkan
