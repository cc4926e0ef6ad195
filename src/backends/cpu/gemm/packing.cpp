// Weight packing: the per-column arrays, and the packers that the table of microkernels names.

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

/// 16-bit weights must be [N][K], with K already padded to a multiple of KR.
void pack_copy(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed,
               Scratch& /*scratch*/) {
  const int64_t steps = gemm.segments() * gemm.depth();
  const int64_t count = panel.columns.size();
  const Rows source{const_cast<std::byte*>(weights.data), weights.pitch};
  const Rows target{packed + panel.offset, panel.tile.nr * group_bytes(gemm)};
  if (count < panel.tile.nr) std::memset(target.data, 0, steps * target.pitch);
  if (weights.k_major) {
    gemm.isa().vector->copy(from(source, 0, panel.columns.begin * 4), target, {steps, count * 4});
  } else {
    gemm.isa().vector->transpose(group_bytes(gemm))(from(source, panel.columns.begin), target, {count, steps});
  }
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

/// What remains of the weights' zero point after packing is `gemm.weight_zero_point()`.
void pack_q8(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const int64_t nr = panel.tile.nr;
  const int64_t count = panel.columns.size();
  const int64_t run = gemm.run();
  const int64_t k = gemm.segments() * run;
  Rows source = from({const_cast<std::byte*>(weights.data), weights.pitch}, weights.k_major ? 0 : panel.columns.begin);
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
    gemm.pack_column(column, weights.first_channel + column, sum, packed);
  }
  gemm.isa().vector->transpose(group)(converted, {packed + panel.offset, nr * group}, {nr, steps});
}

}  // namespace

const Packer copy_packer{dense_panel_bytes, pack_copy};
const Packer q8_packer{dense_panel_bytes, pack_q8};

void Gemm::pack_bias(const WeightMatrix& weights, std::byte* packed) const {
  std::memset(packed, 0, arrays_size());
  if (weights.bias != nullptr) std::memcpy(packed, weights.bias + weights.first_channel * 4, columns_ * 4);
}

void Gemm::pack_column(int64_t column, int64_t channel, int64_t sum, std::byte* packed) const {
  auto* biases = reinterpret_cast<int32_t*>(packed);
  auto* scales = reinterpret_cast<float*>(packed + array_size());
  reinterpret_cast<int32_t*>(packed + 2 * array_size())[column] = static_cast<int32_t>(sum);
  if (types_.is_dynamic()) {
    scales[column] = types_.weights.quantization.scale(channel);
  } else {
    scales[column] = requantization_scale(types_.input, types_.weights, types_.output, channel);
    const int32_t input_zero = quant_of(types_.input).zero_point - flip_;
    biases[column] = static_cast<int32_t>(biases[column] - (input_zero - center_for(input_zero)) * sum);
  }
}

Buffer<std::byte> Gemm::pack(const WeightMatrix& weights) const {
  Buffer<std::byte> packed(packed_size_);
  Scratch scratch;
  pack(weights, packed.data(), scratch);
  return packed;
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
