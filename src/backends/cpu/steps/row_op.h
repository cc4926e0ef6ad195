#pragma once

#include <optional>

#include "backends/cpu/common.h"

namespace junco::cpu {

/// Some rows and columns of a tensor.
struct Block {
  Interval rows;
  Interval columns;

  Extent extent() const { return {rows.size(), columns.size()}; }
};

/// An op whose output at a row depends only on its inputs at that row, so that it can run on a block that the op before
/// it has just left in the cache.
class RowOp {
 public:
  virtual ~RowOp() = default;

  /// `input` and `output` start at the block, and may be the same.
  virtual void apply(const StepContext& context, Rows input, Rows output, Block block) const = 0;

  /// As `Step::list_parameters`.
  virtual void list_parameters(CacheLines& lines) const { lines.add_object(*this); }

  /// Fuses a clamp of its 8-bit output, and returns whether it could.
  virtual bool fuse_clamp(uint8_t /*min*/, uint8_t /*max*/) { return false; }

  std::vector<ValueId> operands;  ///< The other inputs, which it reads through the context.
  bool needs_whole_rows = false;
  int64_t cycles_per_vector = 2;
};

/// Returns the op for `node`, or null if there is none. `chained` is the input that `apply` will be given. An op that
/// broadcasts also accepts `no_value`, and then reads all its inputs through the context.
std::unique_ptr<RowOp> make_row_op(const Graph& graph, const Isa& isa, const Node& node, ValueId chained);

/// The same for a `Binary` or a `Select`.
std::unique_ptr<RowOp> make_broadcast_op(const Graph& graph, const Isa& isa, const Node& node, ValueId chained);

/// What to pass as `chained` for a node that follows no other op.
ValueId streamed_input(const Node& node);

/// The bounds, as `QuantParams` holds them, if all that `node` does is clamp 8-bit elements.
std::optional<std::pair<uint8_t, uint8_t>> byte_clamp_range(const Fusion& fusion, const Node& node);

}  // namespace junco::cpu
