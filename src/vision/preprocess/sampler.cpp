#include "vision/preprocess/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>

#include "base/arithmetic.h"

#if defined(__x86_64__)
#include "platform/x86.h"
#endif

namespace junco::vision {
namespace {

using pixels::blend_unit;

using Shorts = uint16_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

constexpr size_t cache_line = 64;

[[gnu::always_inline]] inline void blend_rows(const uint8_t* __restrict upper, const uint8_t* __restrict lower,
                                              uint16_t weight, uint16_t* __restrict blend, size_t count) {
  const auto rest = static_cast<uint16_t>(blend_unit - weight);
  for (size_t i = 0; i < count; ++i) blend[i] = static_cast<uint16_t>(upper[i] * rest + lower[i] * weight);
}

#if defined(__x86_64__)
// SSE2 has no widening load, and takes three times the instructions.
[[gnu::target("avx2")]] void blend_rows_with_avx2(const uint8_t* upper, const uint8_t* lower, uint16_t weight,
                                                  uint16_t* blend, size_t count) {
  blend_rows(upper, lower, weight, blend, count);
}
#endif

template <int Half>
Shorts zip(Shorts a, Shorts b) {
  constexpr int at = 4 * Half;
  return __builtin_shufflevector(a, b, at, at + 8, at + 1, at + 9, at + 2, at + 10, at + 3, at + 11);
}

void add_row(const uint8_t* __restrict row, float weight, float* __restrict sums, size_t count) {
  for (size_t i = 0; i < count; ++i) sums[i] += static_cast<float>(row[i]) * weight;
}

}  // namespace

Sampler::Sampler(const Plane& plane, const Component& first, const Axis& across, const Axis& down)
    : plane_(plane),
      first_(first),
      down_(down),
      starts_(round_up(across.count, lanes)),
      weights_(starts_.size() / lanes) {
  int end = 0;
  for (int x = 0; x < std::ssize(starts_); ++x) {
    const auto [low, weight] = across.tap(x, first.across);
    starts_[x] = low * first.step;
    weights_[x / lanes][x % lanes] = weight;
    end = std::max(end, (low + (weight > 0 ? 2 : 1)) * first.step);
  }
  begin_ = std::ranges::min(starts_);
  size_ = end - begin_;
  for (int32_t& start : starts_) start -= static_cast<int32_t>(begin_);
  blend_.resize(size_ + sizeof(Shorts));
}

bool Sampler::take(const Component& component, Line& line) {
  if (component.plane != first_.plane || component.step != first_.step) return false;
  line.resize(weights_.size());
  lines_[component.offset] = line.data();
  return true;
}

/// One load holds all of a pixel's left and right samples. Transposing four such gives a vector for each sample.
template <int Step>
void Sampler::gather(const uint8_t* next_upper, const uint8_t* next_lower) const {
  const std::array<Floats*, 4> lines = lines_;
  const uint16_t* blend = blend_.data();
  const int32_t* starts = starts_.data();
  const Floats* weights = weights_.data();
  const size_t count = weights_.size();
  // The next rows are seldom cached, and are too far ahead for the hardware prefetcher.
  const size_t ahead = std::min(size_ / count, cache_line);
  for (size_t at = 0; at < count; ++at, starts += lanes) {
    __builtin_prefetch(next_upper + at * ahead);
    __builtin_prefetch(next_lower + at * ahead);
    Shorts pixels[lanes];
    for (int lane = 0; lane < lanes; ++lane) std::memcpy(&pixels[lane], blend + starts[lane], sizeof(Shorts));
    const Shorts even[2] = {zip<0>(pixels[0], pixels[2]), zip<1>(pixels[0], pixels[2])};
    const Shorts odd[2] = {zip<0>(pixels[1], pixels[3]), zip<1>(pixels[1], pixels[3])};
    const Shorts pairs[4] = {zip<0>(even[0], odd[0]), zip<1>(even[0], odd[0]), zip<0>(even[1], odd[1]),
                             zip<1>(even[1], odd[1])};
    const auto samples = [&](int index) {
      const Shorts widened = index % 2 == 0 ? zip<0>(pairs[index / 2], Shorts{}) : zip<1>(pairs[index / 2], Shorts{});
      return __builtin_convertvector(std::bit_cast<Ints>(widened), Floats);
    };
    const Floats weight = weights[at];
#pragma GCC unroll 4
    for (int offset = 0; offset < Step; ++offset) {
      if (lines[offset] == nullptr) continue;
      const Floats left = samples(offset);
      lines[offset][at] = (left + (samples(offset + Step) - left) * weight) * (1.0f / blend_unit);
    }
  }
}

void Sampler::sample(int index) {
  const auto rows_of = [&](int line) {
    const auto [row, weight] = down_.tap(line, first_.down);
    const uint8_t* upper = plane_.bytes.data() + row * plane_.stride + begin_;
    return std::tuple(upper, upper + (weight > 0 ? plane_.stride : 0),
                      static_cast<uint16_t>(std::lrint(weight * blend_unit)));
  };
  const auto [upper, lower, weight] = rows_of(index);
#if defined(__x86_64__)
  const auto blend = has_avx2() ? blend_rows_with_avx2 : blend_rows;
#else
  const auto blend = blend_rows;
#endif
  blend(upper, lower, weight, blend_.data(), size_);
  constexpr std::array gathers{&Sampler::gather<1>, &Sampler::gather<2>, &Sampler::gather<3>, &Sampler::gather<4>};
  const auto next = rows_of(index + 1);
  (this->*gathers[first_.step - 1])(std::get<0>(next), std::get<1>(next));
}

AntialiasSampler::AntialiasSampler(const Plane& plane, const Component& first, const Axis& across, const Axis& down,
                                   ResizeFilter filter)
    : plane_(plane), first_(first), down_(down), filter_(filter), begin_(across.stored_size) {
  for (int x = 0; x < across.count; ++x) {
    const pixels::FilterWindow& column = columns_.emplace_back(across.filter_window(x, first.across, filter));
    const float total = column.total();
    for (int sample = column.first; sample <= column.last; ++sample) weights_.push_back(column.weight(sample) / total);
    begin_ = std::min(begin_, column.first);
    end_ = std::max(end_, column.last + 1);
  }
  blend_.resize((end_ - begin_) * first.step + lanes);
}

bool AntialiasSampler::take(const Component& component, Line& line) {
  if (component.plane != first_.plane || component.step != first_.step) return false;
  line.resize(divide_up(std::ssize(columns_), lanes));
  lines_[component.offset] = line.data();
  return true;
}

void AntialiasSampler::sample(int index) {
  const ptrdiff_t step = first_.step;
  const pixels::FilterWindow rows = down_.filter_window(index, first_.down, filter_);
  const float total = rows.total();
  std::ranges::fill(blend_, 0.0f);
  for (int row = rows.first; row <= rows.last; ++row) {
    add_row(plane_.bytes.data() + row * plane_.stride + begin_ * step, rows.weight(row) / total, blend_.data(),
            (end_ - begin_) * step);
  }
  // A vector holds all of a pixel's interleaved samples.
  const float* weight = weights_.data();
  for (size_t x = 0; x < columns_.size(); ++x) {
    Floats sum{};
    for (int sample = columns_[x].first; sample <= columns_[x].last; ++sample) {
      Floats samples;
      std::memcpy(&samples, &blend_[(sample - begin_) * step], sizeof samples);
      sum += samples * *weight++;
    }
    for (int offset = 0; offset < step; ++offset) {
      if (lines_[offset] != nullptr) lines_[offset][x / lanes][x % lanes] = sum[offset];
    }
  }
}

}  // namespace junco::vision
