#include "ops/detection/posenet.h"

#include "base/posenet.h"
#include "base/resource_budget.h"
#include "ops/elements.h"

namespace junco {
namespace {

using posenet::edges;
using posenet::GridPoint;
using posenet::keypoints;

posenet::FeatureMap map_of(const TensorRef& tensor, float unit, Scratch& scratch) {
  return {read_real(tensor, scratch), tensor.shape(), unit};
}

}  // namespace

std::vector<Shape> PosenetDecoder::infer(const Operands& in) const {
  constexpr std::array<int64_t, 4> channels{keypoints, int64_t{2} * keypoints, int64_t{4} * edges,
                                            int64_t{2} * keypoints};
  require_rank(in[0], 4, "heatmaps");
  const int64_t height = in[0].shape[1];
  const int64_t width = in[0].shape[2];
  // Positions are floats, which must hold every cell's index.
  require(std::max(height, width) <= 1 << 24, "its heatmaps, of {} x {}, are too large", height, width);
  const size_t maps = in.has(3) ? 4 : 3;
  for (size_t map = 0; map < maps; ++map) {
    require_real(in[map].type);
    const Shape wanted{1, height, width, channels[map]};
    require(in[map].shape == wanted, "input {} has shape {}, but must have shape {}", map, in[map].shape, wanted);
  }
  for (size_t output = 0; output <= maps; ++output) require_float32(in.result(output));
  require(settings.max_poses >= 0 && settings.stride > 0, "max_detections ({}) and the stride ({}) must be positive",
          settings.max_poses, settings.stride);
  const int64_t slots = settings.max_poses;
  std::vector<Shape> shapes{
      {1, slots, keypoints, 2}, {1, slots, keypoints}, {1, slots}, {1}, {1, slots, height, width}};
  shapes.resize(maps + 1);
  return shapes;
}

void PosenetDecoder::run(const Call& call) const {
  zero_fill(call.outputs);
  ResourceBudget::spend(static_cast<double>(call.inputs[0].elements()) * static_cast<double>(settings.max_poses));
  const auto stride = static_cast<float>(settings.stride);
  const float cell = 1 / stride;
  Scratch& scratch = call.scratch;
  const posenet::PoseDecoder decoder(map_of(call.inputs[0], 1, scratch), map_of(call.inputs[1], cell, scratch),
                                     map_of(call.inputs[2], cell, scratch), settings.score_threshold,
                                     settings.radius * cell);
  const std::span<const posenet::Pose> poses = decoder.find_poses(
      scratch.take<posenet::Pose>(settings.max_poses), scratch.take<posenet::Root>(call.inputs[0].elements()));
  for (size_t slot = 0; slot < poses.size(); ++slot) {
    std::ranges::transform(poses[slot].points, call.outputs[0].data<GridPoint>() + slot * keypoints,
                           [&](GridPoint point) {
                             return GridPoint{point.y * stride, point.x * stride};
                           });
    std::ranges::copy(poses[slot].scores, call.outputs[1].data<float>() + slot * keypoints);
    call.outputs[2].data<float>()[slot] = poses[slot].score;
  }
  *call.outputs[3].data<float>() = static_cast<float>(poses.size());
  if (call.input(3))
    posenet::PoseDecoder::write_masks(map_of(call.inputs[3], cell, scratch), poses, call.outputs[4].data<float>());
}

}  // namespace junco
