#pragma once

#include "ops/pool.h"

namespace junco {

/// The maxima of `pool`, and where in its window each lies first: the row-major position plus 0.1, as a float.
struct ArgPool final : Primitive {
  ArgPool(Pool pool, float min, float max) : pool(std::move(pool)), min(min), max(max) {}
  std::string name() const override { return "ArgPool"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  Pool pool;
  float min;  ///< The maxima are clamped.
  float max;
};

/// Puts the two outputs of an `ArgPool` back into an image of zeros that has a whole window for each of them.
struct Unpool final : Primitive {
  explicit Unpool(Pool pool) : pool(std::move(pool)) {}
  std::string name() const override { return "Unpool"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  Pool pool;
};

}  // namespace junco
