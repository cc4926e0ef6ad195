#include "ops/detection/detection_postprocess.h"

#include "base/resource_budget.h"
#include "ops/detection/greedy_nms.h"
#include "ops/elements.h"

namespace junco {
namespace {

class BoxDecoder {
 public:
  BoxDecoder(const DetectionPostProcess::Settings& settings, const Call& call)
      : settings_(settings),
        call_(call),
        offsets_(read_real(call.inputs[0], call.scratch)),
        anchors_(read_real(call.inputs[2], call.scratch)),
        boxes_(static_cast<int32_t>(call.inputs[0].shape()[1])),
        candidates_(call.scratch.take<nms::Candidate>(boxes_)),
        max_kept_(std::min<int64_t>(boxes_, settings.max_detections)) {}

  int64_t fast_nms() {
    const std::span<const nms::Candidate> kept = suppress(0, max_kept_, [&](int32_t box) { return best_score(box); });
    const std::span<nms::Candidate> labels = call_.scratch.take<nms::Candidate>(settings_.classes);
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      for (int32_t label = 0; label < settings_.classes; ++label) {
        const float value = score(kept[i].index, label);
        labels[label] = {std::isnan(value) ? -INFINITY : value, label, kept[i].index};
      }
      const int64_t shown = std::min(settings_.classes_per_detection, settings_.classes);
      std::ranges::partial_sort(labels, labels.begin() + shown, nms::ranks_before);
      for (int64_t rank = 0; rank < shown; ++rank) write(i * settings_.classes_per_detection + rank, labels[rank]);
    }
    return std::ssize(kept);
  }

  int64_t regular_nms() {
    const auto per_class = std::min<int64_t>(settings_.detections_per_class, max_kept_);
    const std::span<nms::Candidate> kept = call_.scratch.take<nms::Candidate>(settings_.max_detections + per_class);
    int64_t count = 0;
    for (int32_t label = 0; label < settings_.classes; ++label) {
      const auto survivors = suppress(label, per_class, [&](int32_t box) { return score(box, label); });
      count = std::ranges::copy(survivors, kept.begin() + count).out - kept.begin();
      std::ranges::sort(kept.first(count), nms::ranks_before);
      count = std::min(count, settings_.max_detections);
    }
    for (int64_t i = 0; i < count; ++i) write(i, kept[i]);
    return count;
  }

 private:
  /// Where a box's scores start, past any background class.
  int64_t first_score(int32_t box) const { return (box + int64_t{1}) * call_.inputs[1].shape()[2] - settings_.classes; }

  float dequantize(int32_t stored) const {
    const Quantization& quantization = call_.inputs[1].quantization();
    return static_cast<float>(stored - quantization.zero_point()) * quantization.scale();
  }

  float score(int32_t box, int32_t label) const {
    const TensorRef& scores = call_.inputs[1];
    const int64_t at = first_score(box) + label;
    return scores.type().is_float() ? scores.data<float>()[at]
                                    : dequantize(byte_value(scores.data<uint8_t>()[at], scores.dtype()));
  }

  float best_score(int32_t box) const {
    const TensorRef& scores = call_.inputs[1];
    const auto largest = [&]<typename T>(const T* all) {
      const T* row = all + first_score(box);
      T best = row[0];
      for (int64_t label = 1; label < settings_.classes; ++label) best = std::max(best, row[label]);
      return best;
    };
    if (scores.type().is_float()) return largest(scores.data<float>());
    return dequantize(scores.dtype() == DType::int8 ? largest(scores.data<int8_t>()) : largest(scores.data<uint8_t>()));
  }

  nms::Box decode(int32_t box) const {
    const float* offset = &offsets_[box * call_.inputs[0].shape()[2]];
    const float* anchor = &anchors_[box * size_t{4}];
    const auto y = static_cast<float>(static_cast<double>(offset[0]) / settings_.y_scale * anchor[2] + anchor[0]);
    const auto x = static_cast<float>(static_cast<double>(offset[1]) / settings_.x_scale * anchor[3] + anchor[1]);
    const auto half = [](double logarithm, double size) {
      return static_cast<float>(0.5 * std::exp(logarithm) * size);
    };
    const float half_height = half(static_cast<double>(offset[2]) / settings_.height_scale, anchor[2]);
    const float half_width = half(static_cast<double>(offset[3]) / settings_.width_scale, anchor[3]);
    return nms::Box::from_corners(y - half_height, x - half_width, y + half_height, x + half_width);
  }

  /// The boxes that survive NMS, best first. The next call overwrites them.
  std::span<const nms::Candidate> suppress(int32_t label, size_t max_kept, const auto& score_of) {
    size_t count = 0;
    for (int32_t box = 0; box < boxes_; ++box) {
      if (const float value = score_of(box); value >= settings_.score_threshold)
        candidates_[count++] = {value, label, box};
    }
    const auto box_of = [&](const nms::Candidate& candidate, size_t /*kept*/) { return decode(candidate.index); };
    return candidates_.first(
        nms::greedy_unsorted(candidates_.first(count), max_kept, settings_.overlap_threshold, call_.scratch, box_of));
  }

  void write(int64_t slot, const nms::Candidate& found) const {
    const nms::Box box = decode(found.index);
    std::ranges::copy(std::array{box.top, box.left, box.bottom, box.right}, call_.outputs[0].data<float>() + 4 * slot);
    call_.outputs[1].data<float>()[slot] = static_cast<float>(found.label);
    call_.outputs[2].data<float>()[slot] = found.score;
  }

  const DetectionPostProcess::Settings& settings_;
  const Call& call_;
  std::span<const float> offsets_;
  std::span<const float> anchors_;
  int32_t boxes_;
  std::span<nms::Candidate> candidates_;
  int64_t max_kept_;
};

}  // namespace

std::vector<Shape> DetectionPostProcess::infer(const Operands& in) const {
  for (size_t input = 0; input < 3; ++input) {
    require_type(in[input].type.is_float() || in[input].type.is_quantized(), in[input].type);
  }
  require_float32(in.result(0), in.result(1), in.result(2), in.result(3));
  require_rank(in[0], 3, "box encodings");
  require_rank(in[1], 3, "class scores");
  const Shape& boxes = in[0].shape;
  const Shape& scores = in[1].shape;
  require(
      boxes[0] == 1 && scores[0] == 1 && scores[1] == boxes[1] && boxes[2] >= 4 && in[2].shape == Shape{boxes[1], 4},
      "expected boxes [1, n, 4], scores [1, n, classes] and anchors [n, 4], not {}, {} and {}", boxes, scores,
      in[2].shape);
  require(settings.classes > 0 && (scores[2] == settings.classes || scores[2] == settings.classes + 1),
          "there are {} scores for each box, but {} classes", scores[2], settings.classes);
  require(settings.max_detections >= 0 && settings.classes_per_detection > 0 && settings.detections_per_class > 0,
          "max_detections ({}), max_classes_per_detection ({}) and detections_per_class ({}) must be positive",
          settings.max_detections, settings.classes_per_detection, settings.detections_per_class);
  const int64_t slots = settings.max_detections * settings.classes_per_detection;
  return {{1, slots, 4}, {1, slots}, {1, slots}, {1}};
}

void DetectionPostProcess::run(const Call& call) const {
  zero_fill(call.outputs);
  // In the worst case, the box of every score is compared with every kept box.
  ResourceBudget::spend(static_cast<double>(call.inputs[1].elements()) * static_cast<double>(settings.max_detections));
  BoxDecoder decoder(settings, call);
  const int64_t count = settings.suppress_per_class ? decoder.regular_nms() : decoder.fast_nms();
  *call.outputs[3].data<float>() = static_cast<float>(count);
}

}  // namespace junco
