#include <mutex>

#include "base/fail.h"
#include "junco/landmarks.h"
#include "junco/tasks.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "vision/landmarks/landmark_model.h"
#include "vision/landmarks/one_euro_filter.h"
#include "vision/metadata/zip_archive.h"

namespace junco {
namespace {

using vision::RotatedRect;

/// Adds the models in a bundle, and in the bundles that it holds, as a gesture recogniser holds a hand landmarker.
void unpack_bundle(const std::string& bytes, const std::filesystem::path& name, const ModelLimits& limits,
                   bool is_outer, std::vector<Model>& models) {
  constexpr uint64_t largest = 256 << 20;
  constexpr size_t most_files = 16;
  const vision::ZipArchive archive({bytes.begin(), bytes.end()});
  const std::vector<std::string> entries = archive.names();
  require(!entries.empty() && entries.size() <= most_files, "{} is damaged, or is not a .task bundle", to_utf8(name));
  for (const std::string& entry : entries) {
    const bool is_bundle = is_outer && entry.ends_with(".task");
    if (!is_bundle && !entry.ends_with(".tflite")) continue;
    const std::string contents =
        with_context([&] { return to_utf8(name); }, [&] { return archive.read(entry, largest).value_or(""); });
    const std::filesystem::path path = path_from_utf8(to_utf8(name) + "/" + entry);
    if (is_bundle) {
      unpack_bundle(contents, path, limits, false, models);
    } else {
      models.push_back(Model::load(std::as_bytes(std::span(contents)), path, {.limits = limits}));
    }
  }
}

std::vector<Model> models_at(const std::filesystem::path& path, const ModelLimits& limits) {
  // MediaPipe puts a few bytes before the archive, to align its first model.
  std::error_code ignored;
  const bool is_bundle =
      std::filesystem::is_regular_file(path, ignored) && read_file_part(path, 0, 8).find("PK\3\4") != std::string::npos;
  if (!is_bundle) return {Model::load(path, {.limits = limits})};
  std::vector<Model> models;
  unpack_bundle(read_file_part(path, 0, std::filesystem::file_size(path, ignored)), path, limits, true, models);
  require(!models.empty(), "{} holds no .tflite model", to_utf8(path));
  return models;
}

std::string names_of(const std::vector<Model>& models) {
  return join(vision::map_to_vector(
      models, [](const Model& model) { return model.path().empty() ? "the model" : to_utf8(model.path()); }));
}

const Model& landmark_model_among(const std::vector<Model>& models) {
  const auto found = std::ranges::find_if(models, vision::subject_of);
  if (found != models.end()) return *found;
  fail(ErrorCategory::invalid_argument,
       "{}: there is no landmark model for a hand (21 points), a face (468 or 478) or a body (33); 'junco inspect' "
       "says what a model is for",
       names_of(models));
}

TaskOptions detector_options(TaskOptions options) {
  options.pixels = options.input = options.layout = {};
  options.mean = options.deviation = {};
  options.outputs = {};
  options.shapes = {};
  options.aspect = {};
  options.twin = {};
  options.bgr = false;
  options.top = 0;
  return options;
}

/// An object that is followed from frame to frame.
struct Followed {
  /// Sets the next crop. A body's has points of its own, which would make it jitter unless they were smoothed.
  void move_to(std::vector<Landmark> points, const vision::Subject& subject) {
    const std::span guides = std::span(points).subspan(subject.reported);
    if (!guides.empty()) {
      const float size = 2 * std::hypot(guides[1].x - guides[0].x, guides[1].y - guides[0].y);
      for (size_t index = 0; index < 2; ++index) {
        guides[index].x = filters[2 * index](guides[index].x, size);
        guides[index].y = filters[2 * index + 1](guides[index].y, size);
      }
    }
    crop = subject.crop_points(points);
  }

  RotatedRect crop;
  std::array<vision::OneEuroFilter, 4> filters = {};
};

/// A detector that sees the pixels that MediaPipe's does, and leaves its boxes unclipped. The landmarks move with the
/// slightest change in a crop.
class CropFinder final : public Detector {
 public:
  using Detector::Detector;

  std::vector<RotatedRect> find(const Image& image, const vision::Subject& subject) {
    const Size input = image_input().size;
    const RotatedRect whole = vision::crop_letterboxed(image, input, pixels_);
    const float scale = whole.width / static_cast<float>(input.width);
    return vision::map_to_vector(run(Image::view(pixels_, PixelFormat::rgb, input)), [&](const Detection& found) {
      const RotatedRect crop = subject.crop_detection(found);
      const Box corner = whole.unturned();
      return RotatedRect{{corner.x + crop.center.x * scale, corner.y + crop.center.y * scale},
                         crop.width * scale,
                         crop.height * scale,
                         crop.angle};
    });
  }

 private:
  bool uses_image_tensor() const override { return false; }

  std::vector<Detection> decode(const Transform& transform) override {
    const auto [width, height] = transform.tensor;
    const Region around{-width, -height, 3 * width, 3 * height};
    return Detector::decode({transform.source, around, transform.tensor, around});
  }

  std::vector<uint8_t> pixels_;
};

}  // namespace

struct Landmarker::State {
  State(const std::vector<Model>& models, const TaskOptions& options)
      : subject(*vision::subject_of(landmark_model_among(models))),
        model(landmark_model_among(models), subject, options),
        threshold(options.threshold.value_or(0.5f)),
        top(options.top.value_or(0) > 0 ? options.top.value_or(0) : SIZE_MAX) {
    if (!options.allow.empty() || !options.deny.empty() || !options.labels.empty() || !options.label_names.empty())
      fail(ErrorCategory::invalid_argument, "landmarks have no classes, so `labels`, `allow` and `deny` do not apply");
    if (models.size() == 1) return;
    const auto found =
        std::ranges::find_if(models, [&](const Model& other) { return vision::detects(other, subject); });
    if (found == models.end()) {
      fail(ErrorCategory::invalid_argument, "{}: {} landmarks need MediaPipe's detector for that, with {} keypoints",
           names_of(models), subject.noun, subject.detector_keypoints);
    }
    detector.emplace(*found, detector_options(options)).check_pixels();
  }

  /// Looks in the crop of each of `objects`, and if `searches` wherever else the detector finds something. Afterwards
  /// `objects` are those for the next frame.
  std::vector<Landmarks> find(const Image& image, std::vector<Followed>& objects, bool searches) {
    timing = {.start = std::chrono::steady_clock::now()};
    std::vector<Landmarks> results;
    std::vector<Followed> next;
    const auto is_taken = [&](const RotatedRect& crop) {
      return std::ranges::any_of(
          next, [&](const Followed& other) { return vision::iou_of(crop.unturned(), other.crop.unturned()) > 0.5f; });
    };
    const auto look = [&](Followed object) {
      Landmarks found = model.find(image, detector ? std::optional(object.crop) : std::nullopt);
      timing.infer += model.last_timing().infer;
      object.move_to(found.points, subject);
      // Two crops may come to show the same object.
      if (!(found.score >= threshold) || !std::isnormal(object.crop.width) || is_taken(object.crop)) return;
      next.push_back(object);
      found.points.resize(subject.reported);
      results.push_back(std::move(found));
    };
    if (!detector) look({});
    for (const Followed& object : objects) look(object);
    if (detector && results.size() < top && (searches || results.size() < objects.size())) {
      for (const RotatedRect& crop : detector->find(image, subject)) {
        if (results.size() < top && !is_taken(crop)) look({crop});
      }
    }
    if (detector) objects = std::move(next);
    timing.prepare = std::chrono::steady_clock::now() - timing.start - timing.infer;
    return results;
  }

  const vision::Subject& subject;
  vision::LandmarkModel model;
  std::optional<CropFinder> detector;
  float threshold;
  size_t top;
  ForkSafeMutex mutex;
  std::vector<Followed> followed;
  int64_t frames = 0;
  Timing timing;
};

Landmarker::Landmarker(const std::filesystem::path& path, const TaskOptions& options, const ModelLimits& limits)
    : state_(std::make_unique<State>(models_at(path, limits), options)) {}

Landmarker::Landmarker(const ModelSource& first, const ModelSource& second, const TaskOptions& options)
    : state_(std::make_unique<State>(std::vector{first.model, second.model}, options)) {}

Landmarker::Landmarker(Landmarker&&) noexcept = default;
Landmarker& Landmarker::operator=(Landmarker&&) noexcept = default;
Landmarker::~Landmarker() = default;

std::vector<Landmarks> Landmarker::run(const Image& image) {
  const std::lock_guard lock(state_->mutex);
  std::vector<Followed> objects;
  std::vector<Landmarks> results = state_->find(image, objects, true);
  vision::keep_top_k(results, SIZE_MAX);
  return results;
}

std::vector<Landmarks> Landmarker::follow(const Image& frame) {
  const std::lock_guard lock(state_->mutex);
  const bool is_due = state_->frames++ % frames_between_searches == 0;
  return state_->find(frame, state_->followed, is_due || state_->followed.empty());
}

void Landmarker::reset() {
  const std::lock_guard lock(state_->mutex);
  state_->followed.clear();
  state_->frames = 0;
}

Timing Landmarker::last_timing() const {
  const std::lock_guard lock(state_->mutex);
  return state_->timing;
}

Engine& Landmarker::engine() { return state_->model.engine(); }

}  // namespace junco
