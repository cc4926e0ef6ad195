// Edge Impulse's FOMO: a coarse grid of class scores, with the background as class 0, that marks the centres of
// objects. Neighbouring cells of one class are one object, whose box is those cells and not its true size.

#include "base/fail.h"
#include "vision/decoders/boxes.h"
#include "vision/decoders/spatial_map.h"

namespace junco::vision {
namespace {

/// Each cell's best class other than the background, and its score.
std::vector<std::pair<int, float>> best_objects(const SpatialMap& map, const float* numbers, bool are_logits) {
  std::vector<std::pair<int, float>> best(map.cells());
  std::vector<float> scores(map.channels);
  for (int64_t cell = 0; cell < map.cells(); ++cell) {
    for (int64_t channel = 0; channel < map.channels; ++channel) scores[channel] = numbers[map.index(cell, channel)];
    if (are_logits) softmax(scores);
    best[cell] = arg_max(scores.data() + 1, map.channels - 1);
    ++best[cell].first;
  }
  return best;
}

std::vector<Candidate> join_cells(std::vector<std::pair<int, float>> cells, Size grid, float stride, float threshold) {
  std::vector<Candidate> candidates;
  for (int start = 0; start < std::ssize(cells); ++start) {
    const int id = cells[start].first;
    if (id == 0 || !(cells[start].second >= threshold)) continue;
    Point low{INFINITY, INFINITY};
    Point high;
    float score = 0;
    for (std::vector pending{std::pair(start % grid.width, start / grid.width)}; !pending.empty();) {
      const auto [x, y] = pending.back();
      pending.pop_back();
      if (x < 0 || y < 0 || x >= grid.width || y >= grid.height) continue;
      auto& [own_id, own_score] = cells[y * grid.width + x];
      if (own_id != id || !(own_score >= threshold)) continue;
      own_id = 0;
      score = std::max(score, own_score);
      const Point corner{static_cast<float>(x) * stride, static_cast<float>(y) * stride};
      low = {std::min(low.x, corner.x), std::min(low.y, corner.y)};
      high = {std::max(high.x, corner.x + stride), std::max(high.y, corner.y + stride)};
      for (int near = 0; near < 9; ++near) pending.emplace_back(x + near % 3 - 1, y + near / 3 - 1);
    }
    candidates.push_back({id, score, Box::between(low, high)});
  }
  return candidates;
}

}  // namespace

bool has_fomo_output(const TaskContext& context) {
  if (context.outputs.size() != 1 || !holds_numbers(context.outputs[0].dtype)) return false;
  const std::optional<SpatialMap> map = spatial_map_of(context.outputs[0], context.input);
  return map && map->channels >= 2 && map->channels <= max_segment_classes &&
         (is_coarse(*map, context.input.size) || context.options.layout == "fomo");
}

std::optional<BoxLayout> fomo_layout(TaskContext& context) {
  const Shape shape = context.outputs[0].shape;
  const SpatialMap map = *spatial_map_of(context.outputs[0], context.input);
  ProbeRunner probes(context);
  const bool are_logits = gives_logits(context, probes, 0);
  const std::vector<float> numbers = probes.numbers(0);
  int64_t empty_cells = 0;
  for (int64_t cell = 0; cell < map.cells(); ++cell) {
    const auto [id, score] = arg_max(&numbers[map.index(cell, 0)], map.channels, map.index(0, 1));
    empty_cells += id == 0 && (are_logits || score >= 0.5f) ? 1 : 0;
  }
  if (context.options.layout.empty() && 10 * empty_cells < 7 * map.cells()) return std::nullopt;
  context.note("layout", text("fomo, {} by {} cells, {} classes{}", map.size.width, map.size.height, map.channels - 1,
                              ScoreEncoding{.logits = are_logits}.description()));
  const float stride = static_cast<float>(context.input.size.width) / static_cast<float>(map.size.width);
  const auto find = [=](std::span<const Tensor> outputs, float threshold) {
    return join_cells(best_objects(map, FloatView(outputs[0], shape).data(), are_logits), map.size, stride, threshold);
  };
  return BoxLayout{find, {map.channels, Classes::Kind::segments}, 0.5f};
}

}  // namespace junco::vision
