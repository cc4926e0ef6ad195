#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <tuple>

#include "backends/vulkan/device.h"
#include "junco/gpu.h"
#include "junco/precision.h"

namespace junco::vulkan {

using Pipeline = std::shared_ptr<VkPipeline_T>;

/// A shader's name, without .comp, and its specialisation constants.
struct Specialization {
  std::string_view shader;
  std::vector<uint32_t> constants;

  friend bool operator<(const Specialization& a, const Specialization& b) {
    return std::tie(a.shader, a.constants) < std::tie(b.shader, b.constants);
  }
};

/// Compiles and caches one engine's compute pipelines. All have the bindings that shaders/operands.glsl declares, and a
/// second descriptor set for an image.
class Pipelines {
 public:
  /// Loads the pipeline cache in `file`, if it is intact and from this driver.
  Pipelines(const Device& device, std::filesystem::path file);

  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }
  VkDescriptorSetLayout image_set_layout() const { return image_set_layout_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

  /// A pipeline for each request, compiled on all cores. Equal requests share one while it is in use.
  std::vector<Pipeline> get(std::span<const Specialization> wanted);

  /// Writes the cache file if it has grown. A failure only costs time later, so it is not an error.
  void save();

 private:
  VkShaderModule module_of(std::string_view name);
  Pipeline compile(VkShaderModule module, const Specialization& wanted) const;
  std::string header_of(std::string_view contents) const;

  const Device& device_;
  std::filesystem::path file_;
  size_t saved_bytes_ = 0;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkDescriptorSetLayout> image_set_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::map<std::string_view, Owned<VkShaderModule>> modules_;
  std::map<Specialization, std::weak_ptr<VkPipeline_T>> pipelines_;
};

/// What all of one engine's programs on a GPU share.
struct GpuContext {
  GpuContext(std::shared_ptr<Device> device, const GpuOptions& options, Precision precision = Precision::full)
      : device(std::move(device)),
        float16(precision == Precision::half),
        is_lent(options.lent.has_value()),
        pipelines(*this->device, options.cache) {}

  std::shared_ptr<Device> device;
  bool float16;
  bool is_lent;
  Pipelines pipelines;
};

}  // namespace junco::vulkan
