#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "backends/vulkan/device.h"

namespace junco::vulkan {

using Pipeline = std::shared_ptr<VkPipeline_T>;

/// Specialises the embedded shaders for one engine. All have the bindings that shaders/operands.glsl declares, and a
/// second set for an image.
class Pipelines {
 public:
  /// Starts from what `file` holds, if that is whole and from this driver.
  Pipelines(const Device& device, std::filesystem::path file);

  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }
  VkDescriptorSetLayout image_set_layout() const { return image_set_layout_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

  /// The shader `name`.comp with these constants, by id. Equal requests share one for as long as it is held.
  Pipeline get(std::string_view name, const std::vector<uint32_t>& constants);

  /// Writes the file if the driver has more for it. A file that cannot be written only costs time, and is no error.
  void save();

 private:
  VkShaderModule module_of(std::string_view name);
  std::string seal_of(std::string_view contents) const;

  const Device& device_;
  std::filesystem::path file_;
  size_t saved_bytes_ = 0;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkDescriptorSetLayout> image_set_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::map<std::string_view, Owned<VkShaderModule>> modules_;
  std::map<std::pair<VkShaderModule, std::vector<uint32_t>>, std::weak_ptr<VkPipeline_T>> pipelines_;
};

}  // namespace junco::vulkan
