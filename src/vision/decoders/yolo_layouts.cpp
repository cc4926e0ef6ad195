// Works out which YOLO family an output belongs to, and checks that against its values for a probe.

#include "base/fail.h"
#include "vision/decoders/spatial_map.h"
#include "vision/decoders/yolo.h"

namespace junco::vision {
namespace {

using Boxes = YoloTable::Boxes;
using Scores = YoloTable::Scores;

// A model with built-in NMS outputs a few hundred rows at most.
constexpr int64_t max_detections = 1000;

constexpr PreprocessDefaults yolox_defaults{"YOLOX", "0..255", Aspect::fit, 114, true, ResizeFilter::bilinear, true};

/// The number of mask coefficients that follow the scores in an instance segmentation model.
int64_t mask_columns(const TaskContext& context) {
  for (const TensorInfo& info : context.outputs) {
    if (info.shape.rank() != 4) continue;
    const std::optional<SpatialMap> map = spatial_map_of(info, context.input);
    return map ? map->channels : info.shape[context.input.channels_first ? 1 : 3];
  }
  return context.metadata.ultralytics_task == "segment" ? Metadata::mask_columns : 0;
}

/// Whether the boxes are oriented. Decoding such boxes takes a sine and a cosine.
bool has_angles(const TaskContext& context, const Shape& shape) {
  if (!context.metadata.ultralytics_task.empty()) return context.metadata.ultralytics_task == "obb";
  return (has_anchor_axis(shape, context.input.size) || shape[2] == 7) && count_ops(context, {"sin"}) > 0 &&
         count_ops(context, {"cos"}) > 0;
}

/// How many classes the labels name, or -1. A list of COCO's 90 or 91 ids serves a model with its 80 classes.
int64_t named_classes(const TaskContext& context, int64_t columns) {
  if (!context.label_file) return -1;
  const auto count = static_cast<int64_t>(context.label_file->size());
  return (count == 90 || count == 91) && (columns == 4 + 80 || columns == 5 + 80) ? 80 : count;
}

bool metadata_names_detr(const Metadata& metadata) {
  return metadata.ultralytics_head.starts_with("RTDETR") ||
         std::ranges::any_of(std::array{"rtdetr", "RT-DETR"}, [&](const char* name) {
           return metadata.ultralytics_description.find(name) != std::string::npos;
         });
}

/// Tests layouts against a table's shape and its values for a probe.
class YoloLayoutChecker {
 public:
  YoloLayoutChecker(const TaskContext& context, const Tensor& probed, YoloTable table)
      : context_(context),
        tracer_(context),
        output_(context.outputs[table.position]),
        table_(std::move(table)),
        numbers_(probed, table_.shape),
        boxes_(table_.box_coords(numbers_)),
        columns_(table_.columns - table_.extra_columns),
        named_(named_classes(context, columns_)),
        by_cells_(is_cell_count(table_.rows, table_.input)) {}

  /// The layouts that the table could have; usually just one.
  std::vector<std::string> likely_layouts() const {
    const int64_t rows = table_.rows;
    if (metadata_names_detr(context_.metadata)) return {"rt-detr"};
    // Some inputs happen to have as many cells or anchors.
    if (columns_ == 6 && rows == detr_queries && !table_.transposed && ends_in_ids()) return {"end-to-end"};
    if (columns_ >= 6 && is_anchor_count(rows, table_.input))
      return {columns_ == 4 + named_ && could_lack_objectness() ? "yolov8" : "yolov5"};
    if (by_cells_ && columns_ >= 6 && are_offsets(boxes_, table_.input)) return {"yolox"};
    if (table_.transposed) return {"yolov8"};
    if (columns_ == 6 && (by_cells_ ? context_.metadata.end_to_end || named_ > 2 : rows <= max_detections))
      return {rows == detr_queries && !context_.metadata.end_to_end ? "rt-detr" : "end-to-end"};
    if (columns_ == 4 + named_ || columns_ == 5) return {rows == detr_queries ? "rt-detr" : "yolov8"};
    if (by_cells_ && (columns_ == 5 + named_ || decodes_as_yolox())) return {could_be_offsets() ? "yolox" : "yolov5"};
    if (columns_ == 5 + named_ || (!by_cells_ && rows > max_detections && columns_ > 6)) return {"yolov5"};
    if (rows == detr_queries) return {"rt-detr"};
    if (by_cells_ && could_be_offsets()) {
      if (are_varied(boxes_) && has_unit_range()) return {"yolox"};
      return {"yolov8", "yolov5", "yolox"};
    }
    return {"yolov8", "yolov5"};
  }

  /// The table read in that layout, and the reason why it does not fit, if any.
  std::pair<YoloTable, std::string> read_as(const std::string& layout) const {
    YoloTable table = table_;
    // Newer RT-DETR exports pick each row's best class themselves.
    const bool has_best = layout == "end-to-end" ||
                          (layout == "rt-detr" && columns_ == 6 && ((named_ > 0 && named_ != 2) || is_ranked()));
    table.scores = has_best                                  ? Scores::best
                   : layout == "yolov5" || layout == "yolox" ? Scores::with_objectness
                                                             : Scores::by_class;
    table.boxes = layout == "end-to-end" && !table.is_oriented ? Boxes::corners
                  : layout == "yolox"                          ? Boxes::offsets
                                                               : Boxes::centers;
    table.classes = has_best ? 0 : columns_ - table.first_class_column();
    if (!has_best && layout != "rt-detr") table.overlap = YoloTable::default_iou;
    if (layout == "yolox") table.cells = cells_of(table.rows, table.input);
    if ((has_best ? columns_ != 6 || table.transposed : table.classes < 1) || (layout == "yolox" && !by_cells_))
      return {table, "its shape is wrong for that layout"};
    if (layout == "yolox") table.unit.learn(INFINITY);
    table.unit.learn(boxes_, table.boxes == Boxes::corners);
    const std::vector<float> scores = numbers_in(4, has_best ? 5 : columns_);
    const std::optional<ScoreEncoding> encoding =
        tracer_.holds_percentages(output_) ? ScoreEncoding{.full = ScoreEncoding::percent} : ScoreEncoding::of(scores);
    if (!encoding) {
      const Range range = Range::of(scores);
      return {table, text("its scores would run from {:.3g} to {:.3g}", range.low, range.high)};
    }
    table.encoding = *encoding;
    // YOLOv5 does not train the score of an only class. Its own stays near 1, but Swift-YOLO's may be near 0.
    if (layout == "yolov5" && table.classes == 1 && are_varied(boxes_) &&
        table.encoding(Range::of(numbers_in(5, 6)).high) < YoloTable::default_threshold)
      table.scores = Scores::objectness;
    const std::string problem = problem_with_boxes(table);
    return {table, problem.empty() ? problem_with_scores(table) : problem};
  }

  /// Whether the table is clearly a raw output with a box for each anchor, so that the option `layout` cannot override
  /// it. The shape leaves open only whether there is an objectness.
  bool rules_out(const std::string& layout) const {
    if (!has_anchor_axis({table_.rows}, table_.input) || !are_varied(boxes_)) return false;
    return layout != "yolov8" || table_.transposed || !could_lack_objectness();
  }

  PreprocessDefaults conventions_for(const std::string& layout) const {
    if (layout == "yolox" || (layout == "yolov5" && by_cells_ && decodes_as_yolox())) return yolox_defaults;
    if (layout == "rt-detr") return detr_defaults;
    // YOLOv6's objectness is always 1. Nothing is known of other families that have one for each cell.
    if (layout == "yolov5" && by_cells_ && Range::of(numbers_in(4, 5)).low < 0.99f && context_.options.layout.empty())
      return {"YOLO", {}, yolo_defaults.aspect, yolo_defaults.padding};
    return yolo_defaults;
  }

 private:
  std::vector<float> numbers_in(int64_t first, int64_t end) const {
    std::vector<float> numbers;
    numbers.reserve((end - first) * table_.rows);
    for (int64_t row = 0; row < table_.rows; ++row) {
      for (int64_t column = first; column < end; ++column) numbers.push_back(table_.at(numbers_, row, column));
    }
    return numbers;
  }

  /// Class scores that follow an objectness are conditional on there being an object, and so are seldom all near 0.
  bool could_lack_objectness() const {
    if (columns_ < 7 || !are_varied(boxes_)) return false;
    int64_t scored = 0;
    for (int64_t row = 0; row < table_.rows; ++row) {
      float best = 0;
      for (int64_t column = 5; column < columns_; ++column) best = std::max(best, table_.at(numbers_, row, column));
      scored += best > 0.02f ? 1 : 0;
    }
    return 4 * scored < table_.rows;
  }

  /// Whether the sixth column holds classes, and not the scores of a second class.
  bool ends_in_ids() const {
    const std::vector<float> last = numbers_in(5, 6);
    const float tolerance = 0.001f + tracer_.quantization_step(output_) / 2;
    return !holds_scores(Range::of(last)) || are_corners(boxes_) ||
           std::ranges::none_of(last, [&](float number) { return std::abs(number - std::rint(number)) > tolerance; });
  }

  bool is_ranked() const { return ends_in_ids() && std::ranges::is_sorted(numbers_in(4, 5), std::greater()); }

  /// Of the families with a row for each cell, only YOLOX takes its sizes from an exponential.
  bool decodes_as_yolox() const { return count_ops(context_, {"exp"}) > 0; }

  /// Raw offsets are as small as normalised coordinates, but do not track their cells' positions.
  bool could_be_offsets() const {
    CoordinateUnit unit;
    unit.learn(boxes_, false);
    const std::vector<Cell> cells = cells_of(table_.rows, table_.input);
    const Point factors = unit.factors(table_.input);
    return !unit.is_pixels() && fraction_of(boxes_, [&](const BoxCoords& box) {
                                  return std::abs(box[0] - cells[&box - boxes_.data()].center.x / factors.x) < 0.1f;
                                }) < 0.5;
  }

  /// Whether it is quantised to a span of 1, which happens when sigmoids and raw offsets are concatenated.
  bool has_unit_range() const {
    const float span = tracer_.quantization_step(output_) * UINT8_MAX;
    return span > 0.9f && span < 1.01f && !context_.has_joined_outputs();
  }

  std::string problem_with_boxes(const YoloTable& table) const {
    if (table.boxes == Boxes::offsets && has_unit_range())
      return "it is quantised from 0 to 1, in which the sizes of its boxes are lost; use the float model";
    if (table.boxes == Boxes::offsets)
      return table.rows > 0 && farthest_center(boxes_, false) > 16 ? "its boxes are in pixels already" : "";
    if (table.boxes == Boxes::centers && are_offsets(boxes_, table.input))
      return "its boxes are raw offsets from its cells";
    if (table.boxes == Boxes::centers && are_corners(boxes_)) return "its boxes are corners, not centres and sizes";
    const auto is_inverted = [](const BoxCoords& box) { return box[2] < box[0] || box[3] < box[1]; };
    if (table.boxes == Boxes::corners && fraction_of(boxes_, is_inverted) > 0.25) return "its boxes are not corners";
    if (table.scores != Scores::best || !context_.metadata.ultralytics_task.empty()) return {};
    const std::optional<GraphTracer::FirstColumn> first = tracer_.first_column(output_);
    return first && first->is_odd ? "its graph puts y before x" : "";
  }

  std::string problem_with_scores(const YoloTable& table) const {
    if (const float step = tracer_.quantization_step(output_);
        !table.encoding.logits && step > table.encoding.full / 2) {
      return text("it is quantised in steps of {:.3g}, in which all scores are lost; export it with boxes as fractions",
                  step);
    }
    if (table.scores == Scores::best || table.classes == named_ || !table.overlap) return {};
    int64_t found = 0;
    YoloTable copy = table;
    try {
      found = std::ssize(copy.candidates(numbers_, YoloTable::default_threshold));
    } catch (const Error& error) {
      return error.what();
    }
    return 2 * found > table.rows ? "most of its rows would be objects, in a picture that has none" : "";
  }

  const TaskContext& context_;
  GraphTracer tracer_;
  const TensorInfo& output_;
  YoloTable table_;
  FloatView numbers_;
  std::vector<BoxCoords> boxes_;
  int64_t columns_;  // Without keypoints and mask coefficients.
  int64_t named_;
  bool by_cells_;
};

[[noreturn]] void ask_for_layout(const TaskContext& context, const std::vector<std::string>& layouts, int64_t columns) {
  const std::vector<std::string> offers = map_to_vector(layouts, [&](const std::string& layout) {
    return text("{} if it has {} classes{}", layout, columns - (layout == "yolov8" ? 4 : 5),
                layout == "yolox" ? " and raw boxes" : "");
  });
  context.refuse(
      text("gives {}, which could be read in several ways; give `detect` its labels, or set the option `layout` to {}",
           context.output_shapes(), join(offers, ", or ")));
}

}  // namespace

YoloTable YoloTable::of(TaskContext& context, ProbeRunner& probes, int64_t extra_columns) {
  context.configure_preprocessing(yolo_defaults);
  const size_t position = *yolo_output(context);
  const Tensor& probed = probes.output(position);
  YoloTable blank{
      position,
      probed.shape().rank() == 3 ? Shape{1, probed.shape()[1], probed.shape()[2]} : context.outputs[position].shape,
      context.input.size};
  const Shape& shape = blank.shape;
  blank.is_oriented = has_angles(context, shape);
  extra_columns += blank.is_oriented ? 1 : mask_columns(context);
  blank.extra_columns = extra_columns;
  const auto is_dense = [&](int axis) { return has_anchor_axis({shape[axis]}, blank.input); };
  const bool could_end = shape[2] - extra_columns == 6;
  blank.transposed = shape[1] >= 5 && shape[1] != detr_queries &&
                     (is_dense(1) != is_dense(2) ? is_dense(2) : shape[2] >= shape[1] && !could_end);
  blank.rows = shape[blank.transposed ? 2 : 1];
  blank.columns = shape[blank.transposed ? 1 : 2];
  if (blank.columns - extra_columns < 5) context.refuse_outputs(", which has too few columns for boxes and scores");

  const YoloLayoutChecker checker(context, probed, blank);
  const std::string& asked = context.options.layout;
  const std::vector<std::string> likely = checker.likely_layouts();
  const std::vector<std::string> layouts = asked.empty() ? likely : std::vector{asked};
  std::vector<std::string> matching;
  std::ranges::copy_if(layouts, std::back_inserter(matching),
                       [&](const std::string& layout) { return checker.read_as(layout).second.empty(); });
  if (matching.size() > 1) ask_for_layout(context, matching, blank.columns - extra_columns);
  const std::string& layout = matching.empty() ? layouts[0] : matching[0];
  auto [table, problem] = checker.read_as(layout);
  if (problem.empty() && likely.size() == 1 && layout != likely[0] && checker.rules_out(layout) &&
      checker.read_as(likely[0]).second.empty())
    problem = "its layout is " + likely[0];
  if (!problem.empty()) {
    const std::string cause =
        text("gives {}, which does not fit the layout {}: {}", context.output_shapes(), layout, problem);
    context.refuse(asked.empty() ? undecodable(cause) : cause);
  }
  context.configure_preprocessing(checker.conventions_for(layout));
  context.note("layout",
               (table.scores == Scores::best ? text("{}, up to {} boxes", layout, table.rows)
                                             : text("{}, {} anchors, {} classes", layout, table.rows, table.classes)) +
                   table.encoding.description());
  return table;
}

}  // namespace junco::vision
