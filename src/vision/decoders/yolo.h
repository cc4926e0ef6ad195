#pragma once

#include "vision/decoders/boxes.h"

namespace junco::vision {

constexpr PreprocessDefaults yolo_defaults{"YOLO", "0..1", Aspect::fit, 114};
constexpr PreprocessDefaults darknet_defaults{"Darknet", "0..1"};
constexpr PreprocessDefaults detr_defaults{"RT-DETR", "0..1"};
constexpr int64_t detr_queries = 300;

/// The position of the output that is a YOLO table: a row of box and scores for each anchor or detection.
std::optional<size_t> yolo_output(const TaskContext& context);

/// Whether YOLO's grids over an input of this size have that many cells.
bool is_cell_count(int64_t count, Size input);

/// The same for three anchors to a cell, as YOLOv3 to YOLOv7 have.
bool is_anchor_count(int64_t count, Size input);

/// Whether a table has a row, or a column, for each cell or anchor.
bool has_anchor_axis(const Shape& shape, Size input);

struct Cell {
  Point center;
  float stride;
};

/// The cells of one grid, row by row.
std::vector<Cell> cells_at(int stride, Size input);

/// The cells of all grids, row by row and the finest grid first. Empty if no set of grids has `count` cells.
std::vector<Cell> cells_of(int64_t count, Size input);

/// Describes and decodes YOLO's output, [1, rows, columns] or transposed. Each row is an anchor or a detection: a box,
/// then scores, then any keypoints.
struct YoloTable {
  enum class Scores {
    by_class,
    with_objectness,  ///< An objectness, then the class scores.
    objectness,       ///< The same with one class, whose score is untrained and ignored.
    best,             ///< One score and a class id.
  };

  enum class Boxes {
    centers,  ///< (cx, cy, width, height)
    corners,
    offsets,  ///< From the corner of the row's cell, then the logarithms of the size; all in strides.
  };

  static constexpr float default_threshold = 0.25f;
  static constexpr float default_iou = 0.45f;

  /// Infers the layout, given `extra_columns` of keypoints in each row, and configures the family's preprocessing.
  static YoloTable of(TaskContext& context, ProbeRunner& probes, int64_t extra_columns);

  /// Updates the row count, which changes from run to run in a model that outputs only its detections.
  void update_rows(const Tensor& output);

  std::vector<Candidate> candidates(const FloatView& numbers, float threshold);

  float at(const FloatView& numbers, int64_t row, int64_t column) const {
    return numbers[transposed ? column * rows + row : row * columns + column];
  }

  std::vector<BoxCoords> box_coords(const FloatView& numbers) const;
  int64_t first_class_column() const { return scores == Scores::with_objectness ? 5 : 4; }

  size_t position = 0;
  Shape shape;
  Size input;
  bool transposed = false;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t extra_columns = 0;  ///< Those after the scores.
  int64_t classes = 0;        ///< 0 if the table does not tell.
  Scores scores = Scores::by_class;
  Boxes boxes = Boxes::centers;
  ScoreEncoding encoding = {};
  CoordinateUnit unit = {};
  std::vector<Cell> cells = {};       ///< For offsets.
  std::optional<float> overlap = {};  ///< The IoU threshold for NMS; unset if the model needs none.
  bool is_oriented = false;           ///< Whether the last column is the box's angle.

 private:
  Box box_in(const FloatView& numbers, int64_t row) const;
};

/// Makes a table's layout suppress and report its boxes as oriented ones.
void add_oriented_boxes(TaskContext& context, BoxLayout& layout);

/// Gives each detection a mask, from the coefficients that end its row and the prototypes in the other output.
void add_instance_masks(TaskContext& context, const YoloTable& table, BoxLayout& layout);

/// How many keypoints end each row of a YOLO table, and how many numbers each has.
struct YoloKeypoints {
  int64_t count = 0;
  int64_t columns = 0;
};

/// A count of 0 unless it is a pose model. Without metadata, only COCO's 17 keypoints are tried unless `is_expected`.
YoloKeypoints yolo_keypoints(TaskContext& context, ProbeRunner& probes, bool is_expected);

}  // namespace junco::vision
