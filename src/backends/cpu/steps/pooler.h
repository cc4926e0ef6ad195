#pragma once

#include "backends/cpu/common.h"
#include "ops/reduce/reduce.h"

namespace junco::cpu {

/// Runs the pooling and reduction kernels on windows of any size.
class Pooler {
 public:
  Pooler(const Isa& isa, ReduceKind kind, ElementType input, ElementType output)
      : kind_(kind), input_(std::move(input)), output_(std::move(output)) {
    const VectorKernels& kernels = *isa.for_type(input_.dtype).vector;
    if (&kernels != isa.vector) {
      kernel_ = kernels.pool(kind, false);
      return;
    }
    if (!is_real(input_)) return;
    kernel_ = input_.dtype == DType::int16 ? kernels.pool_int16(kind) : kernels.pool(kind, input_.is_byte());
    float_rows_ = kernels.reduce_rows(kind);
    integer_rows_ = kernels.reduce_integer_rows(kind, input_.is_byte());
  }

  /// Whether there is a kernel, and a sum of `count` integers less their zero point cannot overflow 32 bits.
  bool accepts(int64_t count) const {
    const int64_t largest = input_.dtype == DType::int16 ? 32768 + std::abs(input_.quantization.zero_point()) : 511;
    return kernel_ != nullptr && count <= INT32_MAX / largest;
  }

  void operator()(const PoolArgs& args) const { kernel_(with_scales(args)); }

  /// Reduces each row to one element.
  void reduce_rows(Rows input, Rows output, Extent extent) const {
    const PoolArgs args = with_scales({.input = input.data,
                                       .window_step = input.pitch,
                                       .window = {1, extent.columns},
                                       .extent = {extent.rows, 1},
                                       .output = output});
    input_.is_float() ? float_rows_(input, output, extent, {args.scale}) : integer_rows_(args);
  }

 private:
  PoolArgs with_scales(PoolArgs args) const {
    const int64_t count = args.window.rows * args.window.columns;
    args.scale = reduction_scale(kind_, count, input_, output_);
    args.offset = static_cast<int32_t>(-count * quant_of(input_).zero_point);
    args.quant = inverse_quant_of(output_);
    return args;
  }

  ReduceKind kind_;
  ElementType input_;
  ElementType output_;
  PoolKernel kernel_ = nullptr;
  UnaryKernel float_rows_ = nullptr;
  PoolKernel integer_rows_ = nullptr;
};

}  // namespace junco::cpu
