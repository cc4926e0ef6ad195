#pragma once

// Non-maximum suppression (NMS). A box is (y, x, y, x) of two opposite corners, and outputs are padded with zeros.

#include "ops/elements.h"

namespace junco {

/// Checks the boxes (input 0), the scores (1), and the two thresholds, which start at input `thresholds`.
inline void check_nms_inputs(const Operands& in, size_t thresholds) {
  require_float32(in[0].type, in[1].type, in[thresholds].type, in[thresholds + 1].type);
  require_scalar(in[thresholds], "IoU threshold");
  require_scalar(in[thresholds + 1], "score threshold");
}

/// Checks the inputs of a single-class NMS, and returns the shape of its selected indices.
inline Shape nms_output_shape(const Operands& in) {
  check_nms_inputs(in, 3);
  require(in[1].shape.rank() == 1 && in[0].shape == Shape{in[1].shape[0], 4},
          "the boxes must have shape [n, 4] and the scores [n], not {} and {}", in[0].shape, in[1].shape);
  return {in.integer(2, "maximum output size")};
}

/// LiteRT's NMS. The inputs are boxes, scores, the maximum output size, the IoU threshold and the score threshold. The
/// outputs are the selected indices and their count. Soft NMS also takes sigma, and gives the new scores as output 1.
struct NonMaxSuppression final : Primitive {
  explicit NonMaxSuppression(bool soft) : soft(soft) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_dtype(DType::int32, in[2].type, in.result(), in.result(soft ? 2 : 1));
    if (!soft) return {nms_output_shape(in), {}};
    require_float32(in[5].type, in.result(1));
    require_scalar(in[5], "soft NMS sigma");
    const Shape selected = nms_output_shape(in);
    return {selected, selected, {}};
  }

  void run(const Call& call) const override;

  bool soft;
};

/// TensorFlow's NMS, with the same operands. Unlike LiteRT's, it keeps a box whose IoU equals the threshold, never
/// selects a box twice, and breaks ties by index.
struct TfNonMaxSuppression final : Primitive {
  std::string name() const override { return "NonMaxSuppression"; }

  std::vector<Shape> infer(const Operands& in) const override {
    require_dtype(DType::int32, in.result(0), in.result(1));
    return {nms_output_shape(in), {}};
  }

  void run(const Call& call) const override;
};

/// TensorFlow's NMS for each image and class. The inputs are boxes [images, boxes, classes or 1, 4], scores [images,
/// boxes, classes], the maximum per class, the maximum in total, and the two thresholds. The outputs are each image's
/// best boxes, their scores, their classes and their count.
struct CombinedNonMaxSuppression final : Primitive {
  CombinedNonMaxSuppression(bool pad_per_class, bool clip_boxes)
      : pad_per_class(pad_per_class), clip_boxes(clip_boxes) {}

  std::vector<Shape> infer(const Operands& in) const override {
    check_nms_inputs(in, 4);
    require_float32(in.result(0), in.result(1), in.result(2));
    require_dtype(DType::int32, in.result(3));
    const Shape& scores = in[1].shape;
    require(scores.rank() == 3 && (in[0].shape == Shape{scores[0], scores[1], 1, 4} ||
                                   in[0].shape == Shape{scores[0], scores[1], scores[2], 4}),
            "boxes of shape {} do not match scores of shape {}", in[0].shape, scores);
    const int64_t per_class = in.integer(2, "maximum output size per class");
    const int64_t size =
        std::min(in.integer(3, "maximum total size"), pad_per_class ? per_class * scores[2] : INT64_MAX);
    return {{scores[0], size, 4}, {scores[0], size}, {scores[0], size}, {scores[0]}};
  }

  void run(const Call& call) const override;

  bool pad_per_class;  ///< Whether the output size is capped at the maximum per class times the number of classes.
  bool clip_boxes;     ///< Whether output boxes are clipped to [0, 1].
};

}  // namespace junco
