// Packs 8-bit weights less their zero point. What does not fit its own step goes to further ones: the excess over eight
// bits, and for maddubs.h's `WeightSpillMac` that of a pair's sum too.

#include <cstring>
#include <numeric>

#include "backends/cpu/gemm/gemm.h"

namespace junco::cpu {
namespace {

constexpr int64_t spill_kr = 4;

const uint8_t* stored_run(const Gemm& gemm, const WeightMatrix& weights, int64_t column, int64_t segment) {
  return reinterpret_cast<const uint8_t*>(weights.data + column * weights.pitch + segment * gemm.run());
}

/// How much of a step's room a pair of weights needs, where a step has 127.
int16_t room_for(int16_t a, int16_t b, int16_t sum_mask) {
  const auto sum = static_cast<int16_t>((a + b) & sum_mask);
  return std::max(std::max({a, b, sum}), static_cast<int16_t>(~std::min({a, b, sum})));
}

/// For each step of a panel, how many more it needs.
std::span<int16_t> further_steps(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, Scratch& scratch) {
  const QuantParams quant = quant_of(gemm.types().weights);
  const auto value = [quant](uint8_t stored) { return static_cast<int16_t>((stored ^ quant.flip) - quant.zero_point); };
  const int16_t sum_mask = gemm.kernel().saturates_pairs ? -1 : 0;
  const int64_t run = gemm.run();
  const int64_t steps = gemm.segments() * gemm.depth();
  const std::span<int16_t> rooms = scratch.take<int16_t>(2 * steps);
  std::ranges::fill(rooms, 0);
  for (int64_t column = panel.columns.begin; column < panel.columns.end; ++column) {
    for (int64_t segment = 0; segment < gemm.segments(); ++segment) {
      const uint8_t* __restrict stored = stored_run(gemm, weights, column, segment);
      int16_t* __restrict room = &rooms[2 * segment * gemm.depth()];
      for (int64_t pair = 0; pair < run / 2; ++pair)
        room[pair] = std::max(room[pair], room_for(value(stored[2 * pair]), value(stored[2 * pair + 1]), sum_mask));
      if (run % 2 != 0) room[run / 2] = std::max(room[run / 2], room_for(value(stored[run - 1]), 0, 0));
    }
  }
  for (int64_t step = 0; step < steps; ++step)
    rooms[step] = static_cast<int16_t>((std::max(rooms[2 * step], rooms[2 * step + 1]) - 1) / 127);
  return rooms.first(steps);
}

/// Removes as much of a pair of weights as one step can hold, and returns it as two bytes. If the kernel `saturates`,
/// the positive ones add up to at most 127, and the negative ones to at least -128.
uint16_t take_pair(int& first, int& second, bool saturates) {
  const int a = std::clamp(first, -128, 127);
  const int taken = saturates ? a : 0;
  const int b = std::clamp(second, -128 - std::min(taken, 0), 127 - std::max(taken, 0));
  first -= a;
  second -= b;
  return static_cast<uint16_t>((a & 0xff) | (b & 0xff) << 8);
}

void pack_with_spills(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed,
                      Scratch& scratch) {
  q8_packer.pack(gemm, weights, panel, packed, scratch);
  if (panel.spills == 0) return;
  const Scratch::Frame frame(scratch);
  const QuantParams quant = quant_of(gemm.types().weights);
  const std::span<int16_t> further = further_steps(gemm, weights, panel, scratch);
  const Rows steps{packed + panel.offset, panel.tile.nr * spill_kr};
  int64_t next = std::ssize(further);
  std::memset(from(steps, next).data, 0, panel.spills * steps.pitch);
  auto* spills = reinterpret_cast<WeightSpill*>(from(steps, next + panel.spills).data);
  for (int64_t step = 0; step < std::ssize(further); next += further[step++]) {
    if (further[step] == 0) continue;
    const WeightSpill spill{static_cast<int32_t>(step / gemm.depth()),
                            static_cast<int32_t>(step % gemm.depth() * spill_kr)};
    spills = std::fill_n(spills, further[step], spill);
    for (int64_t index = 0; index < panel.columns.size(); ++index) {
      const uint8_t* stored = stored_run(gemm, weights, panel.columns.begin + index, spill.segment) + spill.offset;
      const auto weight = [&](int k) {
        return spill.offset + k < gemm.run() ? (stored[k] ^ quant.flip) - quant.zero_point : 0;
      };
      for (int k = 0; k < spill_kr; k += 2) {
        int first = weight(k);
        int second = weight(k + 1);
        for (int64_t more = -1; first != 0 || second != 0; ++more)
          *reinterpret_cast<uint16_t*>(from(steps, more < 0 ? step : next + more, index * spill_kr + k).data) =
              take_pair(first, second, gemm.kernel().saturates_pairs);
      }
    }
  }
}

int64_t unspilled_panel_bytes(const Gemm& gemm, int64_t nr) { return q8_packer.panel_bytes(gemm, nr); }

}  // namespace

const Packer weight_spill_packer{unspilled_panel_bytes, pack_with_spills};

int64_t count_weight_spills(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const std::span<int16_t> further = further_steps(gemm, weights, panel, scratch);
  return std::accumulate(further.begin(), further.end(), int64_t{0});
}

}  // namespace junco::cpu
