// Matrix products whose right operand changes from run to run or from matrix to matrix, and so is packed on the fly.

#include "backends/cpu/steps/gemm.h"
#include "backends/cpu/steps/line_step.h"
#include "backends/cpu/steps/makers.h"
#include "ops/indexing.h"
#include "ops/matmul.h"

namespace junco::cpu {
namespace {

class BatchedMatMulStep final : public LineStep {
 public:
  explicit BatchedMatMulStep(Claim& claim)
      : LineStep(claim, "batched gemm"),
        right_(claim.node().inputs[1]),
        bias_(claim.node().input(2)),
        by_depth_(!claim.node().as<MatMul>()->transpose_b),
        depth_(claim.input(0).shape.back()),
        columns_(claim.output().shape.back()),
        gemm_(claim.isa(), ProductTypes::of(claim), columns_, 1, depth_),
        tail_(claim, *this, true) {
    inputs.push_back(right_);
    if (bias_ != no_value) inputs.push_back(bias_);
    const Shape& left = claim.input(0).shape;
    const Shape batch = batch_axes(claim.output().shape);
    source = {batch_axes(left).elements(), left[left.rank() - 2], 1, source.pixel_size};
    target = {batch.elements(), source.height, 1, target.pixel_size};
    walk<2>(batch,
            {broadcast_strides(batch_axes(left), batch), broadcast_strides(batch_axes(claim.input(1).shape), batch)},
            [&](const auto& matrices) { matrices_.push_back(matrices); });
    joins_bands = source.images == target.images;
    least_pixels = 384;
    cycles = target.pixels() * gemm_.cycles_per_row() + tail_.cycles();
  }

  void compute(const Context& context, Rows input, Rows output, int64_t image, Range lines,
               Scratch& scratch) const override {
    const Scratch::Frame frame(scratch);
    const Rows right = from(rows_of(context, right_), matrices_[image][1] * (by_depth_ ? depth_ : columns_));
    std::byte* packed = scratch.take<std::byte>(gemm_.packed_size()).data();
    gemm_.pack({right.data, right.pitch, by_depth_, bias_ == no_value ? nullptr : context.views[bias_].data}, packed,
               scratch);
    Rows operands = from(input, source.pixel(matrices_[image][0], lines.begin));
    if (!gemm_.types().weights.is_float()) {
      const ptrdiff_t pitch = depth_ * gemm_.operand_size();
      const Rows staged{scratch.take<std::byte>(lines.size() * pitch + vector_room).data(), pitch};
      gemm_.stage(operands, staged, {lines.size(), depth_}, {}, scratch);
      operands = staged;
    }
    const int64_t first = target.pixel(image, lines.begin);
    // The tail finds a block in the level 1 cache, unless the right operand is so large that it must not be read so
    // often.
    const int64_t block =
        gemm_.packed_size() > level2_bytes ? 48 : round_up(level1_bytes / 2 / target.pixel_size + 1, gemm_.tile_rows());
    for_each_piece({first, first + lines.size()}, block, gemm_.tile_rows(), [&](Range rows) {
      gemm_.multiply(packed,
                     {.windows = {.first = from(operands, rows.begin - first).data, .step = operands.pitch},
                      .extent = {rows.size()},
                      .output = from(output, rows.begin),
                      .finish = tail_.float_finish(context, rows.begin),
                      .code = tail_.byte_code()},
                     {0, gemm_.panel_count()}, scratch);
      tail_.apply(context, output, {rows, {0, columns_}});
    });
  }

 private:
  ValueId right_;
  ValueId bias_;
  bool by_depth_;
  int64_t depth_;
  int64_t columns_;
  Gemm gemm_;
  Tail tail_;
  std::vector<std::array<int64_t, 2>> matrices_;  // Of the two operands, for each of the output.
};

}  // namespace

std::unique_ptr<Step> make_batched_matmul(Claim& claim) {
  if (claim.node().as<MatMul>() == nullptr) return nullptr;
  const ProductTypes types = ProductTypes::of(claim);
  const bool plain_bias = claim.is_absent_or_constant(2) || (types.input.is_float() && row_count(claim.input(2)) == 1);
  if (types.is_dynamic() || !plain_bias ||
      !types.suits_kernels(claim.input(0).shape.back(), claim.constant(2), claim.output().shape.back())) {
    return nullptr;
  }
  return std::make_unique<BatchedMatMulStep>(claim);
}

}  // namespace junco::cpu
