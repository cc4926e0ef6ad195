#pragma once

#include "backends/cpu/steps/row_op.h"

namespace junco::cpu {

/// The elementwise nodes that follow a step's main node, fused into it. A kernel that supports it does the first few in
/// registers (see gemm/epilogue.h); the rest run in place on each block of the output while it is in the cache.
class Epilogue {
 public:
  /// Fuses as many of the following nodes as it can, and adds their other operands to `step`'s inputs.
  Epilogue(Fusion& fusion, Step& step, bool in_registers);

  /// The part that runs in registers, for a kernel whose output starts at `row` and `column`.
  FloatEpilogue float_params(const StepContext& context, int64_t row, int64_t column = 0) const;
  const QuantParams& output_quant() const { return quant_; }

  /// As `LineStep::flip_output`.
  bool flip_output() {
    if (ops_.empty()) quant_.flip ^= 0x80;
    return ops_.empty();
  }

  /// Runs the rest on `block`. `output` starts at the tensor's first element.
  void apply(const StepContext& context, Rows output, Block block) const;

  /// As `Step::list_parameters`, without its own members.
  void list_parameters(CacheLines& lines) const;

  bool only_clamps_in_registers() const { return residual_ == no_value && params_.slopes == nullptr; }
  bool has_row_ops() const { return !ops_.empty(); }
  bool needs_whole_rows() const;
  int64_t cycles() const;

 private:
  bool fuse_in_registers(const Fusion& fusion, const Node& node);
  bool fuse_residual(const Fusion& fusion, ValueId other);
  bool fuse_as_row_op(const Fusion& fusion, const Node& node);

  int64_t elements_;
  int64_t columns_;
  ptrdiff_t size_;
  ValueId residual_ = no_value;
  FloatEpilogue params_;
  Buffer<std::byte> slopes_;
  QuantParams quant_;
  std::vector<std::unique_ptr<RowOp>> ops_;
};

}  // namespace junco::cpu
