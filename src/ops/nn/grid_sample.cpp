#include "ops/nn/grid_sample.h"

#include "base/resource_budget.h"
#include "ops/nn/cubic.h"
#include "ops/parallel.h"

namespace junco {
namespace {

struct GridTap {
  int64_t position;
  float weight;
};

/// The position in the image that stands for `at`, which may lie outside it.
float fold_into_image(const GridSample& op, float at, float size) {
  if (op.outside == GridSample::Outside::reflection) {
    const float low = op.align_corners ? 0 : -0.5f;
    const float length = op.align_corners ? size - 1 : size;
    at = length > 0 ? low + length - std::abs(std::fmod(std::abs(at - low), 2 * length) - length) : 0;
  }
  return std::min(std::max(0.0f, at), size - 1);  // In this order, NaN gives 0.
}

/// The taps along an axis of `length` pixels. `Count` is 1 for the nearest neighbour, 2 if linear and 4 if cubic.
template <int Count>
std::array<GridTap, Count> grid_taps(const GridSample& op, float coordinate, int64_t length) {
  const auto size = static_cast<float>(length);
  const bool folds = op.outside != GridSample::Outside::zeros;
  float at = op.align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  if (folds && Count < 4) at = fold_into_image(op, at, size);
  const float first = Count == 1 ? std::nearbyint(at) : std::floor(at) - (Count == 4 ? 1.0f : 0.0f);
  std::array<GridTap, Count> taps{};
  for (int tap = 0; tap < Count; ++tap) {
    const float position = first + static_cast<float>(tap);
    const float distance = std::abs(position - at);
    if (!folds && !(position >= 0 && position < size)) continue;
    taps[tap] = {std::min(static_cast<int64_t>(folds ? fold_into_image(op, position, size) : position), length - 1),
                 Count == 1   ? 1
                 : Count == 2 ? 1 - distance
                              : static_cast<float>(cubic_weight(distance, -0.75))};
  }
  return taps;
}

template <int Count>
void sample_image(const GridSample& op, const Shape& shape, const float* image, std::span<const float> grid,
                  float* __restrict results) {
  const int axes = shape.rank() - 2;
  const int64_t channels = shape.back();
  std::fill_n(results, std::ssize(grid) / axes * channels, 0.0f);
  for (size_t at = 0; at < grid.size(); at += axes, results += channels) {
    // The products of the taps of each axis so far.
    std::array<GridTap, Count * Count * Count> taps;
    taps[0] = {0, 1};
    int used = 1;
    for (int axis = 0; axis < axes; ++axis, used *= Count) {
      const int64_t size = shape[axis + 1];
      const std::array<GridTap, Count> own = grid_taps<Count>(op, grid[at + axes - 1 - axis], size);
      for (int i = used; i-- > 0;) {
        const GridTap outer = taps[i];
        for (int tap = 0; tap < Count; ++tap)
          taps[i * Count + tap] = {outer.position * size + own[tap].position, outer.weight * own[tap].weight};
      }
    }
    for (const GridTap& tap : std::span(taps).first(used)) {
      if (tap.weight == 0) continue;
      const float* pixel = image + tap.position * channels;
      for (int64_t channel = 0; channel < channels; ++channel) results[channel] += tap.weight * pixel[channel];
    }
  }
}

}  // namespace

void GridSample::run(const Call& call) const {
  const Shape& shape = call.inputs[0].shape();
  const int count = filter == Filter::nearest ? 1 : filter == Filter::linear ? 2 : 4;
  ResourceBudget::spend(static_cast<double>(call.output().elements()) * std::pow(count, shape.rank() - 2));
  const auto sample = count == 1 ? sample_image<1> : count == 2 ? sample_image<2> : sample_image<4>;
  const int axes = shape.rank() - 2;
  const int64_t points = call.output().shape().product(1, axes + 1);  // Of one image.
  parallel_for(call, shape[0] * points, shape[0] * points * count * (count * shape.back() / 2 + 40),
               [&](Interval all, Scratch& /*scratch*/) {
                 for_each_group(all, points, [&](int64_t image, Interval part) {
                   const int64_t first = image * points + part.begin;
                   sample(*this, shape, call.inputs[0].data<float>() + image * shape.product(1, shape.rank()),
                          {call.inputs[1].data<float>() + first * axes, static_cast<size_t>(part.size() * axes)},
                          call.output().data<float>() + first * shape.back());
                 });
               });
}

}  // namespace junco
