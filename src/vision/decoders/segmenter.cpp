#include <cstring>

#include "base/fail.h"
#include "vision/decoders/registry.h"
#include "vision/decoders/spatial_map.h"

namespace junco::vision {
namespace {

/// The nearest-neighbour index into the map for each pixel of the crop, along one axis.
std::vector<int> nearest_cells(int crop, int placed_begin, int placed, int tensor, int cells) {
  std::vector<int> under(crop);
  for (int pixel = 0; pixel < crop; ++pixel) {
    const double position = placed_begin + (pixel + 0.5) * placed / crop;
    under[pixel] = std::min(static_cast<int>(position * cells / tensor), cells - 1);
  }
  return under;
}

struct SegmentDecoder {
  Segmentation operator()(std::span<const Tensor> outputs, const Transform& transform) const {
    transform.check();
    std::vector<uint8_t> cells = classify_cells(FloatView(outputs[position], shape));
    std::array<uint8_t, max_segment_classes> shown{};
    for (int id = 0; id < max_segment_classes; ++id) shown[id] = labels.keeps(id) ? id : 0;
    for (uint8_t& cell : cells) cell = shown[cell];

    const auto [source, crop, tensor, placed] = transform;
    const std::vector<int> columns = nearest_cells(crop.width, placed.x, placed.width, tensor.width, map.size.width);
    const std::vector<int> rows = nearest_cells(crop.height, placed.y, placed.height, tensor.height, map.size.height);
    std::vector<int64_t> widths(map.size.width);
    for (const int column : columns) ++widths[column];
    Segmentation result{source, std::vector<uint8_t>(size_t{1} * source.width * source.height)};
    std::array<int64_t, max_segment_classes> pixels{static_cast<int64_t>(result.mask.size()) -
                                                    int64_t{crop.width} * crop.height};
    for (int y = 0; y < crop.height; ++y) {
      uint8_t* line = &result.mask[size_t{1} * (crop.y + y) * source.width + crop.x];
      const uint8_t* row = &cells[size_t{1} * rows[y] * map.size.width];
      if (y > 0 && rows[y] == rows[y - 1]) {
        std::memcpy(line, line - source.width, crop.width);
      } else {
        std::ranges::transform(columns, line, [row](int column) { return row[column]; });
      }
      for (int column = 0; column < map.size.width; ++column) pixels[row[column]] += widths[column];
    }
    for (int id = 0; id < max_segment_classes; ++id) {
      if (pixels[id] > 0 && labels.keeps(id)) result.classes.push_back({id, labels[id], pixels[id]});
    }
    std::ranges::stable_sort(result.classes, std::greater(), &Segment::pixels);
    result.classes.resize(std::min(result.classes.size(), top));
    return result;
  }

  std::vector<uint8_t> classify_cells(const FloatView& numbers) const {
    std::vector<uint8_t> cells(size_t{1} * map.size.width * map.size.height);
    const bool needs_scores = kind == MapKind::mask || (kind == MapKind::scores && threshold > 0);
    const int64_t step = map.channels_first ? std::ssize(cells) : 1;
    for (int64_t cell = 0; cell < std::ssize(cells); ++cell) {
      if (kind == MapKind::mask) {
        cells[cell] = checked_score(encoding(numbers[cell])) >= threshold ? 1 : 0;
      } else if (kind == MapKind::classes) {
        const int id = checked_class_id(numbers[cell]);
        if (id < 0 || id >= max_segment_classes)
          fail(ErrorCategory::runtime, "the class map holds {}, not an id from 0 to 255", numbers[cell]);
        cells[cell] = id;
      } else {
        const float* scores = numbers.data() + (map.channels_first ? cell : cell * map.channels);
        auto [id, score] = arg_max(scores, map.channels, step);
        if (needs_scores && encoding.logits) {
          float sum = 0;
          for (int64_t other = 0; other < map.channels; ++other) sum += std::exp(scores[other * step] - score);
          score = 1 / sum;
        } else if (needs_scores) {
          score = checked_score(encoding(score));
        }
        cells[cell] = needs_scores && score < threshold ? 0 : id;
      }
    }
    return cells;
  }

  size_t position;
  Shape shape;
  SpatialMap map;
  MapKind kind = MapKind::scores;
  ScoreEncoding encoding = {};
  Labels labels = Labels();
  float threshold = 0;
  size_t top = 0;
};

/// Refuses a model with several maps, and lists those that are segmentations. Low-resolution ones are taken for a
/// detector's heat maps and offsets.
[[noreturn]] void refuse_several_maps(TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes,
                                      std::vector<size_t> positions) {
  std::erase_if(positions, [&](size_t position) {
    return 2 * spatial_map_of(context.outputs[position], context.input)->size.width < context.input.size.width ||
           !analyze_map(context, tracer, probes, position).problem.empty();
  });
  if (!positions.empty()) ask_for_output(context, "segment", positions);
  context.refuse_outputs(": maps such as heat maps and offsets");
}

}  // namespace

std::optional<AnyDecoder> choose_segmenter(TaskContext& context) {
  const std::vector<size_t> positions =
      find_outputs(context, [&](const TensorInfo& info) { return spatial_map_of(info, context.input).has_value(); });
  if (positions.empty() && context.metadata.ultralytics_task == "segment" && task_accepts(context, "detect"))
    context.refuse("gives a mask for each object, not a class for each pixel; use `detect`, which reports those masks");
  if (positions.empty()) return std::nullopt;
  context.check_layout({"classes", "mask", "scores"});
  // A fourth input channel is for the previous frame's mask, and may be left at zero.
  context.input.alpha = 0;
  const GraphTracer tracer(context);
  ProbeRunner probes(context);
  if (positions.size() > 1) refuse_several_maps(context, tracer, probes, positions);
  const TensorInfo& output = context.outputs[positions[0]];
  const MapContents contents = analyze_map(context, tracer, probes, positions[0]);
  if (!contents.problem.empty()) {
    // The registry names the task that does take it.
    if (context.options.layout.empty() && (task_accepts(context, "detect") || task_accepts(context, "pose")))
      return std::nullopt;
    context.refuse(contents.problem);
  }
  SegmentDecoder decoder{positions[0], output.shape, *spatial_map_of(output, context.input), contents.kind,
                         contents.encoding};
  int64_t classes = contents.kind == MapKind::mask ? 2 : decoder.map.channels;
  if (contents.kind == MapKind::classes) {
    const Producer origin = tracer.origin(output);
    classes = origin.is({"argmax"}) && !context.input.channels_first ? context.input_channels_of(*origin.node, 0) : 0;
  }
  if (decoder.kind == MapKind::mask && !context.label_file)
    context.label_file = {"convention", {"background", "foreground"}};
  const Size size = decoder.map.size;
  context.note("layout", text("{}, {} by {}{}",
                              decoder.kind == MapKind::mask      ? "mask"
                              : decoder.kind == MapKind::classes ? "classes"
                                                                 : text("scores for {} classes", classes),
                              size.width, size.height, contents.encoding.description()));
  decoder.labels = context.labels_for({classes, Classes::Kind::segments});
  decoder.threshold = context.threshold(decoder.kind == MapKind::mask ? 0.5f : -INFINITY);
  decoder.top = context.top();
  return decoder;
}

}  // namespace junco::vision
