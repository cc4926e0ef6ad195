#include "ops/nn/matmul.h"

#include "graph/editor.h"
#include "ops/elements.h"
#include "ops/indexing.h"
#include "ops/lowering.h"
#include "ops/nn/decompress.h"
#include "ops/nn/weighted.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"

namespace junco {
namespace {

ValueId unshuffled(Editor& editor, ValueId id) {
  Value weights = editor[id];
  const Shape shape = weights.shape;
  require(weights.type.is_quantized() && weights.constant && shape[0] % 4 == 0 && shape[1] % 16 == 0,
          "shuffled weights must be 8-bit constants in whole blocks of 4 x 16, not {}{}", weights.dtype(), shape);
  weights.type = {DType::int8, {weights.type.quantization.scales, {0}}};
  weights.shape = {shape[0] / 4, shape[1] / 16, 4, 16};
  return reshaped(editor, editor.emit(Transpose({0, 2, 1, 3}), {editor.add_value(weights)}), shape);
}

/// ai-edge-quantizer treats a constant on the left as weights, so it may have several scales, and be the narrower
/// operand.
bool has_left_weights(const Operands& in) {
  if (in.result().dtype == DType::int32) return false;
  return in[0].type.quantization.per_axis() ||
         (in[0].type.is_byte() && (in[1].type.is_float() || in[1].dtype() == DType::int16));
}

/// Emits the product with float operands, and converts its result.
void emit_in_float(const Operands& in, Editor& editor, const auto& op) {
  const std::vector operands{as_float(editor, in.id(0)), as_float(editor, in.id(1)),
                             as_float(editor, in.optional_id(2))};
  emit_converted(editor, editor.emit(op, operands), in.output_id());
}

}  // namespace

Shape batch_axes(const Shape& matrices) { return Shape(std::span(matrices.begin(), matrices.rank() - 2)); }

std::vector<Shape> MatMul::infer(const Operands& in) const {
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  require(a.rank() >= 2 && b.rank() >= 2, "both inputs must have at least two axes, but have shapes {} and {}", a, b);
  const int column_axis = b.rank() - (transpose_b ? 2 : 1);
  const int64_t depth = b[b.rank() - (transpose_b ? 1 : 2)];
  require(a.back() == depth, "the inner sizes of {} and {} differ: {} and {}", a, b, a.back(), depth);
  check_weighted(in, column_axis, b[column_axis]);
  Shape shape = broadcast(batch_axes(a), batch_axes(b));
  shape.push_back(a[a.rank() - 2]);
  shape.push_back(b[column_axis]);
  return {shape};
}

void MatMul::run(const Call& call) const {
  const Shape& shape = call.output().shape();
  const Shape batch = batch_axes(shape);
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = call.inputs[0].shape().back();
  const std::array strides{broadcast_strides(batch_axes(call.inputs[0].shape()), batch),
                           broadcast_strides(batch_axes(call.inputs[1].shape()), batch)};
  run_weighted(call, [&]<typename Sum>(const auto* a, const auto* b, Sum* sums) {
    for_each_position(batch, strides, [&](const auto& matrix) {
      const auto* right = b + matrix[1] * depth * columns;
      for (int64_t i = 0; i < rows * columns; ++i, ++sums) {
        const auto* left = a + (matrix[0] * rows + i / columns) * depth;
        const int64_t column = i % columns;
        for (int64_t k = 0; k < depth; ++k) {
          *sums += static_cast<Sum>(left[k]) * right[transpose_b ? column * depth + k : k * columns + column];
        }
      }
    });
  });
}

int64_t MatMul::macs(const Operands& in, const Shape& output) const { return output.elements() * in[0].shape.back(); }

void BatchMatMul::expand(const Operands& in, Editor& editor) const {
  if (has_left_weights(in)) return emit_in_float(in, editor, *this);
  ValueId a = in.id(0);
  if (const int rank = in[0].shape.rank(); transpose_a && rank >= 2) a = editor.emit(swap_last_axes(rank), {a});
  // Quantising float activations on the fly only pays off against a single constant matrix.
  const bool is_constant = in[1].constant || editor.producer<Decompress>(in.id(1)) != nullptr;
  const bool is_one_constant = is_constant && in[1].shape.product(0, in[1].shape.rank() - 2) == 1;
  const ValueId b = in[0].type.is_float() && !is_one_constant ? as_float(editor, in.id(1)) : in.id(1);
  editor.emit_to(in.output_id(), MatMul(transpose_b), {a, b});
}

void FullyConnected::expand(const Operands& in, Editor& editor) const {
  if (has_left_weights(in)) return emit_in_float(in, editor, *this);
  require_rank(in[1], 2, "weight matrix");
  const Shape input = in[0].shape;
  const int64_t depth = in[1].shape[1];
  require(depth > 0 && input.elements() % depth == 0 && (!keep_dims || input.back() == depth),
          "an input of shape {} does not match weights of shape {}", input, in[1].shape);
  const ValueId bias = in.optional_id(2);
  const ValueId weights = shuffled ? unshuffled(editor, in.id(1)) : in.id(1);
  if (input.rank() == 1 && keep_dims) {
    const ValueId row = editor.emit(MatMul(true), {reshaped(editor, in.id(0), {1, depth}), weights, bias}, in.result());
    return editor.emit_to(in.output_id(), Reshape({in[1].shape[0]}), {row});
  }
  const ValueId rows = keep_dims ? in.id(0) : reshaped(editor, in.id(0), {input.elements() / depth, depth});
  editor.emit_to(in.output_id(), MatMul(true), {rows, weights, bias});
}

}  // namespace junco
