#pragma once

#include "base/resource_budget.h"
#include "graph/editor.h"
#include "ops/elements.h"
#include "ops/indexing.h"
#include "ops/lowering.h"
#include "ops/shape/gather.h"

namespace junco {

/// Gathers the rows of a table (input 1) at the indices in input 0, and dequantises them if the output's type differs.
struct EmbeddingLookup final : Composite {
  void expand(const Operands& in, Editor& editor) const override {
    require_rank(in[0], 1, "indices");
    const DType dtype = in[1].dtype();
    // Emitting a node moves the graph's values, and a vocabulary's scales are too many to copy for nothing.
    const auto quantization = [&]() -> const Quantization& { return in[1].type.quantization; };
    if (dtype == in.result().dtype) return editor.emit_to(in.output_id(), Gather(0, 0), {in.id(1), in.id(0)});
    if (!quantization().per_axis())
      return emit_converted(editor, editor.emit(Gather(0, 0), {in.id(1), in.id(0)}), in.output_id());

    require_support(quantization().axis == 0, "the table's scales must be along axis 0, but are along {}",
                    quantization().axis);
    Shape column{std::ssize(quantization().scales)};
    require(in[1].shape.rank() > 0 && in[1].shape[0] == column[0], "there are {} scales for a table of shape {}",
            column[0], in[1].shape);
    while (column.rank() < in[1].shape.rank()) column.push_back(1);
    const auto of_each_row = [&](const auto& numbers) {
      const ValueId all = computed_constant<float>(editor, column, [&](int64_t row) { return numbers[row]; });
      return TensorExpr{&editor, editor.emit(Gather(0, 0), {all, in.id(0)})};
    };
    const ValueId integers = editor.emit(Gather(0, 0), {in.id(1), in.id(0)}, ElementType{dtype, {{1}, {0}}});
    TensorExpr rows{&editor, as_float(editor, integers)};
    if (std::ranges::any_of(quantization().zero_points, std::identity()))
      rows = rows - of_each_row(quantization().zero_points);
    emit_converted(editor, (rows * of_each_row(quantization().scales)).id, in.output_id());
  }
};

/// Weighted sums of rows of a table (input 4). The row ids are a sparse tensor, given by its values (0), indices (1)
/// and dense shape (2), and input 3 has their weights. Each sum runs along that tensor's last axis.
struct SparseEmbeddingLookup final : Primitive {
  /// TensorFlow's combiners sum, mean and sqrtn: divide by nothing, by the weights' sum, or by their L2 norm.
  enum class Divisor { none, sum, length };

  explicit SparseEmbeddingLookup(Divisor divisor) : divisor(divisor) {}

  std::vector<Shape> infer(const Operands& in) const override {
    for (const size_t i : {0, 1}) require_dtype(DType::int32, in[i].type);
    require_float32(in[3].type, in[4].type, in.result());
    Shape shape(in.integers(2, "sparse tensor's shape"));
    const int64_t count = in[0].shape.elements();
    const Shape& table = in[4].shape;
    require(shape.rank() > 0 && table.rank() > 0 && in[1].shape == Shape{count, shape.rank()} &&
                in[3].shape == Shape{count},
            "{} ids, indices {} and weights {} do not describe a sparse tensor of shape {}", count, in[1].shape,
            in[3].shape, shape);
    shape.erase(shape.rank() - 1);
    for (int axis = 1; axis < table.rank(); ++axis) shape.push_back(table[axis]);
    return {shape};
  }

  void run(const Call& call) const override {
    const TensorRef& table = call.inputs[4];
    const Shape& shape = call.output().shape();
    const auto rank = static_cast<int>(call.inputs[1].shape()[1]);
    const int64_t length = shape.product(rank - 1, shape.rank());
    ResourceBudget::spend(static_cast<double>(call.inputs[0].elements() * length));
    auto* sums = call.output().data<float>();
    const std::span<std::optional<float>> totals = call.scratch.take<std::optional<float>>(shape.product(0, rank - 1));
    std::fill_n(sums, shape.elements(), 0);
    std::uninitialized_fill(totals.begin(), totals.end(), std::nullopt);
    for (int64_t i = 0; i < call.inputs[0].elements(); ++i) {
      int64_t sum = 0;
      for (int axis = 0; axis < rank - 1; ++axis) {
        sum = sum * shape[axis] + checked_index(call.inputs[1].data<int32_t>()[i * rank + axis], shape[axis]);
      }
      const float* row =
          table.data<float>() + checked_index(call.inputs[0].data<int32_t>()[i], table.shape()[0]) * length;
      const float weight = call.inputs[3].data<float>()[i];
      for (int64_t k = 0; k < length; ++k) sums[sum * length + k] += weight * row[k];
      totals[sum] = totals[sum].value_or(0) + (divisor == Divisor::length ? weight * weight : weight);
    }
    for (int64_t sum = 0; divisor != Divisor::none && sum < std::ssize(totals); ++sum) {
      const float total = totals[sum].value_or(1);
      for (int64_t k = 0; k < length; ++k)
        sums[sum * length + k] /= divisor == Divisor::length ? std::sqrt(total) : total;
    }
  }

  Divisor divisor;
};

}  // namespace junco
