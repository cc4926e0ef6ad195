#pragma once

#include <filesystem>
#include <optional>

#include "junco/vulkan.h"

namespace junco {

/// How an engine uses a GPU. Other devices ignore it.
struct GpuOptions {
  /// A pipeline cache file, which keeps compiled shaders between processes. One that is missing, damaged or from
  /// another driver is replaced. A file that is not a cache is left alone, and nothing is then cached.
  std::filesystem::path cache = {};

  /// The application's own device, to run on in place of one that Junco opens.
  std::optional<VulkanDevice> lent = {};

  friend bool operator==(const GpuOptions&, const GpuOptions&) = default;
};

}  // namespace junco
