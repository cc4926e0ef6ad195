#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

namespace junco::quantize {

struct RealRange {
  float low = -INFINITY;
  float high = INFINITY;
};

/// What calibration has seen of one tensor. All samples pass through `add_extremes`, and then through `add_counts`.
class Statistics {
 public:
  /// Values beyond `useful` count as its ends, since nothing that reads the tensor tells them apart.
  Statistics(RealRange useful, int64_t channels) : useful_(useful), sums_(channels) {}

  /// Returns false if a value is not a number, or infinite where that matters.
  bool add_extremes(std::span<const float> values);
  void add_counts(std::span<const float> values);

  RealRange useful() const { return useful_; }

  /// These two include 0.
  RealRange extremes() const { return seen_; }

  /// The range that 8 bits represent with the least squared error. It leaves out rare outliers; the fewer, the more
  /// the error of clipping them weighs against that of rounding the rest.
  RealRange best_range(double clipping_weight) const;

  /// Along the last axis.
  double channel_mean(int64_t channel) const { return sums_[channel] / rows_; }

 private:
  static constexpr int bins = 1024;

  RealRange useful_;
  RealRange seen_{0, 0};
  std::vector<double> sums_;
  double rows_ = 0;
  std::array<double, bins> counts_{};
};

}  // namespace junco::quantize
