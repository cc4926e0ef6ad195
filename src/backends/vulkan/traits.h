#pragma once

#include <array>
#include <cstdint>

namespace junco::vulkan {

/// What a device allows and what suits it: all that planning needs to know of one.
struct Traits {
  int64_t threads = 0;  ///< In each workgroup; a power of two.
  int64_t shared_bytes = 0;
  std::array<int64_t, 3> workgroups{};  ///< The most along each side of a dispatch.
  int64_t largest_binding = 0;          ///< In bytes, as are the next two.
  int64_t largest_buffer = 0;
  int64_t alignment = 0;  ///< Of a binding.

  int64_t cores = 0;               ///< Roughly how many workgroups it works on at once.
  int64_t most_sums = 0;           ///< Vectors of sums that a thread can keep in registers beside its operands.
  bool has_shared_memory = false;  ///< Of its own. Elsewhere that is ordinary memory, and staging in it gains nothing.
  bool is_discrete = false;        ///< Whether the host reaches its memory only through copies.
};

}  // namespace junco::vulkan
