#include "ops/detection/non_max_suppression.h"

#include "base/resource_budget.h"
#include "ops/detection/greedy_nms.h"

namespace junco {
namespace {

/// TensorFlow's greedy NMS of one class. Box i starts at `boxes + i * stride`.
size_t tensorflow_nms(std::span<nms::Candidate> candidates, const float* boxes, int64_t stride, int64_t max_kept,
                      float iou_threshold, Scratch& scratch) {
  return nms::greedy_unsorted(candidates, std::max<int64_t>(max_kept, 0), iou_threshold, scratch,
                              [&](const nms::Candidate& candidate, size_t kept) {
                                ResourceBudget::spend(static_cast<double>(kept));
                                return nms::Box::from_any_corners(boxes + candidate.index * stride);
                              });
}

}  // namespace

void NonMaxSuppression::run(const Call& call) const {
  const auto input = [&](size_t position) { return call.inputs[position].data<const float>(); };
  const float sigma = soft ? *input(5) : 0;
  if (sigma < 0) fail(ErrorCategory::runtime, "the soft NMS sigma must not be negative, but is {}", sigma);
  zero_fill(call.outputs);
  const std::span scores(input(1), call.inputs[1].elements());
  const std::span selected(call.output().data<int32_t>(), call.output().elements());
  *call.outputs.back().data<int32_t>() = nms::soft(input(0), scores, *input(3), *input(4), sigma,
                                                   call.scratch.take<nms::SoftCandidate>(scores.size()).data(),
                                                   selected, soft ? call.outputs[1].data<float>() : nullptr);
}

void TfNonMaxSuppression::run(const Call& call) const {
  const auto input = [&](size_t position) { return call.inputs[position].data<const float>(); };
  zero_fill(call.outputs);
  const std::span<nms::Candidate> found = call.scratch.take<nms::Candidate>(call.inputs[1].elements());
  size_t count = 0;
  for (int32_t index = 0; index < std::ssize(found); ++index) {
    if (input(1)[index] > *input(4)) found[count++] = {input(1)[index], 0, index};
  }
  count = tensorflow_nms(found.first(count), input(0), 4, call.output().elements(), *input(3), call.scratch);
  std::ranges::transform(found.first(count), call.output().data<int32_t>(), &nms::Candidate::index);
  *call.outputs[1].data<int32_t>() = static_cast<int32_t>(count);
}

void CombinedNonMaxSuppression::run(const Call& call) const {
  const auto input = [&](size_t position) { return call.inputs[position].data<const float>(); };
  zero_fill(call.outputs);
  const Shape& shape = call.inputs[1].shape();
  const int64_t stride = 4 * call.inputs[0].shape()[2];
  const int64_t per_class = read_as<int64_t>(call.inputs[2], call.scratch)[0];
  const size_t max_total = call.output().shape()[1];
  const std::span<nms::Candidate> found = call.scratch.take<nms::Candidate>(shape[1] * shape[2]);
  for (int64_t image = 0; image < shape[0]; ++image) {
    const auto boxes = [&](int64_t label) {
      return input(0) + image * shape[1] * stride + (stride > 4 ? 4 * label : 0);
    };
    size_t kept = 0;
    for (int32_t label = 0; label < shape[2]; ++label) {
      size_t count = 0;
      for (int32_t index = 0; index < shape[1]; ++index) {
        const float score = input(1)[(image * shape[1] + index) * shape[2] + label];
        if (score > *input(5)) found[kept + count++] = {score, label, index};
      }
      kept += tensorflow_nms(found.subspan(kept, count), boxes(label), stride, per_class, *input(4), call.scratch);
    }
    std::ranges::sort(found.first(kept), nms::ranks_before);
    kept = std::min(kept, max_total);
    for (size_t slot = image * max_total; const nms::Candidate& best : found.first(kept)) {
      const float* box = boxes(best.label) + best.index * stride;
      std::transform(box, box + 4, call.outputs[0].data<float>() + 4 * slot,
                     [&](float at) { return clip_boxes ? std::clamp(at, 0.0f, 1.0f) : at; });
      call.outputs[1].data<float>()[slot] = best.score;
      call.outputs[2].data<float>()[slot++] = static_cast<float>(best.label);
    }
    call.outputs[3].data<int32_t>()[image] = static_cast<int32_t>(kept);
  }
}

}  // namespace junco
