#pragma once

#include "graph/dynamic.h"
#include "ops/elements.h"

namespace junco {

/// NonZero: a row of coordinates for each element that is not zero.
struct Where final : Dynamic {
  void check(const Operands& in) const override {
    require_operands(in, 1, 1);
    require_type(in[0].type.is_float() || is_integer(in[0].dtype()) || in[0].dtype() == DType::boolean, in[0].type);
    require_dtype(DType::int64, in.result());
  }

  void run(const DynamicCall& call) const override;
};

}  // namespace junco
