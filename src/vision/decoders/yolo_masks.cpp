// Instance masks, as in YOLACT and Ultralytics' segmenters. A mask is where a weighted sum of the model's prototype
// maps is positive, inside the object's box.

#include <numeric>

#include "base/fail.h"
#include "vision/decoders/map_sampling.h"
#include "vision/decoders/outline.h"
#include "vision/decoders/spatial_map.h"
#include "vision/decoders/yolo.h"

namespace junco::vision {
namespace {

/// The pixels whose centres lie in a box.
Region pixels_in(const Box& box) {
  const auto edge = [](float position) { return static_cast<int>(std::ceil(position - 0.5f)); };
  return {edge(box.x), edge(box.y), edge(box.x + box.width) - edge(box.x), edge(box.y + box.height) - edge(box.y)};
}

InstanceMask mask_in(const Region& region, const Transform& transform, const SpatialMap& map, const float* prototypes,
                     std::span<const float> weights) {
  InstanceMask mask{transform.source, region, std::vector<uint8_t>(size_t{1} * region.width * region.height)};
  if (mask.pixels.empty()) return mask;
  const auto logit = [&](int x, int y) {
    const int64_t cell = int64_t{y} * map.size.width + x;
    if (!map.channels_first)
      return std::inner_product(weights.begin(), weights.end(), prototypes + cell * map.channels, 0.0f);
    float sum = 0;
    for (int64_t channel = 0; channel < map.channels; ++channel)
      sum += weights[channel] * prototypes[channel * map.cells() + cell];
    return sum;
  };
  resample_map(transform, map.size, region, logit, [&](int y, std::span<const float> row) {
    std::ranges::transform(row, &mask.pixels[size_t{1} * y * region.width], [](float value) { return value > 0; });
  });
  return mask;
}

}  // namespace

void add_instance_masks(TaskContext& context, const YoloTable& table, BoxLayout& layout) {
  const size_t position = 1 - table.position;
  const Shape shape = context.outputs[position].shape;
  const std::optional<SpatialMap> map = spatial_map_of(context.outputs[position], context.input);
  if (!map || map->channels != table.extra_columns) return;
  context.note("masks", text("{} prototypes, {} by {}", map->channels, map->size.width, map->size.height));
  layout.complete = [=, table = table, map = *map](std::span<const Tensor> outputs,
                                                   std::span<const Candidate> candidates, const Transform& transform,
                                                   std::span<Detection> detections) mutable {
    if (candidates.empty()) return;
    table.update_rows(outputs[table.position]);
    const FloatView numbers(outputs[table.position], table.shape);
    const FloatView prototypes(outputs[position], shape);
    std::vector<float> weights(map.channels);
    for (size_t at = 0; at < candidates.size(); ++at) {
      for (int64_t channel = 0; channel < map.channels; ++channel)
        weights[channel] = table.at(numbers, candidates[at].row, table.columns - map.channels + channel);
      Detection& found = detections[at];
      found.polygon =
          outline_of(found.mask.emplace(mask_in(pixels_in(found.box), transform, map, prototypes.data(), weights)));
    }
  };
}

}  // namespace junco::vision
