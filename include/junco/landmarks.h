#pragma once

#include "junco/results.h"
#include "junco/task.h"

namespace junco {

/// Hand, face or body landmarks from MediaPipe's models. A detector finds each object, and a second model finds the
/// points in a crop that is turned upright. Any thread may use it; runs take turns.
///
/// Of the options, `threshold` and `top` apply to both models, `overlap` to the detector, and those that describe
/// pixels to the landmark model.
class JUNCO_API Landmarker {
 public:
  /// A .task bundle, or a landmark model alone, which then takes each whole picture as its crop.
  explicit Landmarker(const std::filesystem::path& path, const TaskOptions& options = {},
                      const ModelLimits& limits = {});

  /// A landmark model and its detector, in either order.
  Landmarker(const ModelSource& first, const ModelSource& second, const TaskOptions& options = {});

  Landmarker(Landmarker&&) noexcept;
  Landmarker& operator=(Landmarker&&) noexcept;
  ~Landmarker();

  /// For a picture on its own.
  std::vector<Landmarks> run(const Image& image);

  /// For a video's frames in turn. It crops where the last frame's points were. The detector runs only if nothing is
  /// being followed, and every `frames_between_searches` frames while there are fewer than `top` objects.
  std::vector<Landmarks> follow(const Image& frame);

  static constexpr int frames_between_searches = 10;

  /// Forgets what `follow` was following, as for another video.
  void reset();

  /// Of the last run. `prepare` includes the detector, and `infer` is the landmark model for all objects.
  Timing last_timing() const;

  /// The landmark model's engine.
  Engine& engine();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace junco
