#pragma once

// Brings a map that covers a model's input back to the pixels of the source image.

#include <algorithm>
#include <vector>

#include "junco/pixels.h"

namespace junco::vision {

/// The two cells that a pixel lies between, and the weight of the second.
struct MapTap {
  int low = 0;
  int high = 0;
  float weight = 0;
};

/// The taps of `count` pixels that start at `first` and are `step` apart, all in cells, along an axis of `cells`.
inline std::vector<MapTap> map_taps(double first, double step, int count, int cells) {
  std::vector<MapTap> taps(count);
  for (int pixel = 0; pixel < count; ++pixel) {
    const double position = std::clamp<double>(first + (pixel + 0.5) * step - 0.5, 0, cells - 1);
    const auto low = static_cast<int>(position);
    taps[pixel] = {low, std::min(low + 1, cells - 1), static_cast<float>(position - low)};
  }
  return taps;
}

/// Interpolates a map bilinearly over `region`, a part of the transform's crop that is not empty. `value(x, y)` is
/// called once for each cell that is needed, and `take(y, values)` for each of the region's rows, counted from 0.
template <typename Value, typename Take>
void resample_map(const Transform& transform, Size map, const Region& region, const Value& value, const Take& take) {
  const auto taps = [&](int Region::*begin, int Region::*size, int tensor, int cells) {
    const double cell = static_cast<double>(cells) / tensor;
    const double step = cell * transform.placed.*size / transform.crop.*size;
    return map_taps(cell * transform.placed.*begin + (region.*begin - transform.crop.*begin) * step, step, region.*size,
                    cells);
  };
  const std::vector<MapTap> columns = taps(&Region::x, &Region::width, transform.tensor.width, map.width);
  const std::vector<MapTap> rows = taps(&Region::y, &Region::height, transform.tensor.height, map.height);
  std::vector<float> cells(map.width);
  const auto stretched = [&](int y) {
    for (int x = columns.front().low; x <= columns.back().high; ++x) cells[x] = value(x, y);
    std::vector<float> line(columns.size());
    std::ranges::transform(columns, line.begin(), [&](const MapTap& tap) {
      return cells[tap.low] + (cells[tap.high] - cells[tap.low]) * tap.weight;
    });
    return line;
  };
  std::vector<float> upper;
  std::vector<float> lower;
  std::vector<float> blend(columns.size());
  for (int y = 0; y < region.height; ++y) {
    if (y == 0 || rows[y].low != rows[y - 1].low) {
      upper = y > 0 && rows[y].low == rows[y - 1].high ? lower : stretched(rows[y].low);
      lower = stretched(rows[y].high);
    }
    for (size_t x = 0; x < blend.size(); ++x) blend[x] = upper[x] + (lower[x] - upper[x]) * rows[y].weight;
    take(y, std::span<const float>(blend));
  }
}

}  // namespace junco::vision
