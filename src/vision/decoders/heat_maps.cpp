// Pose models without their decoding. Each keypoint has a heat map. PoseNet adds offsets within a cell, and perhaps
// displacements along the skeleton; MoveNet adds offsets, a map of people's centres, and keypoints regressed from them.

#include "base/fail.h"
#include "base/posenet.h"
#include "vision/decoders/boxes.h"
#include "vision/decoders/pose.h"
#include "vision/decoders/spatial_map.h"

namespace junco::vision {
namespace {

constexpr int64_t body_parts = posenet::keypoints;

/// The outputs that are NHWC maps of the same size as one with a channel for each of COCO's keypoints.
struct PoseMaps {
  static std::optional<PoseMaps> of(const TaskContext& context) {
    const auto heat = std::ranges::find_if(context.outputs, [](const TensorInfo& info) {
      return info.shape.rank() == 4 && info.shape[0] == 1 && info.shape[3] == body_parts && info.shape[1] > 1 &&
             info.shape[2] > 1;
    });
    if (heat == context.outputs.end()) return std::nullopt;
    PoseMaps maps{heat->shape[1], heat->shape[2]};
    for (size_t position = 0; position < context.outputs.size(); ++position) {
      const TensorInfo& info = context.outputs[position];
      if (info.shape == maps.shape(info.shape.back()) && holds_numbers(info.dtype))
        maps.by_channels[info.shape.back()].push_back(position);
    }
    return maps.count(body_parts) == 1 && maps.count(2 * body_parts) > 0 ? std::optional(maps) : std::nullopt;
  }

  Shape shape(int64_t channels) const { return {1, height, width, channels}; }
  size_t count(int64_t channels) const { return by_channels.contains(channels) ? by_channels.at(channels).size() : 0; }
  size_t position(int64_t channels, size_t index = 0) const { return by_channels.at(channels)[index]; }

  FloatView view(std::span<const Tensor> outputs, int64_t channels, size_t index = 0) const {
    return {outputs[position(channels, index)], shape(channels)};
  }

  Point cell_at(int64_t cell) const {
    const int64_t row = cell / width;
    return {static_cast<float>(cell % width), static_cast<float>(row)};
  }

  int64_t height;
  int64_t width;
  std::map<int64_t, std::vector<size_t>> by_channels = {};
};

Pose pose_of(std::vector<Keypoint> keypoints) {
  float sum = 0;
  for (const Keypoint& point : keypoints) sum += point.score;
  return {sum / static_cast<float>(keypoints.size()), std::move(keypoints)};
}

/// The mean of `measure` over one channel of a probe's map, or with a step of 1 over all of them.
template <typename Measure>
float mean_over(const std::vector<float>& numbers, size_t first, size_t step, const Measure& measure) {
  float sum = 0;
  for (size_t at = first; at < numbers.size(); at += step) sum += measure(numbers[at]);
  return sum * static_cast<float>(step) / static_cast<float>(numbers.size());
}

/// PoseNet's cells lie on the pixels that are multiples of its stride, and its offsets are in pixels.
float posenet_stride(const PoseMaps& maps, Size input) {
  return std::round(static_cast<float>(input.width - 1) / static_cast<float>(maps.width - (input.width % 2)));
}

PoseLayout single_posenet(const PoseMaps& maps, float stride, ScoreEncoding encoding) {
  const auto find = [=](std::span<const Tensor> outputs, float /*threshold*/) {
    const FloatView heat = maps.view(outputs, body_parts);
    const FloatView offsets = maps.view(outputs, 2 * body_parts);
    std::vector<Keypoint> points;
    for (int64_t part = 0; part < body_parts; ++part) {
      const auto [cell, score] = arg_max(heat.data() + part, maps.height * maps.width, body_parts);
      const float* offset = offsets.data() + 2 * body_parts * cell + part;
      const Point at = maps.cell_at(cell);
      points.push_back({{}, at.x * stride + offset[body_parts], at.y * stride + offset[0], encoding(score)});
    }
    return std::vector{pose_of(std::move(points))};
  };
  return {find, body_parts};
}

PoseLayout multi_posenet(PoseMaps maps, float stride, ScoreEncoding encoding, ProbeRunner& probes) {
  constexpr int64_t half = int64_t{2} * posenet::edges;
  constexpr size_t most_people = 20;
  constexpr float radius_in_pixels = 20;
  const bool is_split = maps.count(half) == 2;
  if (is_split) {
    // Forward displacements lead down the body, as from the left shoulder to the left hip.
    constexpr size_t shoulder_to_hip = 7;
    std::ranges::sort(maps.by_channels[half], std::greater(), [&](size_t position) {
      return mean_over(probes.numbers(position), shoulder_to_hip, half, std::identity());
    });
  }
  const auto find = [=](std::span<const Tensor> outputs, float threshold) {
    const FloatView heat = maps.view(outputs, body_parts);
    std::vector<float> logits(heat.all().begin(), heat.all().end());
    for (float& logit : std::span(logits).first(encoding.logits ? 0 : logits.size()))
      logit = -std::log(1 / std::clamp(logit, 1e-6f, 1 - 1e-6f) - 1);
    std::vector<float> displacements(maps.shape(2 * half).elements());
    for (int side = 0; side < 2; ++side) {
      const FloatView own = is_split ? maps.view(outputs, half, side) : maps.view(outputs, 2 * half);
      for (int64_t cell = 0; cell < maps.height * maps.width; ++cell)
        std::copy_n(own.data() + (is_split ? cell : 2 * cell + side) * half, half,
                    &displacements[(2 * cell + side) * half]);
    }
    const FloatView offsets = maps.view(outputs, 2 * body_parts);
    const posenet::PoseDecoder decoder({logits, maps.shape(body_parts), 1},
                                       {offsets.all(), maps.shape(2 * body_parts), 1 / stride},
                                       {displacements, maps.shape(2 * half), 1 / stride},
                                       std::clamp(threshold, 0.0f, 0.99f), radius_in_pixels / stride);
    std::vector<posenet::Pose> found(most_people);
    std::vector<posenet::Root> peaks(logits.size());
    return map_to_vector(decoder.find_poses(found, peaks), [&](const posenet::Pose& pose) {
      Pose result{pose.score};
      for (int64_t part = 0; part < body_parts; ++part)
        result.keypoints.push_back({{}, pose.points[part].x * stride, pose.points[part].y * stride, pose.scores[part]});
      return result;
    });
  };
  return {find, body_parts};
}

/// Takes the person nearest the middle, and for each keypoint the peak nearest to where that person's regression leads.
PoseLayout raw_movenet(PoseMaps maps, Size input, ScoreEncoding encoding, ScoreEncoding of_centers,
                       ProbeRunner& probes) {
  // Offsets stay near their cell, while regressions span the body.
  std::ranges::sort(maps.by_channels[2 * body_parts], {}, [&](size_t position) {
    return mean_over(probes.numbers(position), 0, 1, [](float number) { return std::abs(number); });
  });
  const float stride = static_cast<float>(input.width) / static_cast<float>(maps.width);
  const auto best_near = [maps](Point target, const auto& score_at) {
    constexpr float bias = 1.8f;
    std::pair<float, int64_t> best(-INFINITY, 0);
    for (int64_t cell = 0; cell < maps.height * maps.width; ++cell) {
      const Point at = maps.cell_at(cell);
      const float weighted = score_at(cell) / (std::hypot(at.x - target.x, at.y - target.y) + bias);
      if (weighted > best.first) best = {weighted, cell};
    }
    return best.second;
  };
  const auto find = [=](std::span<const Tensor> outputs, float /*threshold*/) {
    const FloatView centers = maps.view(outputs, 1);
    const FloatView heat = maps.view(outputs, body_parts);
    const FloatView offsets = maps.view(outputs, 2 * body_parts, 0);
    const FloatView regressions = maps.view(outputs, 2 * body_parts, 1);
    const auto moved = [&](const FloatView& by, int64_t cell, int64_t part) {
      const float* offset = by.data() + 2 * (cell * body_parts + part);
      return Point{maps.cell_at(cell).x + offset[1], maps.cell_at(cell).y + offset[0]};
    };
    const Point middle{static_cast<float>(maps.width) / 2, static_cast<float>(maps.height) / 2};
    const int64_t center = best_near(middle, [&](int64_t cell) { return of_centers(centers[cell]); });
    std::vector<Keypoint> points;
    for (int64_t part = 0; part < body_parts; ++part) {
      const auto score_at = [&](int64_t cell) { return encoding(heat[cell * body_parts + part]); };
      const int64_t cell = best_near(moved(regressions, center, part), score_at);
      const Point point = moved(offsets, cell, part);
      points.push_back({{}, point.x * stride, point.y * stride, score_at(cell)});
    }
    return std::vector{pose_of(std::move(points))};
  };
  return {find, body_parts};
}

/// One person, whose keypoints are the peaks of the maps.
std::optional<PoseLayout> peaks_layout(TaskContext& context) {
  const TensorInfo output = context.outputs[0];
  const std::optional<SpatialMap> map = spatial_map_of(output, context.input);
  const bool is_asked = context.options.layout == "heatmaps";
  if (!map || !holds_numbers(output.dtype) || (!is_asked && map->channels != body_parts)) return std::nullopt;
  ProbeRunner probes(context);
  if (!is_asked && analyze_map(context, GraphTracer(context), probes, 0).kind != MapKind::heat_maps)
    return std::nullopt;
  context.check_layout({"heatmaps"});
  context.configure_preprocessing({.aspect = Aspect::fit});
  // Maps that were trained to be Gaussians have no sigmoid, and stray a little beyond 0 to 1.
  const ScoreEncoding encoding{.logits = Range::of(probes.numbers(0)).low < -1};
  context.note("layout", text("heatmaps, {} by {}{}", map->size.width, map->size.height, encoding.description()));
  const auto find = [=, map = *map, input = context.input.size](std::span<const Tensor> outputs, float /*threshold*/) {
    const FloatView heat(outputs[0], output.shape);
    const auto middle = [](int cell, int cells, int pixels) {
      return (static_cast<float>(cell) + 0.5f) * static_cast<float>(pixels) / static_cast<float>(cells);
    };
    std::vector<Keypoint> points;
    for (int64_t part = 0; part < map.channels; ++part) {
      const auto [cell, score] = arg_max(heat.data() + map.index(0, part), map.cells(), map.index(1, 0));
      points.push_back({{},
                        middle(cell % map.size.width, map.size.width, input.width),
                        middle(cell / map.size.width, map.size.height, input.height),
                        std::clamp(encoding(score), 0.0f, 1.0f)});
    }
    return std::vector{pose_of(std::move(points))};
  };
  return PoseLayout{find, map->channels};
}

}  // namespace

std::optional<PoseLayout> heat_map_layout(TaskContext& context) {
  if (context.outputs.size() == 1) return peaks_layout(context);
  const std::optional<PoseMaps> maps = PoseMaps::of(context);
  if (!maps) return std::nullopt;
  context.check_layout({"heatmaps"});
  const bool is_movenet = maps->count(2 * body_parts) == 2 && maps->count(1) == 1;
  if (!is_movenet && maps->count(2 * body_parts) > 1) return std::nullopt;
  context.configure_preprocessing(is_movenet ? movenet_defaults : posenet_defaults);
  ProbeRunner probes(context);
  const auto encoding_of = [&](int64_t channels) {
    return ScoreEncoding{.logits = gives_logits(context, probes, maps->position(channels))};
  };
  const bool is_multi = maps->count(int64_t{2} * posenet::edges) == 2 || maps->count(int64_t{4} * posenet::edges) == 1;
  context.note("layout", text("heatmaps of {}, {} by {}, {}", is_movenet ? "MoveNet" : "PoseNet", maps->width,
                              maps->height, is_multi ? "several people" : "one person"));
  if (is_movenet) return raw_movenet(*maps, context.input.size, encoding_of(body_parts), encoding_of(1), probes);
  const float stride = posenet_stride(*maps, context.input.size);
  return is_multi ? multi_posenet(*maps, stride, encoding_of(body_parts), probes)
                  : single_posenet(*maps, stride, encoding_of(body_parts));
}

}  // namespace junco::vision
