#pragma once

// Follows detections from frame to frame, and counts them. One thread at a time may use each object.

#include <map>
#include <memory>

#include "junco/results.h"

namespace junco {

struct TrackerOptions {
  float threshold = 0.25f;     ///< The least score that starts a track.
  float low_threshold = 0.1f;  ///< The least score that continues one. Give the detector this threshold.
  int lost_frames = 30;        ///< For how many frames an unseen object keeps its id.
  int trail_length = 30;
};

/// Gives each object a stable id, by the ByteTrack method. It looks only at boxes and scores, not at classes or pixels.
class JUNCO_API Tracker {
 public:
  explicit Tracker(const TrackerOptions& options = {});
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  /// Takes each frame's detections in turn, also if there are none. Returns those that belong to a track, with `track`
  /// and `trail` set. After the first frame, a new object is returned once it has been seen twice in a row.
  std::vector<Detection> update(std::vector<Detection> detections);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct Counts {
  int entered = 0;
  int left = 0;
  int inside = 0;  ///< In the last frame; always 0 for a line.

  friend bool operator==(const Counts&, const Counts&) = default;
};

/// Counts tracked objects that cross a line, or that enter and leave a zone, by the centres of their boxes.
class JUNCO_API Counter {
 public:
  /// Two points are a line, and more are the corners of a zone. Crossing a line to its right side, as seen from the
  /// first point, is entering: so moving down enters a line that runs from left to right.
  explicit Counter(std::vector<Point> points);

  /// Takes what `Tracker::update` returned for each frame in turn.
  void update(const std::vector<Detection>& tracked);

  const std::vector<Point>& points() const { return points_; }
  bool is_line() const { return points_.size() == 2; }
  const std::map<std::string, Counts>& by_label() const { return by_label_; }
  Counts total() const;

 private:
  /// Where an object last was, of the places that are clearly on one side.
  struct Visitor {
    Point position;
    bool is_inside = false;
    int64_t last_frame = 0;
  };

  std::vector<Point> points_;
  std::map<int, Visitor> visitors_;
  std::map<std::string, Counts> by_label_;
  int64_t frame_ = 0;
};

}  // namespace junco
