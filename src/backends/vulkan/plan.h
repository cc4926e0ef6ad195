#pragma once

#include "backends/vulkan/tasks.h"

namespace junco::vulkan {

/// Kinds of memory. Each is one buffer, or several if it exceeds the device's largest buffer.
enum class MemoryPool { arena, constants, inputs, outputs };
constexpr size_t pool_count = 4;

/// The memory of a tensor, and of all that are views of it.
struct Storage {
  MemoryPool pool = MemoryPool::arena;
  TensorId tensor = 0;
  int64_t elements = 0;
  bool is_float16 = false;
  size_t buffer = 0;   ///< Of its pool.
  int64_t offset = 0;  ///< In that, in bytes.

  int64_t element_bytes() const { return is_float16 ? 2 : 4; }
  int64_t bytes() const { return round_up(elements * element_bytes(), 4); }
};

struct View {
  size_t storage = 0;
  Layout layout;
};

struct Dispatch {
  Kernel kernel;
  std::vector<View> operands;          ///< The output, and then the inputs.
  int level = 0;                       ///< Dispatches of one level need no barrier between them.
  std::optional<size_t> unpacks = {};  ///< The input that it unpacks, as part of that input's upload.

  /// Whether the shader accesses an operand in groups of four elements that start at multiples of four.
  bool takes_quads(size_t slot) const { return kernel.accesses[slot < kernel.accesses.size() ? slot : 0].row % 4 == 0; }
  bool takes_vectors(size_t slot) const { return takes_quads(slot) && operands[slot].layout.is_vectors(); }
};

struct Plan {
  /// The storage that the host writes, and that of the input as dense 32-bit floats. They differ if it is unpacked.
  struct Input {
    size_t port = 0;
    size_t floats = 0;
  };

  std::vector<Storage> storages;
  std::vector<Dispatch> dispatches;  ///< By level.
  std::vector<Input> inputs;
  std::vector<size_t> outputs;  ///< Their storages.
  std::array<std::vector<int64_t>, pool_count> buffer_bytes;

  /// The bytes of its storage that a view is bound to.
  Interval bound(const View& view, const DeviceTraits& traits) const;
};

/// Assigns memory and an order to fused tasks. Slices, transposes and broadcasts become views, and the inputs of a
/// concatenation are written in place; only what no layout can express is copied.
Plan make_plan(const TaskGraph& work, const DeviceTraits& traits, bool float16);

/// The last step of `make_plan`: assigns the dispatches their levels and the storages their offsets.
void schedule(Plan& plan, const DeviceTraits& traits);

}  // namespace junco::vulkan
