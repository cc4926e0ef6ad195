#pragma once

#include <bit>
#include <limits>

#include "base/resource_budget.h"
#include "ops/elements.h"
#include "ops/nn/pool.h"

namespace junco {

/// MediaPipe's max pooling with indices. An index is a float: the first maximum's position in its window, plus 0.1.
struct MaxPoolWithArgmax final : Primitive {
  MaxPoolWithArgmax(Pool pool, float min, float max) : pool(std::move(pool)), min(min), max(max) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in.result(1));
    const Shape shape = pool.infer(in)[0];
    return {shape, shape};
  }

  void run(const Call& call) const override;

  Pool pool;
  float min;  ///< The fused activation clamps the maxima to [min, max].
  float max;

 private:
  /// `condition ? a : b` with a bit mask. The compiler would make a branch of that, and then not vectorise the loop.
  static float choose(bool condition, float a, float b) {
    const uint32_t mask = -static_cast<uint32_t>(condition);
    return std::bit_cast<float>((std::bit_cast<uint32_t>(a) & mask) | (std::bit_cast<uint32_t>(b) & ~mask));
  }
};

/// The inverse of `MaxPoolWithArgmax`: puts each value at its index, in a window that is otherwise zero.
struct MaxUnpool final : Primitive {
  explicit MaxUnpool(Pool pool) : pool(std::move(pool)) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in[1].type, in.result());
    require_rank(in[0], 4, "input");
    const Shape& input = in[0].shape;
    require(in[1].shape == input, "the indices have shape {}, but the values have shape {}", in[1].shape, input);
    pool.window.y.check(pool.height);
    pool.window.x.check(pool.width);
    return {{input[0], input[1] * pool.height, input[2] * pool.width, input[3]}};
  }

  void run(const Call& call) const override;

  Pool pool;
};

}  // namespace junco
