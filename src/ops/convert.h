#pragma once

#include "graph/op.h"

namespace junco {

/// The same real numbers in another type: quantises, dequantises, requantises, or widens float16.
struct Convert final : Primitive {
  std::string name() const override { return "Convert"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;
};

/// The same stored numbers in another type, whatever their quantisation.
struct Cast final : Primitive {
  std::string name() const override { return "Cast"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;
};

}  // namespace junco
