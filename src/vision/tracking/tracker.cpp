// ByteTrack (Zhang et al., 2022). Confident detections are matched with the tracks' predicted boxes first. Weak ones,
// often of partly hidden objects, may then continue the tracks that are left.

#include "base/fail.h"
#include "junco/tracking.h"
#include "vision/geometry.h"
#include "vision/tracking/assignment.h"

namespace junco {
namespace {

using vision::center_of;
using vision::iou_of;

/// A constant-velocity Kalman filter over a box's centre, aspect ratio and height, which do not interact.
class BoxFilter {
 public:
  explicit BoxFilter(const Box& box) {
    const std::array<double, 4> seen = measure(box);
    for (size_t index = 0; index < 4; ++index) {
      const auto [position, velocity] = process_noise(index, box.height);
      const bool is_ratio = index == ratio;
      axes_[index] = {seen[index], 0, (is_ratio ? 1 : 4) * position, 0, (is_ratio ? 1 : 100) * velocity};
    }
  }

  Box box() const {
    const auto at = [&](size_t index) { return static_cast<float>(axes_[index].position); };
    return Box::around({at(0), at(1)}, at(ratio) * at(height), at(height));
  }

  void predict(bool is_lost) {
    if (is_lost) axes_[height].velocity = 0;
    const double size = axes_[height].position;
    for (size_t index = 0; index < 4; ++index) {
      Axis& axis = axes_[index];
      const auto [position, velocity] = process_noise(index, size);
      axis.position += axis.velocity;
      axis.position_variance += 2 * axis.covariance + axis.velocity_variance + position;
      axis.covariance += axis.velocity_variance;
      axis.velocity_variance += velocity;
    }
  }

  void correct(const Box& box) {
    const std::array<double, 4> seen = measure(box);
    const double size = axes_[height].position;
    for (size_t index = 0; index < 4; ++index) {
      Axis& axis = axes_[index];
      const double variance = axis.position_variance + (index == ratio ? 1e-2 : process_noise(index, size).first);
      const double position_gain = axis.position_variance / variance;
      const double velocity_gain = axis.covariance / variance;
      const double residual = seen[index] - axis.position;
      axis.position += position_gain * residual;
      axis.velocity += velocity_gain * residual;
      axis.velocity_variance -= velocity_gain * axis.covariance;
      axis.covariance *= 1 - position_gain;
      axis.position_variance *= 1 - position_gain;
    }
  }

 private:
  static constexpr size_t ratio = 2;
  static constexpr size_t height = 3;

  struct Axis {
    double position, velocity, position_variance, covariance, velocity_variance;
  };

  static std::array<double, 4> measure(const Box& box) {
    return {center_of(box).x, center_of(box).y, box.width / box.height, box.height};
  }

  /// The variances that a frame adds to a position and to its velocity, for a box of that height.
  static std::pair<double, double> process_noise(size_t index, double size) {
    return index == ratio ? std::pair(1e-4, 1e-10) : std::pair(std::pow(size / 20, 2), std::pow(size / 160, 2));
  }

  std::array<Axis, 4> axes_{};
};

struct Track {
  BoxFilter filter;
  int64_t first_frame = 0;
  int64_t last_frame = 0;
  Detection* detection = nullptr;  ///< In the current frame.
  int id = 0;                      ///< 0 until it is confirmed.
  std::vector<Point> trail = {};
};

}  // namespace

struct Tracker::State {
  /// Matches the tracks that pass a test with `detections`, and removes the matched ones from those.
  template <typename Test>
  void match(const Test& takes_part, std::vector<Detection*>& detections, float least_overlap, bool weighs_scores) {
    std::vector<Track*> waiting;
    std::vector<float> gains;
    for (Track& track : tracks) {
      if (track.detection != nullptr || !takes_part(track)) continue;
      waiting.push_back(&track);
      const Box predicted = track.filter.box();
      for (const Detection* found : detections)
        gains.push_back(iou_of(predicted, found->box) * (weighs_scores ? found->score : 1) - least_overlap);
    }
    const std::vector<int> chosen =
        vision::best_assignment(gains, static_cast<int>(waiting.size()), static_cast<int>(detections.size()));
    for (size_t row = 0; row < waiting.size(); ++row) {
      if (chosen[row] < 0) continue;
      Track& track = *waiting[row];
      track.detection = std::exchange(detections[chosen[row]], nullptr);
      track.filter.correct(track.detection->box);
      track.last_frame = frame;
    }
    std::erase(detections, nullptr);
  }

  /// Of a seen track and a lost one in the same place, the older stays.
  void drop_duplicates() {
    constexpr float same_object = 0.85f;
    for (Track& seen : tracks) {
      for (Track& lost : tracks) {
        if (seen.last_frame != frame || lost.detection != nullptr || lost.last_frame < 0) continue;
        if (!(iou_of(seen.filter.box(), lost.filter.box()) > same_object)) continue;
        (frame - seen.first_frame > lost.last_frame - lost.first_frame ? lost : seen).last_frame = -1;
      }
    }
    std::erase_if(tracks, [](const Track& track) { return track.last_frame < 0; });
  }

  TrackerOptions options;
  std::vector<Track> tracks = {};
  int64_t frame = 0;
  int last_id = 0;
};

Tracker::Tracker(const TrackerOptions& options) : state_(new State{options}) {
  if (std::isnan(options.threshold + options.low_threshold) || options.lost_frames < 0 || options.trail_length < 0)
    fail(ErrorCategory::invalid_argument, "a tracker's thresholds must be numbers, and its counts cannot be negative");
}

Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

std::vector<Detection> Tracker::update(std::vector<Detection> detections) {
  State& state = *state_;
  const TrackerOptions& options = state.options;
  const int64_t frame = ++state.frame;
  std::vector<Detection*> strong;
  std::vector<Detection*> weak;
  for (Detection& found : detections) {
    found.track = 0;
    const auto [x, y, width, height] = found.box;
    if (!(width > 0 && height > 0 && std::isfinite(x + y + width * height + found.score))) continue;
    if (found.score >= std::min(options.threshold, options.low_threshold))
      (found.score >= options.threshold ? strong : weak).push_back(&found);
  }
  for (Track& track : state.tracks) {
    track.detection = nullptr;
    if (track.id != 0) track.filter.predict(track.last_frame < frame - 1);
  }
  state.match([](const Track& track) { return track.id != 0; }, strong, 0.2f, true);
  state.match([&](const Track& track) { return track.id != 0 && track.last_frame == frame - 1; }, weak, 0.5f, false);
  state.match([](const Track& track) { return track.id == 0; }, strong, 0.3f, true);
  std::erase_if(state.tracks, [&](const Track& track) {
    return frame - track.last_frame > (track.id != 0 ? options.lost_frames : 0);
  });
  for (Detection* found : strong) state.tracks.push_back({BoxFilter(found->box), frame, frame, found});
  state.drop_duplicates();

  for (Track& track : state.tracks) {
    if (track.detection == nullptr) continue;
    if (track.id == 0 && (frame == 1 || frame > track.first_frame)) track.id = ++state.last_id;
    track.trail.push_back(center_of(track.detection->box));
    if (std::ssize(track.trail) > options.trail_length) track.trail.erase(track.trail.begin());
    track.detection->track = track.id;
    track.detection->trail = track.trail;
  }
  std::erase_if(detections, [](const Detection& found) { return found.track == 0; });
  return detections;
}

}  // namespace junco
