#include "backends/cpu/steps/winograd_filter.h"

#include <cstring>

#include "base/fail.h"
#include "ops/nn/decompress.h"

namespace junco::cpu {
namespace {

struct WeightSums {
  int32_t sum = 0;
  int32_t magnitudes = 0;
};

/// Of the 8-bit weights of one output channel, less their zero point.
WeightSums sum_weights(const Value& filter, int64_t column) {
  const QuantParams quant = quant_of(filter.type);
  const int64_t count = 9 * filter.shape[3];
  WeightSums sums;
  for (const uint8_t stored : std::span(filter.data<uint8_t>() + column * count, count)) {
    const auto number = static_cast<uint8_t>(stored ^ quant.flip);
    sums.sum += number;
    sums.magnitudes += std::abs(number - static_cast<uint8_t>(quant.zero_point));
  }
  sums.sum -= static_cast<int32_t>(count * quant.zero_point);
  return sums;
}

}  // namespace

Value unpacked_filter(const Fusion& layer) {
  Value filter = layer.input(1);
  if (filter.constant) return filter;
  const Node& source = *layer.producer(layer.node().inputs[1]);
  const Buffer<std::byte> bytes(filter.byte_size());
  const std::array stored{constant_ref(layer[source.inputs[0]])};
  source.as<Decompress>()->expand(stored, {0, filter.shape.elements()}, bytes.data());
  filter.constant = bytes.bytes();
  return filter;
}

int64_t largest_exact_tile(const Value& filter) {
  if (9 * filter.shape[3] * UINT8_MAX > INT32_MAX) return 1;
  int64_t largest = 0;
  for (int64_t column = 0; column < filter.shape[0]; ++column) {
    // Activations are unsigned, so a sum is largest when they are nonzero only at the weights of one sign.
    const auto [sum, magnitudes] = sum_weights(filter, column);
    largest = std::max(largest, (int64_t{magnitudes} + std::abs(sum)) / 2 * UINT8_MAX);
  }
  // The kernels get 576 or 4 times each sum, which costs six or two of its 31 bits.
  return largest < (1 << 25) ? 4 : largest < (1 << 29) ? 2 : 1;
}

bool WinogradFilter::is_transformed_in_advance(const Fusion& layer, int64_t tiles) {
  constexpr int64_t max_filter_weights = 1 << 18;
  if (layer.input(1).shape.elements() > max_filter_weights) return false;
  // It must also be read from the cache: either many times in one run, or in a model so small that all of it stays.
  constexpr int64_t many_tiles = 48;
  constexpr int64_t max_model_weights = 1 << 20;
  if (tiles >= many_tiles) return true;
  return layer.constant(1) != nullptr && layer.model_weights() <= max_model_weights;
}

WinogradFilter::WinogradFilter(const Fusion& fusion, const Value& filter, const Gemm& direct,
                               const WinogradKernels& kernels, int64_t tile, int64_t tiles)
    : kernels_(kernels),
      side_(tile + 2),
      is_transformed_(is_transformed_in_advance(fusion, tiles)),
      lanes_(direct.isa().vector->lanes),
      quant_(quant_of(filter.type)),
      weight_size_(element_size(filter)),
      outputs_(filter.shape[0]),
      depth_(round_up(filter.shape[3], weight_size_ == 1 ? 2 : 1)),
      panels_(divide_up(outputs_, kernels.max_vectors * lanes_)),
      arrays_size_(direct.arrays_size()) {
  // Slices of near-equal size, in whole vectors of operands. A row of positions of each about fills the L1 cache.
  const int64_t grain = lanes_ * direct.types().sum_size() / operand_size();
  const int64_t most = is_transformed_ ? depth_ : cache_budget().l1 / (5 * widest_panel() * operand_size());
  slice_size_ = round_up(divide_up(depth_, divide_up(depth_, std::max(most, grain))), grain);
  const std::string layout =
      text("winograd {} {} {} {} {} {}", packed_kernel_size(), lanes_, kernels.kr, panels_, slice_size_, arrays_size_);
  const int64_t size = arrays_size_ + round_up(outputs_, lanes_) * depth_ * packed_kernel_size();
  packed_ = fusion.packed_weights(layout, size, [&](std::byte* packed) {
    direct.pack_bias({.bias = fusion.constant(2)}, packed);
    fusion.pool().run(panels_,
                      [&](int64_t panel, Scratch& scratch) { pack_panel(filter, direct, panel, packed, scratch); });
  });
}

void WinogradFilter::multiply(int64_t panel, int64_t slice, WinogradProductArgs args, Scratch& scratch) const {
  const int64_t count = weights_per_tap(panel, slice);
  auto* packed = const_cast<std::byte*>(packed_.get() + offset(panel, slice));
  args.channels = channels(slice).size();
  args.vectors = vectors(panel);
  args.accumulates = slice > 0;
  if (is_transformed_) {
    args.positions = side_ * side_;
    args.weights = {packed, count * operand_size()};
    return kernels_.multiply(args);
  }
  const Scratch::Frame frame(scratch);
  WinogradFilterArgs transform = transform_args(packed, count, scratch);
  const ptrdiff_t pitch = odd_lines(count * operand_size());
  args.weights = transform.transformed = {scratch.take<std::byte>(side_ * pitch).data(), pitch};
  args.positions = side_;
  // The next slice is asked for a little at each position, so that the arithmetic never waits for it.
  const int64_t size = count * packed_kernel_size();
  args.upcoming = {packed + size, size / (side_ * side_)};
  for (; transform.row < side_; ++transform.row) {
    kernels_.filter(transform);
    kernels_.multiply(args);
    for (Rows* rows : {&args.inputs, &args.products, &args.upcoming}) *rows = from(*rows, side_);
  }
}

WinogradFilterArgs WinogradFilter::transform_args(const std::byte* taps, int64_t count, Scratch& scratch) const {
  if (weight_size_ > 1) return {.taps = taps, .count = count};
  const ptrdiff_t pitch = odd_lines(count * operand_size());
  return {.taps = taps, .count = count, .quant = quant_, .widened = {scratch.take<std::byte>(9 * pitch).data(), pitch}};
}

void WinogradFilter::pack_panel(const Value& filter, const Gemm& direct, int64_t panel, std::byte* packed,
                                Scratch& scratch) const {
  const VectorKernels& kernels = *direct.isa().vector;
  const Interval outputs = columns(panel);
  Rows taps = from(constant_rows(filter.constant.get(), row_size(filter)), 9 * outputs.begin);
  if (depth_ != filter.shape[3]) {
    const std::span<std::byte> padded = scratch.take<std::byte>(9 * outputs.size() * depth_);
    std::memset(padded.data(), filter.type.quantization.zero_point(), padded.size());
    kernels.copy(taps, {padded.data(), depth_}, {9 * outputs.size(), taps.pitch});
    taps = {padded.data(), depth_};
  }
  const ptrdiff_t group = kernels_.kr * weight_size_;
  for (int64_t slice = 0; slice < slices(); ++slice) {
    const int64_t count = weights_per_tap(panel, slice);
    const int64_t steps = channels(slice).size() / kernels_.kr;
    Rows target{packed + offset(panel, slice), vectors(panel) * lanes_ * group};
    if (is_transformed_) {
      target.data = scratch.take<std::byte>(9 * count * weight_size_).data();
      std::memset(target.data, 0, 9 * count * weight_size_);
    }
    for (int64_t tap = 0; tap < 9; ++tap) {
      kernels.transpose(group)({from(taps, tap, channels(slice).begin * weight_size_).data, 9 * taps.pitch},
                               from(target, tap * steps), {outputs.size(), steps});
    }
    if (!is_transformed_) continue;
    const Rows positions{packed + offset(panel, slice), count * operand_size()};
    for (WinogradFilterArgs args = transform_args(target.data, count, scratch); args.row < side_; ++args.row) {
      args.transformed = from(positions, args.row * side_);
      kernels_.filter(args);
    }
  }
  if (!filter.type.is_byte()) return;
  for (int64_t column = outputs.begin; column < outputs.end; ++column) {
    direct.pack_column(column, column, sum_weights(filter, column).sum, packed);
  }
}

}  // namespace junco::cpu
