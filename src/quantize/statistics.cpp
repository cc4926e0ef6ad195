#include "quantize/statistics.h"

#include <algorithm>

namespace junco::quantize {

bool Statistics::add_extremes(std::span<const float> values) {
  const size_t channels = sums_.size();
  std::vector<float> lows(channels);
  std::vector<float> highs(channels);
  for (size_t first = 0; first < values.size(); first += channels, ++rows_) {
    for (size_t channel = 0; channel < channels; ++channel) {
      const float value = values[first + channel];
      lows[channel] = value < lows[channel] ? value : lows[channel];
      highs[channel] = value > highs[channel] ? value : highs[channel];
      sums_[channel] += value;
    }
  }
  for (size_t channel = 0; channel < channels; ++channel) {
    seen_ = {std::min(seen_.low, std::max(lows[channel], useful_.low)),
             std::max(seen_.high, std::min(highs[channel], useful_.high))};
  }
  return std::isfinite(seen_.high - seen_.low) &&
         std::ranges::none_of(sums_, [](double sum) { return std::isnan(sum); });
}

void Statistics::add_counts(std::span<const float> values) {
  const float per_unit = bins / (seen_.high - seen_.low);
  if (!std::isfinite(per_unit)) return;
  // A large tensor is sampled, at a step that no usual channel count shares a factor with.
  const size_t step = values.size() > 1 << 18 ? 11 : 1;
  for (size_t at = 0; at < values.size(); at += step) {
    const float value = std::min(std::max(seen_.low, values[at]), seen_.high);
    // Zero is always exact.
    if (value != 0) ++counts_[std::min(static_cast<int>((value - seen_.low) * per_unit), bins - 1)];
  }
}

RealRange Statistics::best_range(double clipping_weight) const {
  constexpr int choices = 48;
  const double width = (static_cast<double>(seen_.high) - seen_.low) / bins;
  double total = 0;
  std::array<std::array<double, choices>, 2> clipping{};  // Below and above, for each shrunken end.
  const auto end_at = [&](int side, int choice) {
    return (side == 0 ? seen_.low : seen_.high) * std::pow(0.94f, static_cast<float>(choice));
  };
  for (int bin = 0; bin < bins; ++bin) {
    const double value = seen_.low + (bin + 0.5) * width;
    const int side = value < 0 ? 0 : 1;
    total += counts_[bin];
    for (int choice = 0; choice < choices; ++choice)
      clipping[side][choice] +=
          counts_[bin] * std::pow(std::max(std::abs(value) - std::abs(end_at(side, choice)), 0.0), 2);
  }
  RealRange best = seen_;
  double least = INFINITY;
  for (int below = 0; below < choices; ++below) {
    for (int above = 0; above < choices; ++above) {
      const RealRange range{end_at(0, below), end_at(1, above)};
      const double rounding = total * std::pow((range.high - range.low) / 255, 2) / 12;
      if (const double error = rounding + clipping_weight * (clipping[0][below] + clipping[1][above]); error < least) {
        least = error;
        best = range;
      }
    }
  }
  return best;
}

}  // namespace junco::quantize
