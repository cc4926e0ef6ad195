#include "vision/decoders/yolo.h"

#include "base/arithmetic.h"
#include "vision/decoders/spatial_map.h"

namespace junco::vision {
namespace {

/// The finest and the coarsest stride of the grids that have that many cells.
std::optional<std::pair<int, int>> strides_for(int64_t count, Size input) {
  for (const int finest : {4, 8, 16}) {
    int64_t cells = 0;
    for (int stride = finest; stride <= 64; stride *= 2) {
      cells += divide_up(input.width, stride) * divide_up(input.height, stride);
      if (stride >= 32 && cells == count) return std::pair(finest, stride);
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_cell_count(int64_t count, Size input) { return strides_for(count, input).has_value(); }

bool is_anchor_count(int64_t count, Size input) { return count % 3 == 0 && is_cell_count(count / 3, input); }

bool has_anchor_axis(const Shape& shape, Size input) {
  return std::ranges::any_of(shape,
                             [&](int64_t size) { return is_cell_count(size, input) || is_anchor_count(size, input); });
}

std::vector<Cell> cells_at(int stride, Size input) {
  std::vector<Cell> cells;
  const auto middle = [&](int index) { return (static_cast<float>(index) + 0.5f) * static_cast<float>(stride); };
  for (int y = 0; y < divide_up(input.height, stride); ++y) {
    for (int x = 0; x < divide_up(input.width, stride); ++x)
      cells.push_back({{middle(x), middle(y)}, static_cast<float>(stride)});
  }
  return cells;
}

std::vector<Cell> cells_of(int64_t count, Size input) {
  std::vector<Cell> cells;
  const auto [finest, coarsest] = strides_for(count, input).value_or(std::pair(1, 0));
  for (int stride = finest; stride <= coarsest; stride *= 2)
    std::ranges::copy(cells_at(stride, input), std::back_inserter(cells));
  return cells;
}

std::optional<size_t> yolo_output(const TaskContext& context) {
  const std::vector<TensorInfo>& outputs = context.outputs;
  const auto rank = [](const TensorInfo& info) { return info.shape.rank(); };
  const auto table = std::ranges::find(outputs, 3, rank);
  if (table == outputs.end() || std::ssize(outputs) != 1 + std::min<int64_t>(std::ranges::count(outputs, 4, rank), 1))
    return std::nullopt;
  const Shape& shape = table->shape;
  const Size input = context.input.size;
  const bool is_map = shape == Shape{1, input.height, input.width} ||
                      (spatial_map_of(*table, context.input) && !has_anchor_axis(shape, input));
  const bool is_real = table->dtype == DType::float32 || (holds_numbers(table->dtype) && !table->quantization.empty());
  const bool is_table = shape[0] == 1 && shape[2] >= 5 &&
                        (shape[1] >= 5 || shape[2] == 6 || shape[2] == 7 || shape[2] == 38 || shape[2] == 57);
  return is_table && is_real && !is_map ? std::optional<size_t>(table - outputs.begin()) : std::nullopt;
}

void YoloTable::update_rows(const Tensor& output) {
  if (scores == Scores::best && output.shape().rank() == 3) rows = shape[1] = output.shape()[1];
}

std::vector<BoxCoords> YoloTable::box_coords(const FloatView& numbers) const {
  std::vector<BoxCoords> all(rows);
  for (int64_t row = 0; row < rows; ++row) {
    for (int column = 0; column < 4; ++column) all[row][column] = at(numbers, row, column);
  }
  return all;
}

Box YoloTable::box_in(const FloatView& numbers, int64_t row) const {
  const Point first{at(numbers, row, 0), at(numbers, row, 1)};
  const Point second{at(numbers, row, 2), at(numbers, row, 3)};
  if (boxes == Boxes::offsets) {
    const auto [center, stride] = cells[row];
    return Box::around({center.x + (first.x - 0.5f) * stride, center.y + (first.y - 0.5f) * stride},
                       std::exp(second.x) * stride, std::exp(second.y) * stride);
  }
  unit.check(first);
  const auto [x, y] = unit.factors(input);
  return boxes == Boxes::corners ? Box::between({first.x * x, first.y * y}, {second.x * x, second.y * y})
                                 : Box::around({first.x * x, first.y * y}, second.x * x, second.y * y);
}

std::vector<Candidate> YoloTable::candidates(const FloatView& numbers, float threshold) {
  if (!unit.is_known()) unit.learn(box_coords(numbers), boxes == Boxes::corners);
  // In a transposed table, find the best score of all rows in one vectorised pass, and the class only where needed.
  const bool by_columns = transposed && scores == Scores::by_class;
  std::vector<float> best(by_columns ? rows : 0, -INFINITY);
  for (int64_t id = 0; by_columns && id < classes; ++id) {
    const float* of_class = numbers.data() + (4 + id) * rows;
    for (int64_t row = 0; row < rows; ++row) best[row] = of_class[row] > best[row] ? of_class[row] : best[row];
  }
  const float least = encoding.raw_threshold(threshold);
  const int64_t first = first_class_column();
  std::vector<Candidate> found;
  for (int64_t row = 0; row < rows; ++row) {
    // The final score never exceeds the objectness, so most rows can be skipped early.
    if (by_columns ? !(best[row] >= least) : scores != Scores::by_class && !(at(numbers, row, 4) >= least)) continue;
    Candidate candidate{.box = {}, .row = row};
    if (scores == Scores::best) {
      candidate.id = checked_class_id(at(numbers, row, 5));
      candidate.score = encoding(at(numbers, row, 4));
    } else if (scores == Scores::objectness) {
      candidate.score = encoding(at(numbers, row, 4));
    } else {
      const auto [id, number] = arg_max(numbers.data() + (transposed ? first * rows + row : row * columns + first),
                                        classes, transposed ? rows : 1);
      candidate.id = id;
      candidate.score = encoding(number) * (scores == Scores::with_objectness ? encoding(at(numbers, row, 4)) : 1);
    }
    if (!(candidate.score >= threshold)) continue;
    candidate.box = box_in(numbers, row);
    if (is_oriented) candidate.angle = at(numbers, row, columns - 1);
    found.push_back(candidate);
  }
  return found;
}

}  // namespace junco::vision
