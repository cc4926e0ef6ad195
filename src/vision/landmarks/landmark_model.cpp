#include "vision/landmarks/landmark_model.h"

#include "vision/decoders/boxes.h"

namespace junco::vision {
namespace {

/// Moves a point to the centre of mass of its heat map nearby, if that map is confident there.
void refine(Landmark& point, const float* logits, const Shape& shape, Size input) {
  constexpr int64_t reach = 3;
  const Point cell{static_cast<float>(input.width) / static_cast<float>(shape[2]),
                   static_cast<float>(input.height) / static_cast<float>(shape[1])};
  if (!(point.x >= 0 && point.y >= 0 && point.x < static_cast<float>(input.width) &&
        point.y < static_cast<float>(input.height)))
    return;
  const auto column = static_cast<int64_t>(point.x / cell.x);
  const auto row = static_cast<int64_t>(point.y / cell.y);
  float total = 0;
  float peak = 0;
  Point moment;
  for (int64_t y = std::max<int64_t>(row - reach, 0); y < std::min(row + reach + 1, shape[1]); ++y) {
    for (int64_t x = std::max<int64_t>(column - reach, 0); x < std::min(column + reach + 1, shape[2]); ++x) {
      const float weight = sigmoid(logits[(y * shape[2] + x) * shape[3]]);
      total += weight;
      peak = std::max(peak, weight);
      moment = {moment.x + weight * static_cast<float>(x), moment.y + weight * static_cast<float>(y)};
    }
  }
  if (peak < 0.5f) return;
  point.x = moment.x / total * cell.x;
  point.y = moment.y / total * cell.y;
}

}  // namespace

LandmarkModel::LandmarkModel(const Model& model, const Subject& subject, const TaskOptions& options)
    : TaskBase(model, options), subject_(subject) {
  TaskContext& own = context();
  own.configure_preprocessing(landmark_defaults);
  check_pixels();
  ProbeRunner probes(own);
  std::vector<size_t> tables;
  std::vector<size_t> scores;
  for (size_t position = 0; position < own.outputs.size(); ++position) {
    const Shape& shape = own.outputs[position].shape;
    if (shape.elements() == subject.points * subject.columns) tables.push_back(position);
    if (shape.elements() == 1) scores.push_back(position);
    if (shape.rank() == 4 && shape[1] > 1 && shape[3] == subject.points) heat_maps_ = position;
  }
  if (tables.empty() || scores.empty()) own.refuse_outputs(", which are not landmarks and a score");
  // Converters reorder outputs. Pixels are larger numbers than a hand's metres, and the probe shows nothing present.
  const auto largest = [&](size_t position) { return Range::of(probes.numbers(position)).high; };
  points_ = tables.size() == 1 ? tables[0] : std::ranges::max(tables, {}, largest);
  if (scores.size() > 1) std::ranges::stable_sort(scores, {}, largest);
  presence_ = scores[0];
  if (subject.noun == "hand" && scores.size() == 2) handedness_ = scores[1];
  encoding_.logits = gives_logits(own, probes, presence_);
}

Landmarks LandmarkModel::find(const Image& image, const std::optional<RotatedRect>& crop) {
  const Size input = image_input().size;
  if (crop) crop_rotated(image, *crop, input, pixels_);
  Landmarks found;
  run_stages(crop ? Image::view(pixels_, PixelFormat::rgb, input) : image, {}, [&](const Transform& transform) {
    found = decode();
    const float scale = crop ? crop->width / static_cast<float>(input.width)
                             : static_cast<float>(transform.crop.width) / static_cast<float>(transform.placed.width);
    for (Landmark& point : found.points) {
      const Point at =
          crop
              ? crop->to_source({point.x / static_cast<float>(input.width), point.y / static_cast<float>(input.height)})
              : transform.to_source(Point{point.x, point.y});
      point.x = at.x;
      point.y = at.y;
      point.z *= scale * subject_.depth_scale;
    }
  });
  return found;
}

Landmarks LandmarkModel::decode() {
  const std::vector<Tensor> tensors = outputs();
  const auto view = [&](size_t position) { return FloatView(tensors[position], context().outputs[position].shape); };
  Landmarks found{checked_score(encoding_(view(presence_)[0])), {}, std::string(subject_.noun)};
  if (handedness_) found.label = view(*handedness_)[0] > 0.5f ? "right hand" : "left hand";
  const FloatView numbers = view(points_);
  for (int64_t index = 0; index < subject_.points; ++index) {
    const float* row = numbers.data() + index * subject_.columns;
    found.points.push_back(
        {index < std::ssize(subject_.names) ? std::string(subject_.names[index]) : std::to_string(index), row[0],
         row[1], row[2], subject_.columns > 3 ? sigmoid(row[3]) : 1});
  }
  if (!heat_maps_) return found;
  const FloatView logits = view(*heat_maps_);
  for (int64_t index = 0; index < subject_.points; ++index)
    refine(found.points[index], logits.data() + index, tensors[*heat_maps_].shape(), image_input().size);
  return found;
}

}  // namespace junco::vision
