#include "ops/detection/batched_nms.h"

#include "ops/detection/greedy_nms.h"

namespace junco {

void BatchedNms::run(const DynamicCall& call) const {
  const Shape& shape = call.inputs[1].shape();
  const int64_t count = shape[2];
  const int64_t limit = std::clamp<int64_t>(*call.inputs[2].data<int64_t>(), 0, count);
  const int64_t lists = limit > 0 ? shape[0] * shape[1] : 0;
  const std::span<nms::Candidate> candidates = call.scratch.take<nms::Candidate>(count);
  const std::span<std::array<int32_t, 2>> kept = call.scratch.take<std::array<int32_t, 2>>(lists * limit);
  int64_t total = 0;
  for (int32_t list = 0; list < lists; ++list) {
    const float* scores = call.inputs[1].data<float>() + list * count;
    const float* corners = call.inputs[0].data<float>() + list / shape[1] * count * 4;
    size_t above = 0;
    for (int32_t box = 0; box < count; ++box) {
      if (scores[box] > *call.inputs[4].data<float>()) candidates[above++] = {scores[box], 0, box};
    }
    const size_t found =
        nms::greedy_unsorted(candidates.first(above), limit, *call.inputs[3].data<float>(), call.scratch,
                             [&](const nms::Candidate& candidate, size_t /*kept*/) {
                               return nms::Box::from_any_corners(corners + int64_t{4} * candidate.index);
                             });
    for (const nms::Candidate& candidate : candidates.first(found)) kept[total++] = {list, candidate.index};
  }
  auto* rows = call.outputs[0]->resize({total, 3}).data<int64_t>();
  for (const auto& [list, box] : kept.first(total))
    rows = std::ranges::copy(std::array<int64_t, 3>{list / shape[1], list % shape[1], box}, rows).out;
}

}  // namespace junco
