#pragma once

// What convolutions and matrix products share: sums of products of an input and weights, plus a bias.

#include <span>

#include "graph/op.h"
#include "ops/elements.h"

namespace junco {

/// Checks the types of inputs 0 (activations), 1 (weights, with `channels` outputs along `axis`) and 2 (optional bias).
///
/// float32 activations take float32 or 8-bit weights and a float32 bias; 8-bit activations take 8-bit weights and an
/// int32 bias.
void check_weighted(const Operands& in, int axis, int64_t channels);

/// The factor that turns an int32 sum for `channel` into steps of the output.
inline float requantization_scale(const ElementType& input, const ElementType& weights, const ElementType& output,
                                  size_t channel) {
  return input.quantization.scale() * weights.quantization.scale(channel) / output.quantization.scale();
}

/// Calls `accumulate(input, weights, sums)` with floats or with exact integers, as the types ask, and with `sums`
/// zeroed. Then it adds the bias along the last axis and writes the output.
template <typename Accumulate>
void run_weighted(const Call& call, const Accumulate& accumulate) {
  const TensorRef& output = call.output();
  const TensorRef bias = call.input(2);
  const auto channels = static_cast<size_t>(output.shape().back());
  if (output.type().is_float()) {
    const std::span<double> sums = call.scratch.take<double>(output.elements());
    std::ranges::fill(sums, 0);
    accumulate(read_real(call.inputs[0], call.scratch).data(), read_real(call.inputs[1], call.scratch).data(),
               sums.data());
    for (size_t i = 0; bias && i < sums.size(); ++i) sums[i] += bias.data<float>()[i % channels];
    write_stored(sums, output);
    return;
  }
  const std::span<int64_t> sums = call.scratch.take<int64_t>(output.elements());
  std::ranges::fill(sums, 0);
  accumulate(read_centered(call.inputs[0], call.scratch).data(), read_centered(call.inputs[1], call.scratch).data(),
             sums.data());
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto sum = static_cast<int32_t>(sums[i] + (bias ? bias.data<int32_t>()[i % channels] : 0));
    const float scale = requantization_scale(call.inputs[0].type(), call.inputs[1].type(), output.type(), i % channels);
    sums[i] = round_to(static_cast<float>(sum) * scale, output.quantization().zero_point(), limits_of(output.dtype()));
  }
  write_stored(sums, output);
}

}  // namespace junco
