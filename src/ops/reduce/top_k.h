#pragma once

#include "ops/elements.h"

namespace junco {

/// The k (input 1) largest elements of each row in descending order, and their indices. Ties go to the lower index, and
/// NaN sorts after every number.
struct TopK final : Primitive {
  std::vector<Shape> infer(const Operands& in) const override {
    require_same_dtype(in[0].type, in.result());
    require_type(is_number(in[0].dtype()), in[0].type);
    require_integer(in[1].type);
    require_scalar(in[1], "count k");
    int64_t k = 0;
    cast_numbers(in[1].dtype(), in.known(1).constant.get(), DType::int64, &k, 1);
    Shape shape = in[0].shape;
    require(shape.rank() > 0 && k <= shape.back(), "k is {}, but the last axis of shape {} is smaller", k, shape);
    const DType positions = in.result(1).dtype;
    require_type(positions == DType::int32 || (positions == DType::int16 && shape.back() <= INT16_MAX), in.result(1));
    shape[shape.rank() - 1] = std::max<int64_t>(k, 0);
    return {shape, shape};
  }

  void run(const Call& call) const override;
};

}  // namespace junco
