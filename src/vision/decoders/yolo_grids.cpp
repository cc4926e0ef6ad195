// YOLO's raw grids, from YOLOv2 to YOLOv7. For each of its anchors, a cell has a box's four offsets, an objectness and
// the classes: all as logits, or all after a sigmoid, as Darknet's YOLOv7 gives them. The anchors' sizes are not in the
// file.

#include "base/fail.h"
#include "vision/decoders/spatial_map.h"
#include "vision/decoders/yolo.h"

namespace junco::vision {
namespace {

struct Grid {
  size_t position = 0;
  Shape shape;
  SpatialMap map;
};

/// The finest first. Empty unless all outputs are grids of different sizes with the same channels.
std::vector<Grid> grids_of(const TaskContext& context) {
  const Size input = context.input.size;
  std::vector<Grid> grids;
  for (const TensorInfo& output : context.outputs) {
    Shape shape = output.shape;
    if (shape.rank() == 5) shape = {shape[0], shape[1], shape[2], shape[3] * shape[4]};
    if (shape.rank() != 4 || shape[0] != 1 || !holds_numbers(output.dtype)) return {};
    for (const int rows : {1, 2}) {
      const int64_t stride = input.width / std::max<int64_t>(shape[rows + 1], 1);
      if (stride < 8 || shape[rows + 1] * stride != input.width || shape[rows] * stride != input.height) continue;
      if (shape[rows] < 2 || (rows == 2 && output.shape.rank() == 5)) continue;
      const Size size{static_cast<int>(shape[rows + 1]), static_cast<int>(shape[rows])};
      grids.push_back({grids.size(), output.shape, {size, shape[rows == 1 ? 3 : 1], rows == 2}});
      break;
    }
  }
  if (grids.size() != context.outputs.size()) return {};
  std::ranges::sort(grids, std::greater(), [](const Grid& grid) { return grid.map.cells(); });
  const auto are_no_pyramid = [](const Grid& a, const Grid& b) {
    return a.map.channels != b.map.channels || a.map.size == b.map.size;
  };
  return std::ranges::adjacent_find(grids, are_no_pyramid) == grids.end() ? grids : std::vector<Grid>();
}

/// YOLOv5 changed how offsets become boxes, and brought SiLU, whose sigmoids Darknet's networks lack.
bool has_yolov5_boxes(const TaskContext& context, size_t grids) {
  if (!context.options.layout.empty()) return context.options.layout == "yolov5-grid";
  if (grids == 1) return false;
  if (count_ops(context, {"logistic", "sigmoid"}) > 10) return true;
  context.refuse(
      text("gives {}, raw YOLO grids; set the option `layout` to darknet-grid for YOLOv3 and YOLOv4, or to "
           "yolov5-grid for YOLOv5 and YOLOv7",
           context.output_shapes()));
}

struct GridDecoder {
  std::vector<Candidate> operator()(std::span<const Tensor> outputs, float threshold) const {
    const float least = encoding.raw_threshold(threshold);
    const int64_t per_cell = std::ssize(anchors) / 2 / std::ssize(grids);
    std::vector<Candidate> candidates;
    for (const float* sizes = anchors.data(); const Grid& grid : grids) {
      const FloatView numbers(outputs[grid.position], grid.shape);
      const int64_t step = grid.map.channels_first ? grid.map.cells() : 1;
      for (int64_t cell = 0; cell < grid.map.cells(); ++cell) {
        const float* at = numbers.data() + (grid.map.channels_first ? cell : cell * grid.map.channels);
        for (int64_t anchor = 0; anchor < per_cell; ++anchor) {
          const float* row = at + anchor * (5 + classes) * step;
          if (row[4 * step] >= least) candidates.push_back(candidate_at(grid, cell, row, step, sizes + 2 * anchor));
        }
      }
      sizes += 2 * per_cell;
    }
    return candidates;
  }

  Candidate candidate_at(const Grid& grid, int64_t cell, const float* row, int64_t step, const float* anchor) const {
    const float stride = static_cast<float>(input.width) / static_cast<float>(grid.map.size.width);
    // YOLOv2, with its one grid, has a softmax over the classes, and anchors that are measured in cells.
    const bool is_yolov2 = grids.size() == 1 && !is_yolov5;
    const auto [id, logit] = arg_max(row + 5 * step, classes, step);
    float sum = 0;
    for (int64_t other = 0; is_yolov2 && other < classes; ++other) sum += std::exp(row[(5 + other) * step] - logit);
    const auto center = [&](int axis, int64_t corner) {
      const float offset = encoding(row[axis * step]);
      return (static_cast<float>(corner) + (is_yolov5 ? 2 * offset - 0.5f : offset)) * stride;
    };
    const auto size = [&](int axis) {
      const float offset = row[(2 + axis) * step];
      return anchor[axis] * (is_yolov2 ? stride : 1) *
             (is_yolov5 ? 4 * encoding(offset) * encoding(offset) : std::exp(offset));
    };
    return {
        id, encoding(row[4 * step]) * (is_yolov2 ? 1 / sum : encoding(logit)),
        Box::around({center(0, cell % grid.map.size.width), center(1, cell / grid.map.size.width)}, size(0), size(1))};
  }

  std::vector<Grid> grids;
  std::vector<float> anchors;
  Size input;
  int64_t classes;
  bool is_yolov5;
  ScoreEncoding encoding = {.logits = true};
};

}  // namespace

bool has_grid_outputs(const TaskContext& context) {
  const std::vector<Grid> grids = grids_of(context);
  return !grids.empty() && grids[0].map.channels >= 6;
}

std::optional<BoxLayout> grid_layout(TaskContext& context) {
  const std::vector<Grid> grids = grids_of(context);
  const std::vector<float>& anchors = context.options.anchors;
  const int64_t channels = grids[0].map.channels;
  if (anchors.empty()) {
    ProbeRunner probes(context);
    if (context.options.layout.empty() && !looks_like_yolo_grid(grids[0].map, probes.numbers(grids[0].position)))
      return std::nullopt;
    context.refuse(
        text("gives {}: raw YOLO grids, whose anchors are not in the file. Give `detect` those that it was "
             "trained with: --anchors WIDTH,HEIGHT,... (in Python and C++, the option `anchors`)",
             context.output_shapes()));
  }
  const int64_t count = std::ssize(anchors) / 2;
  const int64_t per_cell = count / std::ssize(grids);
  if (per_cell * std::ssize(grids) != count || channels % per_cell != 0 || channels / per_cell < 6) {
    context.refuse(
        text("gives {}, which does not fit {} anchors: each grid needs the same number of them, and "
             "5 channels and the classes for each",
             context.output_shapes(), count));
  }
  GridDecoder decoder{grids, anchors, context.input.size, channels / per_cell - 5,
                      has_yolov5_boxes(context, grids.size())};
  context.configure_preprocessing(decoder.is_yolov5 ? yolo_defaults : darknet_defaults);
  if (decoder.is_yolov5) {
    // The logits of an objectness are far below 0 in most cells.
    ProbeRunner probes(context);
    decoder.encoding.logits = !holds_scores(Range::of(probes.numbers(grids[0].position)));
  }
  context.note("layout", text("{}, {} anchors, {} classes{}", decoder.is_yolov5 ? "yolov5-grid" : "darknet-grid", count,
                              decoder.classes, decoder.encoding.logits ? "" : ", after a sigmoid"));
  if (!decoder.encoding.logits) context.raw_outputs = Detector::RawOutputs::sigmoid_grids;
  return BoxLayout{
      decoder, {decoder.classes, Classes::Kind::yolo}, YoloTable::default_threshold, YoloTable::default_iou};
}

}  // namespace junco::vision
