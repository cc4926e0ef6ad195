#include "ops/normalization.h"

#include <cmath>
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/elements.h"
#include "ops/lowering.h"
#include "ops/reshape.h"
#include "ops/unary.h"

namespace junco {
namespace {

void log_softmax(std::span<const float> row, float* result) {
  const float largest = std::ranges::max(row);
  double sum = 0;
  for (const float x : row) sum += std::exp(x - largest);
  const auto logarithm = static_cast<float>(std::log(sum));
  std::ranges::transform(row, result, [&](float x) { return x - largest - logarithm; });
}

void to_unit_length(std::span<const float> row, float* result, float least_length) {
  double sum = 0;
  for (const double x : row) sum += x * x;
  const float length = std::max(static_cast<float>(std::sqrt(sum)), least_length);
  std::ranges::transform(row, result, [&](float x) { return x / length; });
}

}  // namespace

std::vector<Shape> RowFunction::infer(const Operands& in) const {
  require_type(is_real(in[0].type), in[0].type);
  require_type(is_real(in.result()), in.result());
  return {in[0].shape};
}

void RowFunction::run(const Call& call) const {
  const std::span<const float> values = read_real(call.inputs[0], call.scratch);
  const std::span<float> results = real_buffer(call.output(), call.scratch);
  const auto length = static_cast<size_t>(call.output().shape().back());
  const float least_length = 1e-6f * call.inputs[0].quantization().scale();
  for (size_t start = 0; start < values.size(); start += length) {
    const std::span<const float> row = values.subspan(start, length);
    kind == Kind::log_softmax ? log_softmax(row, &results[start]) : to_unit_length(row, &results[start], least_length);
  }
  write_real(results, call.output());
}

void LocalResponse::expand(const Operands& in, Editor& editor) const {
  require_type(in[0].type.is_float(), in[0].type);
  require(radius >= 0, "the radius must not be {}", radius);
  const Shape shape = in[0].shape;
  const auto filled = [&](const Shape& size, float value) {
    return computed_constant<float>(editor, size, [&](int64_t /*i*/) { return value; });
  };
  // The sums are a convolution of an image that has a line for each row, and one channel.
  ValueId x = editor.emit(Unary(UnaryKind::square), {in.id(0)});
  x = reshaped(editor, x, {1, shape.product(0, shape.rank() - 1), shape.back(), 1});
  const int64_t taps = 2 * std::min(radius, shape.back()) + 1;
  x = editor.emit(Conv({}, false, Padding::same), {x, filled({1, 1, taps, 1}, alpha), filled({1}, bias)});
  x = editor.emit(Unary(UnaryKind::log), {reshaped(editor, x, shape)});
  x = editor.emit(Unary(UnaryKind::exp), {editor.emit(Binary(BinaryKind::multiply), {x, filled({}, -beta)})});
  editor.emit_to(in.output_id(), Binary(BinaryKind::multiply), {x, in.id(0)});
}

}  // namespace junco
