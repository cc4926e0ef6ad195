#pragma once

#include "graph/dynamic.h"
#include "ops/elements.h"

namespace junco {

/// ONNX's non-maximum suppression, for each image and class. The inputs are boxes [images, count, 4] as any two
/// opposite corners, scores [images, classes, count], and three scalars: how many to keep of each class, the IoU
/// threshold and the score threshold. The output has a row of (image, class, box) for each box that is kept.
struct BatchedNms final : Dynamic {
  void check(const Operands& in) const override {
    require_operands(in, 5, 1);
    require_float32(in[0].type, in[1].type, in[3].type, in[4].type);
    require_dtype(DType::int64, in[2].type, in.result());
    require_rank(in[1], 3, "scores");
    require(in[0].shape == Shape{in[1].shape[0], in[1].shape[2], 4},
            "boxes of shape {} do not match scores of shape {}", in[0].shape, in[1].shape);
    for (size_t position = 2; position < 5; ++position) require_scalar(in[position], "limit or threshold");
  }

  void run(const DynamicCall& call) const override;
};

}  // namespace junco
