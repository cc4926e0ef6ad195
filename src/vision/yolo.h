#pragma once

#include "vision/boxes.h"

namespace junco::vision {

/// The position of the one output that is a table of boxes.
std::optional<size_t> yolo_output(const Survey& survey);

/// Whether YOLO's grids over an input of this size have that many cells.
bool is_cell_count(int64_t count, Size input);

/// YOLO's table, with a row for each anchor or detection, whichever way round it is stored. A row has a box, then
/// scores, then perhaps keypoints.
struct YoloTable {
  enum class Kind {
    v8,          ///< Centre and size; a score for each class.
    v5,          ///< The same, with an objectness before the scores.
    end_to_end,  ///< Corners; one score and its class.
  };

  static constexpr float usual_threshold = 0.25f;
  static constexpr float usual_overlap = 0.45f;

  /// Works out the layout, for rows that end in `extra_columns` of keypoints, and adopts YOLO's conventions.
  static YoloTable of(Survey& survey, int64_t extra_columns);

  /// This layout with as many rows as `output` has now. Those of an end-to-end table may change from run to run.
  YoloTable sized_for(const Tensor& output) const;

  std::vector<Candidate> candidates(const Reals& numbers, float threshold) const;
  std::optional<float> overlap() const {
    return kind == Kind::end_to_end ? std::nullopt : std::optional(usual_overlap);
  }

  float at(const Reals& numbers, int64_t row, int64_t column) const {
    return numbers[transposed ? column * rows + row : row * columns + column];
  }

  /// Exports give fractions of the input, or pixels. These are the factors to pixels, for numbers up to `largest`.
  Point unit(float largest) const;

  size_t position = 0;
  Shape shape;
  Size input;
  Kind kind = Kind::v8;
  bool transposed = false;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t classes = 0;  ///< 0 if the table does not tell.
};

}  // namespace junco::vision
