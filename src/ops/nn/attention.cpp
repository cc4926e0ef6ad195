#include "ops/nn/attention.h"

#include "ops/elements.h"

namespace junco {

MaskSpan span_of_mask(const float* row, int32_t length) {
  // The weakest mask in common use is -10,000, which bfloat16 rounds to -9,984.
  constexpr float highest_masked = -9000;
  MaskSpan span{0, length, 0, -INFINITY};
  const auto trim = [&](float number) {
    if (!(number <= highest_masked)) return false;
    span.highest_outside = std::max(span.highest_outside, number);
    return true;
  };
  while (span.begin < length && trim(row[span.begin])) ++span.begin;
  if (span.begin == length) return {0, length, 0, -INFINITY};
  while (trim(row[span.end - 1])) --span.end;
  span.zeros_end = span.begin;
  while (span.zeros_end < span.end && row[span.zeros_end] == 0) ++span.zeros_end;
  return span;
}

int64_t Attention::macs(const Operands& /*in*/, const Shape& /*output*/) const {
  return queries.item_count() * keys.rows.size * (keys.columns.size + values.columns.size);
}

std::vector<Shape> MaskSpans::infer(const Operands& in) const {
  require_float32(in[0].type);
  require_dtype(DType::int32, in.result());
  require(length > 0 && in[0].shape.elements() % length == 0, "a mask of shape {} has no rows of length {}",
          in[0].shape, length);
  return {Shape{in[0].shape.elements() / length, sizeof(MaskSpan) / sizeof(int32_t)}};
}

void MaskSpans::run(const Call& call) const {
  for (int64_t row = 0; row < call.output().shape()[0]; ++row) {
    call.output().data<MaskSpan>()[row] =
        span_of_mask(call.inputs[0].data<float>() + row * length, static_cast<int32_t>(length));
  }
}

}  // namespace junco
