#pragma once

#include <array>
#include <cstdint>

namespace junco::vulkan {

/// A device's limits and tuning parameters: all that planning needs to know about it.
struct DeviceTraits {
  int64_t threads = 0;  ///< In each workgroup, or at most in a GEMM's; a power of two.
  int64_t shared_bytes = 0;
  std::array<int64_t, 3> workgroups{};  ///< The most along each side of a dispatch.
  int64_t max_binding_bytes = 0;        ///< In bytes, as are the next two.
  int64_t max_buffer_bytes = 0;
  int64_t alignment = 0;  ///< Of a binding.

  int64_t cores = 0;               ///< Roughly how many workgroups it works on at once.
  int64_t max_accumulators = 0;    ///< The vec4 accumulators that a thread can keep in registers.
  bool has_shared_memory = false;  ///< Whether it is on chip. If not, staging tiles in it gains nothing.
  bool is_discrete = false;        ///< Whether a bus lies between its memory and the host's.
};

}  // namespace junco::vulkan
