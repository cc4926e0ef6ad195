#include "vision/decoders/boxes.h"

#include <map>

#include "base/fail.h"
#include "vision/geometry.h"

namespace junco::vision {
namespace {

// Fractions overshoot 1 a little, and no model keeps all that it finds within two pixels of a corner.
constexpr float largest_fraction = 2;

}  // namespace

void CoordinateUnit::learn(float farthest) {
  if (!in_pixels_ && farthest > 0) in_pixels_ = farthest > largest_fraction;
}

void CoordinateUnit::learn(std::span<const BoxCoords> boxes, bool are_corners) {
  // Some of a network's anchors give boxes that are several times the input, but never all of them.
  constexpr float largest_side = 3;
  float smallest = INFINITY;
  for (const auto& [x, y, third, fourth] : boxes) {
    const float side = are_corners ? std::max(third - x, fourth - y) : std::max(third, fourth);
    if (side > 0) smallest = std::min(smallest, side);
  }
  learn(std::isfinite(smallest) && smallest > largest_side ? smallest : farthest_center(boxes, are_corners));
}

Point CoordinateUnit::factors(Size input) const {
  return is_pixels() ? Point{1, 1} : Point{static_cast<float>(input.width), static_cast<float>(input.height)};
}

void CoordinateUnit::check(Point center) const {
  if (const float farthest = std::max(center.x, center.y);
      !is_pixels() && farthest > 2 * largest_fraction && std::isfinite(farthest))
    fail(ErrorCategory::runtime, "the model gave a box at {:g}, where it had given fractions of its input", farthest);
}

std::vector<BoxCoords> box_coords_of(std::span<const float> numbers) {
  std::vector<BoxCoords> boxes(numbers.size() / 4);
  for (size_t row = 0; row < boxes.size(); ++row) std::copy_n(&numbers[4 * row], 4, boxes[row].begin());
  return boxes;
}

float farthest_center(std::span<const BoxCoords> boxes, bool are_corners) {
  float farthest = 0;
  for (const BoxCoords& box : boxes) {
    for (const int axis : {0, 1}) {
      const float center = are_corners ? (box[axis] + box[axis + 2]) / 2 : box[axis];
      if (std::isfinite(center)) farthest = std::max(farthest, center);
    }
  }
  return farthest;
}

bool are_varied(std::span<const BoxCoords> boxes) {
  constexpr size_t fewest = 16;
  return boxes.size() >= fewest &&
         fraction_of(boxes.subspan(1), [](const BoxCoords& box) { return box != *(&box - 1); }) > 0.5;
}

bool are_corners(std::span<const BoxCoords> boxes) {
  return are_varied(boxes) &&
         fraction_of(boxes, [](const BoxCoords& box) { return box[2] > box[0] && box[3] > box[1]; }) > 0.9;
}

bool are_offsets(std::span<const BoxCoords> boxes, Size input) {
  const float farthest = farthest_center(boxes, false);
  if (farthest > static_cast<float>(std::max(input.width, input.height)) / 4) return false;
  const auto is_outside = [](const BoxCoords& box) { return std::min(box[0], box[1]) < -0.1f; };
  return fraction_of(boxes, is_outside) > 0.05 || (farthest > largest_fraction && are_varied(boxes));
}

bool gives_logits(const TaskContext& context, ProbeRunner& probes, size_t position) {
  const FinalOp final_op = GraphTracer(context).final_op(context.outputs[position]);
  if (final_op == FinalOp::sigmoid || final_op == FinalOp::softmax) return false;
  return final_op == FinalOp::linear || !holds_scores(Range::of(probes.numbers(position)));
}

void ask_for_boxes_and_scores(const TaskContext& context) {
  context.refuse(text("gives {}; for `detect`, name the boxes and then the scores with the option `outputs`",
                      context.output_shapes()));
}

std::vector<TablePair> pairs_of_tables(const std::vector<TensorInfo>& outputs) {
  std::map<int64_t, std::vector<size_t>, std::greater<>> by_rows;
  for (size_t position = 0; position < outputs.size(); ++position) {
    const Shape& shape = outputs[position].shape;
    if (shape.rank() != 3 || shape[0] != 1 || shape[2] == 0 || !holds_numbers(outputs[position].dtype)) return {};
    by_rows[shape[1]].push_back(position);
  }
  std::vector<TablePair> pairs;
  for (const auto& [rows, positions] : by_rows) {
    if (positions.size() != 2 || std::max(outputs[positions[0]].shape[2], outputs[positions[1]].shape[2]) < 4)
      return {};
    pairs.push_back({positions[0], positions[1]});
  }
  return pairs;
}

Box box_from_distributions(const float* logits, int bins, Point center, float stride) {
  const auto reach = [&](int side) {
    const std::span own(logits + side * bins, bins);
    const float largest = std::ranges::max(own);
    float sum = 0;
    float moment = 0;
    for (int bin = 0; bin < bins; ++bin) {
      const float weight = std::exp(own[bin] - largest);
      sum += weight;
      moment += weight * static_cast<float>(bin);
    }
    return moment / sum * stride;
  };
  return Box::between({center.x - reach(0), center.y - reach(1)}, {center.x + reach(2), center.y + reach(3)});
}

void apply_nms(std::vector<Candidate>& candidates, float overlap, size_t most) {
  std::map<int, std::vector<nms::Box>> kept_by_class;
  size_t count = 0;
  for (size_t i = 0; i < candidates.size() && count < most; ++i) {
    const nms::Box box = corners_of(candidates[i].box);
    std::vector<nms::Box>& kept = kept_by_class[candidates[i].id];
    if (std::ranges::any_of(kept, [&](const nms::Box& other) { return nms::iou_exceeds(box, other, overlap); }))
      continue;
    kept.push_back(box);
    candidates[count++] = candidates[i];
  }
  candidates.resize(count);
}

}  // namespace junco::vision
