#pragma once

#include <cmath>
#include <numbers>
#include <optional>

namespace junco::vision {

/// The 1€ filter (Casiez et al., 2012), with MediaPipe's settings for the points that place a body's crop. It smooths
/// a value much while that is still, and little while it moves.
class OneEuroFilter {
 public:
  /// Takes one value for each frame. Speeds are measured in units of `size`.
  float operator()(float value, float size) {
    constexpr float least_cutoff = 0.01f;
    constexpr float cutoff_per_speed = 10;
    if (last_) {
      speed_ += ((value - *last_) / size * frame_rate - speed_) * weight_for(1);
      smooth_ += (value - smooth_) * weight_for(least_cutoff + cutoff_per_speed * std::abs(speed_));
    } else {
      smooth_ = value;
    }
    last_ = value;
    return smooth_;
  }

 private:
  static constexpr float frame_rate = 30;

  static float weight_for(float cutoff_hertz) {
    return 1 / (1 + frame_rate / (2 * std::numbers::pi_v<float> * cutoff_hertz));
  }

  std::optional<float> last_;
  float smooth_ = 0;
  float speed_ = 0;
};

}  // namespace junco::vision
