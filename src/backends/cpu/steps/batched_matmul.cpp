// Matrix products whose right operand is not one constant matrix, and so is packed at run time.

#include <numeric>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/line_step.h"
#include "ops/indexing.h"
#include "ops/nn/matmul.h"
#include "ops/shape/transpose.h"

namespace junco::cpu {
namespace {

/// Where the matrices of an operand lie, counted in rows of the value `id`.
struct Matrices {
  /// Attention splits its heads with a transpose that keeps rows whole, so the matrices are read from its input.
  static Matrices of(const Fusion& fusion, size_t position, const Shape& batch) {
    Matrices matrices{fusion.node().inputs[position]};
    const Shape& shape = fusion[matrices.id].shape;
    const int last = shape.rank() - 1;
    std::vector<int> order(shape.rank());
    std::iota(order.begin(), order.end(), 0);
    const Node* producer = fusion.producer(matrices.id);
    if (const auto* transpose = producer != nullptr ? producer->as<Transpose>() : nullptr) {
      const std::vector<int>& moved = transpose->order;
      if (moved[last] == last || (position == 1 && moved[last - 1] == last)) {
        matrices.id = producer->inputs[0];
        order = moved;
      }
    }
    const auto rows_along = [&](int axis) { return fusion[matrices.id].shape.product(order[axis] + 1, last); };
    matrices.transposed = order[last] != last;
    matrices.row_step = rows_along(matrices.transposed ? last : last - 1);
    for (int axis = 0; axis < last - 1; ++axis) {
      matrices.strides[axis + batch.rank() - (last - 1)] = shape[axis] == 1 ? 0 : rows_along(axis);
    }
    return matrices;
  }

  Rows from_row(Rows rows, int64_t first) const { return {from(rows, first).data, rows.pitch * row_step}; }

  ValueId id;
  Strides strides{};  ///< Along each axis of the batch.
  int64_t row_step = 1;
  bool transposed = false;
};

class BatchedMatMulStep final : public LineStep {
 public:
  explicit BatchedMatMulStep(Fusion& fusion)
      : LineStep(fusion, "batched gemm"),
        left_(Matrices::of(fusion, 0, batch_axes(fusion.output().shape))),
        right_(Matrices::of(fusion, 1, batch_axes(fusion.output().shape))),
        bias_(fusion.node().input(2)),
        k_major_(fusion.node().as<MatMul>()->transpose_b == right_.transposed),
        depth_(fusion.input(0).shape.back()),
        columns_(fusion.output().shape.back()),
        gemm_(
            plan_gemm(fusion.isa(), GemmTypes::of(fusion), {row_count(fusion.output()), columns_, 1, depth_}, nullptr)),
        epilogue_(fusion, *this, true) {
    reads_in_order = left_.id == inputs[0];
    inputs[0] = left_.id;
    inputs.push_back(right_.id);
    if (bias_ != no_value) inputs.push_back(bias_);
    const Shape& left = fusion.input(0).shape;
    const Shape batch = batch_axes(fusion.output().shape);
    source = {batch_axes(left).elements(), left[left.rank() - 2], 1, source.pixel_size};
    target = {batch.elements(), source.height, 1, target.pixel_size};
    for_each_position<2>(batch, {left_.strides, right_.strides},
                         [&](const auto& matrices) { matrices_.push_back(matrices); });
    tileable = source.images == target.images;
    min_pixels = 16 * gemm_.kernel().row_block;
    cycles = target.pixels() * gemm_.cycles_per_row() + epilogue_.cycles();
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    const Interval lines = part.rows;
    const Scratch::Frame frame(scratch);
    const Rows right = right_.from_row(rows_of(context, right_.id), matrices_[image][1]);
    std::byte* packed = scratch.take<std::byte>(gemm_.packed_size()).data();
    gemm_.pack({right.data, right.pitch, k_major_, bias_ == no_value ? nullptr : context.views[bias_].data}, packed,
               scratch);
    Rows operands = from(left_.from_row(input, matrices_[image][0]), lines.begin);
    if (!gemm_.reads_in_place()) {
      const ptrdiff_t pitch = depth_ * gemm_.operand_size();
      const Rows staged{scratch.take<std::byte>(lines.size() * pitch + max_simd_bytes).data(), pitch};
      gemm_.stage(operands, staged, {lines.size(), depth_}, {}, scratch);
      operands = staged;
    }
    const int64_t first = target.pixel(image, lines.begin);
    // Small blocks stay in L1 for the epilogue, unless the right operand is too large to be reread so often.
    const auto [l1, l2] = cache_budget();
    const int64_t block =
        gemm_.packed_size() > l2 ? 2 * gemm_.kernel().row_block : round_up(l1 / 2 / target.pixel_size + 1, gemm_.mr());
    for_each_piece({first, first + lines.size()}, block, gemm_.mr(), [&](Interval rows) {
      gemm_.multiply(packed,
                     {.windows = {.first = from(operands, rows.begin - first).data, .step = operands.pitch},
                      .extent = {rows.size()},
                      .output = from(output, rows.begin),
                      .epilogue = epilogue_.float_params(context, rows.begin),
                      .quant = epilogue_.output_quant()},
                     {0, gemm_.panel_count()}, scratch);
      epilogue_.apply(context, output, {rows, {0, columns_}});
    });
  }

 private:
  Matrices left_;
  Matrices right_;
  ValueId bias_;
  bool k_major_;
  int64_t depth_;
  int64_t columns_;
  Gemm gemm_;
  Epilogue epilogue_;
  std::vector<std::array<int64_t, 2>> matrices_;  // For each output matrix, the first row of each operand.
};

}  // namespace

std::unique_ptr<Step> make_batched_matmul(Fusion& fusion) {
  if (fusion.node().as<MatMul>() == nullptr) return nullptr;
  const GemmTypes types = GemmTypes::of(fusion);
  const bool plain_bias =
      fusion.is_absent_or_constant(2) || (types.input.is_float() && row_count(fusion.input(2)) == 1);
  if (types.is_dynamic() || !plain_bias ||
      !types.is_supported(fusion.input(0).shape.back(), fusion.constant(2), fusion.output().shape.back())) {
    return nullptr;
  }
  return std::make_unique<BatchedMatMulStep>(fusion);
}

}  // namespace junco::cpu
