#include "vision/yolo.h"

#include "base/arithmetic.h"
#include "base/fail.h"
#include "vision/families.h"

namespace junco::vision {
namespace {

using Kind = YoloTable::Kind;

// A model that suppresses overlaps itself gives a few hundred rows at most.
constexpr int64_t most_detections = 1000;
constexpr int64_t anchors_per_v5_cell = 3;

/// The masks' coefficients, which follow the scores of a model that also segments.
int64_t mask_columns(const Survey& survey) {
  for (const TensorInfo& info : survey.outputs) {
    if (info.shape.rank() == 4) return info.shape[survey.input.channels_first ? 1 : 3];
  }
  return 0;
}

/// For a table that is stored row by row, with `columns` before any extra ones.
Kind kind_by_rows(const Survey& survey, const Shape& shape, int64_t columns) {
  const int64_t rows = shape[1];
  const bool by_cells = is_cell_count(rows, survey.input.size);
  const int64_t named = survey.label_file ? static_cast<int64_t>(survey.label_file->size()) : -1;
  if (columns >= 6 && rows % anchors_per_v5_cell == 0 && is_cell_count(rows / anchors_per_v5_cell, survey.input.size))
    return Kind::v5;
  if (columns == 6 && (by_cells ? survey.metadata.end_to_end || named > 2 : rows <= most_detections))
    return Kind::end_to_end;
  if (columns == 4 + named || columns == 5) return Kind::v8;
  if (columns == 5 + named || (!by_cells && columns > 6)) return Kind::v5;
  survey.refuse(text("gives {}, which could be read in several ways; set the option `layout` to yolov8, yolov5{}",
                     survey.output_shapes(), columns == 6 ? " or end-to-end" : ", or give its labels"));
}

}  // namespace

bool is_cell_count(int64_t count, Size input) {
  for (const int finest : {4, 8, 16}) {
    int64_t cells = 0;
    for (int stride = finest; stride <= 64; stride *= 2) {
      cells += divide_up(input.width, stride) * divide_up(input.height, stride);
      if (stride >= 32 && cells == count) return true;
    }
  }
  return false;
}

std::optional<size_t> yolo_output(const Survey& survey) {
  const std::vector<TensorInfo>& outputs = survey.outputs;
  const auto rank = [](const TensorInfo& info) { return info.shape.rank(); };
  const auto table = std::ranges::find(outputs, 3, rank);
  if (table == outputs.end() || std::ssize(outputs) != 1 + std::min<int64_t>(std::ranges::count(outputs, 4, rank), 1))
    return std::nullopt;
  const Shape& shape = table->shape;
  const bool is_map = shape == Shape{1, survey.input.size.height, survey.input.size.width};
  const bool is_real = table->dtype == DType::float32 || (holds_numbers(table->dtype) && !table->quantization.empty());
  const bool is_table = shape[0] == 1 && shape[2] >= 5 && (shape[1] >= 5 || shape[2] == 6 || shape[2] == 57);
  return is_table && is_real && !is_map ? std::optional<size_t>(table - outputs.begin()) : std::nullopt;
}

YoloTable YoloTable::of(Survey& survey, int64_t extra_columns) {
  if (survey.metadata.ultralytics_task == "obb") survey.refuse("gives rotated boxes, which no task decodes");
  const size_t position = *yolo_output(survey);
  YoloTable table{position, survey.outputs[position].shape, survey.input.size};
  const Shape& shape = table.shape;
  const std::string& layout = survey.options.layout;
  extra_columns += mask_columns(survey);

  const bool could_end = shape[2] - extra_columns == 6;
  const bool is_wide = is_cell_count(shape[2], table.input) ||
                       (shape[2] > shape[1] && !could_end && !is_cell_count(shape[1], table.input));
  table.transposed = is_wide && (layout.empty() || layout == "yolov8");
  table.rows = shape[table.transposed ? 2 : 1];
  table.columns = shape[table.transposed ? 1 : 2];
  const int64_t columns = table.columns - extra_columns;
  table.kind = layout == "yolov5"                       ? Kind::v5
               : layout == "end-to-end"                 ? Kind::end_to_end
               : layout == "yolov8" || table.transposed ? Kind::v8
                                                        : kind_by_rows(survey, shape, columns);
  table.classes = table.kind == Kind::end_to_end ? 0 : columns - (table.kind == Kind::v5 ? 5 : 4);
  const char* name = table.kind == Kind::v8 ? "yolov8" : table.kind == Kind::v5 ? "yolov5" : "end-to-end";
  if ((table.kind == Kind::end_to_end ? columns != 6 : table.classes < 1) || (!layout.empty() && layout != name)) {
    survey.refuse(
        text("gives {}, which does not fit the layout {}", survey.output_shapes(), layout.empty() ? name : layout));
  }
  survey.adopt(yolo_conventions);
  survey.note("layout", table.kind == Kind::end_to_end
                            ? text("{}, up to {} boxes", name, table.rows)
                            : text("{}, {} anchors, {} classes", name, table.rows, table.classes));
  return table;
}

YoloTable YoloTable::sized_for(const Tensor& output) const {
  YoloTable table = *this;
  if (kind == Kind::end_to_end && output.shape().rank() == 3) table.rows = table.shape[1] = output.shape()[1];
  return table;
}

Point YoloTable::unit(float largest) const {
  // Fractions overshoot 1 a little, and nothing is found within three pixels of the corner.
  return largest > 3 ? Point{1, 1} : Point{static_cast<float>(input.width), static_cast<float>(input.height)};
}

std::vector<Candidate> YoloTable::candidates(const Reals& numbers, float threshold) const {
  // Stored by columns, the best scores are found for all rows at once, and classes only for those that matter.
  std::vector<float> best(transposed ? rows : 0, -INFINITY);
  for (int64_t id = 0; transposed && id < classes; ++id) {
    const float* scores = numbers.data() + (4 + id) * rows;
    for (int64_t row = 0; row < rows; ++row) best[row] = scores[row] > best[row] ? scores[row] : best[row];
  }
  std::vector<Candidate> found;
  for (int64_t row = 0; row < rows; ++row) {
    const auto number = [&](int64_t column) { return at(numbers, row, column); };
    // Neither an objectness nor a final score can be raised by what follows it.
    if (transposed ? !(best[row] >= threshold) : kind != Kind::v8 && !(number(4) >= threshold)) continue;
    Candidate candidate;
    if (kind == Kind::end_to_end) {
      candidate = {class_id(number(5)), number(4), {}, row};
    } else {
      const int64_t first = kind == Kind::v5 ? 5 : 4;
      const auto [id, score] = best_of(numbers.data() + (transposed ? first * rows + row : row * columns + first),
                                       classes, transposed ? rows : 1);
      candidate = {id, kind == Kind::v5 ? score * number(4) : score, {}, row};
    }
    if (!(candidate.score >= threshold)) continue;
    const Point to_pixels = unit(std::max({number(0), number(1), number(2), number(3)}));
    const Point first{number(0) * to_pixels.x, number(1) * to_pixels.y};
    const Point second{number(2) * to_pixels.x, number(3) * to_pixels.y};
    candidate.box = kind == Kind::end_to_end ? Box::between(first, second) : Box::around(first, second.x, second.y);
    found.push_back(candidate);
  }
  return found;
}

}  // namespace junco::vision
