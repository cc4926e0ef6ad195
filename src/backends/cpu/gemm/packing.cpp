// Weight packing: the per-column arrays, and the packers that the table of microkernels names.

#include <array>
#include <cstring>

#include "backends/cpu/gemm/gemm.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {
namespace {

/// The size of KR packed weights.
ptrdiff_t group_bytes(const Gemm& gemm) { return gemm.kernel().kr * gemm.kernel().weight.bits / 8; }

int64_t dense_panel_bytes(const Gemm& gemm, int64_t nr) {
  return nr * gemm.segments() * gemm.depth() * group_bytes(gemm);
}

/// int16 weights must be [N][K], with K already padded to a multiple of KR.
void pack_copy(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed,
               Scratch& /*scratch*/) {
  const int64_t steps = gemm.segments() * gemm.depth();
  const int64_t count = panel.columns.size();
  const Rows source = weights.rows();
  const Rows target{packed + panel.offset, panel.tile.nr * group_bytes(gemm)};
  if (count < panel.tile.nr) std::memset(target.data, 0, steps * target.pitch);
  if (weights.k_major) {
    gemm.isa().vector->copy(from(source, 0, panel.columns.begin * group_bytes(gemm)), target,
                            {steps, count * group_bytes(gemm)});
  } else {
    gemm.isa().vector->transpose(group_bytes(gemm))(from(source, panel.columns.begin), target, {count, steps});
  }
}

void pack_float_pairs(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed,
                      Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const int64_t run = gemm.run();
  const int64_t length = gemm.segments() * 2 * gemm.depth();
  float* const padded = scratch.take<float>(panel.columns.size() * length).data();
  float* next = padded;
  for (int64_t column = panel.columns.begin; column < panel.columns.end; ++column) {
    const auto* stored = reinterpret_cast<const float*>(weights.data + column * weights.pitch);
    for (int64_t segment = 0; segment < gemm.segments(); ++segment, next += 2 * gemm.depth()) {
      std::copy_n(stored + segment * run, run, next);
      if (run % 2 != 0) next[run] = next[run - 1] /= 2;
    }
  }
  pack_copy(gemm, {reinterpret_cast<std::byte*>(padded), length * 4},
            {{0, panel.columns.size()}, panel.tile, panel.offset}, packed, scratch);
}

/// Writes `count` 8-bit weights as `(stored ^ flip) - shift`, and returns the sum of what it wrote.
template <typename Weight>
int32_t convert_run(const uint8_t* __restrict stored, Weight* __restrict weights, int64_t count, uint8_t flip,
                    int16_t shift) {
  uint32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto number = static_cast<uint8_t>(stored[i] ^ flip);
    weights[i] = static_cast<Weight>(number - shift);
    sum += number;
  }
  return static_cast<int32_t>(sum - count * shift);
}

int32_t sum_magnitudes(const std::byte* stored, int64_t count, const QuantParams& quant) {
  int32_t sum = 0;
  for (const std::byte weight : std::span(stored, count))
    sum += std::abs(static_cast<uint8_t>(static_cast<uint8_t>(weight) ^ quant.flip) -
                    static_cast<uint8_t>(quant.zero_point));
  return sum;
}

/// What remains of the weights' zero point after packing is `gemm.weight_zero_point()`.
void pack_q8(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const int64_t nr = panel.tile.nr;
  const int64_t count = panel.columns.size();
  const int64_t run = gemm.run();
  const int64_t k = gemm.segments() * run;
  Rows source = from(weights.rows(), weights.k_major ? 0 : panel.columns.begin);
  if (weights.k_major) {
    const Rows transposed{scratch.take<std::byte>(count * k).data(), k};
    gemm.isa().vector->transpose(1)(from(source, 0, panel.columns.begin), transposed, {k, count});
    source = transposed;
  }

  // Convert each column, with its runs padded to a multiple of KR; then transpose groups of KR into the panel.
  const ptrdiff_t group = group_bytes(gemm);
  const int64_t steps = gemm.segments() * gemm.depth();
  const Rows converted{scratch.take<std::byte>(nr * steps * group).data(), steps * group};
  if (count < nr || run % gemm.kernel().kr != 0) std::memset(converted.data, 0, nr * converted.pitch);
  const QuantParams quant = quant_of(gemm.types().weights);
  const auto shift = static_cast<int16_t>(quant.zero_point - gemm.weight_zero_point());
  const bool uses_small_sums = gemm.kernel().kind == GemmKind::q8 && gemm.flip() != 0 && k < 4096;
  for (int64_t index = 0; index < count; ++index) {
    int64_t sum = -k * gemm.weight_zero_point();
    for (int64_t segment = 0; segment < gemm.segments(); ++segment) {
      const auto* stored = reinterpret_cast<const uint8_t*>(from(source, index, segment * run).data);
      std::byte* target = from(converted, index, segment * gemm.depth() * group).data;
      sum += gemm.kernel().weight.bits == 8
                 ? convert_run(stored, reinterpret_cast<int8_t*>(target), run, quant.flip, shift)
                 : convert_run(stored, reinterpret_cast<int16_t*>(target), run, quant.flip, shift);
    }
    const int64_t column = panel.columns.begin + index;
    gemm.pack_column(column, weights.first_channel + column, sum, packed,
                     uses_small_sums ? sum_magnitudes(from(source, index).data, k, quant) : INT32_MAX);
  }
  gemm.isa().vector->transpose(group)(converted, {packed + panel.offset, nr * group}, {nr, steps});
}

void pack_byte_pairs(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed,
                     Scratch& scratch) {
  pack_q8(gemm, weights, panel, packed, scratch);
  using Vector = std::array<uint16_t, 8>;
  const size_t count = dense_panel_bytes(gemm, panel.tile.nr) / sizeof(Vector);
  for (Vector& pairs : std::span(reinterpret_cast<Vector*>(packed + panel.offset), count))
    pairs = {pairs[0], pairs[2], pairs[4], pairs[6], pairs[1], pairs[3], pairs[5], pairs[7]};
}

}  // namespace

const Packer byte_pair_packer{dense_panel_bytes, pack_byte_pairs};
const Packer copy_packer{dense_panel_bytes, pack_copy};
const Packer float_pair_packer{dense_panel_bytes, pack_float_pairs};
const Packer q8_packer{dense_panel_bytes, pack_q8};

bool overflows_byte_pairs(const GemmTypes& types, const GemmShape& shape, const WeightMatrix& weights) {
  const auto lowest = static_cast<std::byte>(flip_of(types.weights.dtype));
  const int64_t k = shape.segments * shape.run;
  const int64_t length = weights.k_major ? shape.columns : k;
  const int64_t lines = weights.k_major ? k : shape.columns;
  // This looks at all weights that lie two apart along K, though only half of those share a sum.
  const ptrdiff_t distance = weights.k_major ? 2 * weights.pitch : 2;
  for (int64_t line = 0; line < lines - (weights.k_major ? 2 : 0); ++line) {
    const std::byte* start = weights.data + line * weights.pitch;
    uint8_t found = 0;
    for (int64_t at = 0; at < length - (weights.k_major ? 0 : 2); ++at)
      found |= static_cast<uint8_t>(((start[at] ^ lowest) | (start[at + distance] ^ lowest)) == std::byte{});
    if (found != 0) return true;
  }
  return false;
}

void Gemm::pack_bias(const WeightMatrix& weights, std::byte* packed) const {
  std::memset(packed, 0, arrays_size());
  if (weights.bias != nullptr)
    std::memcpy(packed, weights.bias + weights.first_channel * types_.sum_size(), columns_ * types_.sum_size());
}

void Gemm::pack_column(int64_t column, int64_t channel, int64_t sum, std::byte* packed, int64_t magnitudes) const {
  auto* biases = reinterpret_cast<int32_t*>(packed);
  auto* scales = reinterpret_cast<float*>(packed + array_size());
  auto* column_sums = reinterpret_cast<int32_t*>(packed + 2 * array_size());
  if (types_.is_dynamic()) {
    column_sums[column] = static_cast<int32_t>(sum);
    scales[column] = types_.weights.quantization.scale(channel);
  } else {
    scales[column] = requantization_scale(types_.input, types_.weights, types_.output, channel);
    column_sums[column] = is_small_sum(biases[column], magnitudes, scales[column]) ? 0 : 1;
    const int32_t input_zero = quant_of(types_.input).zero_point - flip_;
    biases[column] = static_cast<int32_t>(biases[column] - (input_zero - center_for(input_zero)) * sum);
  }
}

void Gemm::pack(const WeightMatrix& weights, std::byte* packed, Scratch& scratch) const {
  pack_bias(weights, packed);
  for (const Panel& panel : panels_) kernel_->packer->pack(*this, weights, panel, packed, scratch);
}

void Gemm::pack(const WeightMatrix& weights, std::byte* packed, ThreadPool& pool) const {
  constexpr int64_t min_task_bytes = 32 << 10;
  const int64_t tasks = std::min({packed_size_ / min_task_bytes + 1, panel_count(), int64_t{pool.threads()}});
  pack_bias(weights, packed);
  pool.run(tasks, [&](int64_t task, Scratch& scratch) {
    const Interval part = split_range(panel_count(), tasks, task);
    for (const Panel& panel : std::span(panels_).subspan(part.begin, part.size()))
      kernel_->packer->pack(*this, weights, panel, packed, scratch);
  });
}

}  // namespace junco::cpu
