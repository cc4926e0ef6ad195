#pragma once

#include "backends/accelerator.h"
#include "backends/vulkan/loaded_plan.h"
#include "backends/vulkan/preprocessor.h"

namespace junco::vulkan {

/// A partition on the device. Each run writes its inputs, replays one command buffer, and reads its outputs.
class Program final : public Offloaded {
 public:
  Program(std::shared_ptr<GpuContext> context, const Graph& part);

  void run(const Call& call) const override;

  bool take_pixels(size_t position, const Image& image, const Transform& transform,
                   const ImageInput& input) const override;
  void drop_pixels(size_t position) const override;

 private:
  struct Input {
    Storage port;
    Storage floats;
    ElementType type;
    std::optional<CommandBuffer> upload = {};  // Only if the input must be copied or unpacked.
    std::unique_ptr<Preprocessor> preprocessor = {};
    VkCommandBuffer conversion = nullptr;  // Replaces the upload while the GPU preprocesses this input.
  };

  void record_copy(const CommandBuffer& commands, const Storage& port) const;
  void record_upload(const Plan& plan, size_t position);
  void record(const Plan& plan) const;

  std::shared_ptr<GpuContext> context_;
  Device& device_;
  std::unique_ptr<LoadedPlan> loaded_;
  mutable std::vector<Input> inputs_;
  std::vector<Storage> outputs_;
  std::vector<IndexCheck> checks_;
  mutable std::vector<VkCommandBuffer> writers_;  // For each input, the commands that fill it in this run.
  mutable CommandBuffer commands_;
};

}  // namespace junco::vulkan
