#pragma once

#include <optional>

#include "backends/vulkan/memory.h"
#include "backends/vulkan/session.h"
#include "graph/graph.h"
#include "junco/pixels.h"

namespace junco::vulkan {

/// Records the commands that make one of a program's inputs from a frame.
class Converter {
 public:
  /// `target` holds the real numbers of a tensor of that type, as dense float32.
  Converter(Session& session, const VkDescriptorBufferInfo& target, ElementType type);

  /// Commands that may run until the next call of either method. Null if the device cannot bind so large a frame.
  VkCommandBuffer record(const Image& image, const Transform& transform, const ImageInput& input);

  /// Lets go of a Vulkan image, which its owner may then destroy.
  void release() { view_ = nullptr; }

 private:
  void reserve(int64_t bytes);
  void bind(const Image& image);

  Session& session_;
  Device& device_;
  VkDescriptorBufferInfo target_;
  ElementType type_;
  Owned<VkDescriptorPool> descriptors_;
  std::array<VkDescriptorSet, 2> sets_{};
  Pipeline from_bytes_;
  Pipeline from_image_;
  std::optional<DeviceBuffer> buffer_;
  Owned<VkImageView> view_;
  Commands commands_;
};

}  // namespace junco::vulkan
