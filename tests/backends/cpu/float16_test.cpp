// Half precision on Arm cores with float16 arithmetic.

#include <gtest/gtest.h>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/transpose.h"
#include "support/random_graph.h"

namespace junco {
namespace {

class Float16 : public testing::Test {
 protected:
  void SetUp() override {
    if (half_.float16 == nullptr) GTEST_SKIP() << "this CPU has no float16 arithmetic";
  }

  RandomGraph::Expectation close(std::string_view kernel, float tolerance = 0.02f) const {
    return {.kernel = kernel, .tolerance = tolerance, .isas = {half_}};
  }

  /// Depthwise if `outputs` is 0.
  static ValueId conv(RandomGraph& g, ValueId image, int64_t outputs, int64_t side, const WindowAxis& axis = {}) {
    const int64_t inputs = g[image].shape[3];
    const auto [operands, type] =
        outputs == 0 ? g.weighted(image, DType::float32, {1, side, side, inputs}, 3, side * side)
                     : g.weighted(image, DType::float32, {outputs, side, side, inputs}, 0, side * side * inputs);
    return g.add(Conv({axis, axis}, outputs == 0, Padding::same), operands, type);
  }

  static ValueId image(RandomGraph& g, int64_t channels) {
    return g.input({}, {g.number(1, 2), g.number(1, 9), g.number(1, 20), channels});
  }

 private:
  const cpu::Isa& half_ = cpu::chosen_isa(Precision::half);
};

TEST_F(Float16, Convolutions) {
  for_seeds(60, [&](RandomGraph& g) {
    const WindowAxis axis{g.pick({1, 2}), g.pick({1, 1, 2})};
    const ValueId result = conv(g, image(g, g.number(1, 20)), 8 + g.channels(), g.pick({1, 2, 5}), axis);
    g.expect_agreement({g.add_epilogue(result)}, close("float16"));
  });
}

TEST_F(Float16, Depthwise) {
  for_seeds(80, [&](RandomGraph& g) {
    const WindowAxis axis{g.pick({1, 2}), g.pick({1, 1, 2})};
    const ValueId result = conv(g, image(g, 7 + g.channels()), 0, g.pick({3, 3, 5, 4}), axis);
    g.expect_agreement({g.add_epilogue(result)}, close("depthwise, float16"));
  });
}

TEST_F(Float16, Winograd) {
  for_seeds(10, [&](RandomGraph& g) {
    const ValueId input = g.input({}, {1, g.number(10, 14), g.number(10, 14), g.number(40, 70)});
    g.expect_agreement({g.add_epilogue(conv(g, input, g.number(40, 70), 3))}, close("winograd 2x2, float16"));
  });
}

TEST_F(Float16, OpsBetweenLayers) {
  for_seeds(60, [&](RandomGraph& g) {
    const ValueId first = conv(g, image(g, 4), 8 + g.channels(), 1);
    const Shape shape = g[first].shape;
    const UnaryKind kind = g.pick({UnaryKind::silu, UnaryKind::logistic, UnaryKind::hard_swish, UnaryKind::gelu});
    const ValueId active = g.add(Unary(kind), {first});
    const ValueId pooled =
        g.add(Pool(g.pick({ReduceKind::maximum, ReduceKind::mean}), 2, 2, {{2}, {2}}, Padding::same), {active});
    const ValueId resized = g.add(Resize({g.chance(), g.chance()}, shape[1], shape[2]), {pooled});
    const ValueId mixed = g.add(Binary(g.pick({BinaryKind::subtract, BinaryKind::maximum})), {resized, first});
    const ValueId last = conv(g, g.add(Concat(3), {mixed, active}), 9, 1);
    g.expect_agreement({g.add(Softmax(1), {last}), mixed}, close("float16"));
  });
}

TEST_F(Float16, ActivationsOfLargeNumbers) {
  for_seeds(4, [&](RandomGraph& g) {
    const ValueId result = conv(g, g.input({}, {1, 4, 4, 8}, -500, 500), 16, 1);
    g.expect_agreement({g.add(Unary(UnaryKind::silu), {result})}, close("float16", 0.005f));
  });
}

TEST_F(Float16, WhatWouldOverflowStaysFloat32) {
  for_seeds(2, [&](RandomGraph& g) {
    const ValueId result = conv(g, g.input({}, {1, 24, 24, 8}, 1000, 2000), 16, 1);
    const ValueId large_weights = g.constant({}, {8, 1, 1, 16}, 1e5f, 2e5f);
    g.expect_agreement(
        {g.add(Binary(BinaryKind::multiply), {result, result}),
         g.add(Binary(BinaryKind::add), {result, g.scalar(-1e9f)}), g.add(Reduce(ReduceKind::sum, 1, 3), {result}),
         g.add(Conv({}, false), {result, large_weights})},
        close("float16"));
  });
}

}  // namespace
}  // namespace junco
