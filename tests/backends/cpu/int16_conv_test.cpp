// Products of int16 activations against their reference kernels, which they must equal.

#include <gtest/gtest.h>

#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "support/random_graph.h"

namespace junco {
namespace {

ElementType scaled(DType dtype, float scale) { return {dtype, {{scale}, {0}}}; }

template <typename Layer>
void expect_exact(RandomGraph& g, const Layer& layer, const Shape& input, const Shape& weights, int64_t columns) {
  const int64_t depth = weights.elements() / columns;
  ValueId result = g.add(layer,
                         {g.input(scaled(DType::int16, 1), input), g.constant(scaled(DType::int8, 1), weights),
                          g.chance() ? g.constant({DType::int32}, {columns}, -1e6f, 1e6f) : no_value},
                         scaled(DType::int16, 100 * std::sqrt(static_cast<float>(depth))));
  if (g.chance()) result = g.add(Unary(UnaryKind::clamp, g.pick({0.0f, -1e5f}), g.pick({6e5f, INFINITY})), {result});
  if (g.chance()) result = g.add(Binary(BinaryKind::add), {g.input(g[result].type, g[result].shape), result});
  g.expect_agreement({result}, {.kernel = "16 bits", .most_steps = 1});
}

TEST(Int16Conv, Convolutions) {
  for_seeds(100, [](RandomGraph& g) {
    const bool depthwise = g.chance();
    const auto axis = [&] { return WindowAxis{g.number(1, 2), g.number(1, 2), g.pick({0, 0, 6})}; };
    const Window window{axis(), axis()};
    const int64_t groups = depthwise ? 1 : g.pick({1, 1, 2, 3});
    const Shape image{g.number(1, 2), g.number(1, 9), g.number(2, depthwise ? 40 : 9), groups * (g.channels() + 3)};
    const int64_t outputs = depthwise ? image[3] : groups * g.channels();
    const Shape filter{depthwise ? 1 : outputs, g.number(1, 3), g.number(1, 3), image[3] / groups};
    expect_exact(g, Conv(window, depthwise, Padding::same), image, filter, outputs);
  });
}

TEST(Int16Conv, OneFilterInGroupsOfTwoSizes) {
  for_seeds(1, [](RandomGraph& g) {
    const ValueId filter = g.constant(scaled(DType::int8, 1), {36, 1, 1, 4});
    const auto in_groups = [&](int64_t groups) {
      return g.add(Conv({}, false), {g.input(scaled(DType::int16, 1), {1, 3, 3, 4 * groups}), filter},
                   scaled(DType::int16, 200));
    };
    g.expect_agreement({in_groups(2), in_groups(3)}, {"16 bits"});
  });
}

TEST(Int16Conv, Matrices) {
  for_seeds(30, [](RandomGraph& g) {
    const int64_t depth = g.pick({1, 7, 496, 497, 1300});
    const int64_t columns = g.channels();
    const bool transposed = g.chance();
    const Shape weights = transposed ? Shape{columns, depth} : Shape{depth, columns};
    expect_exact(g, MatMul(transposed), {2, g.chance(0.2f) ? 120 : g.number(1, 20), depth}, weights, columns);
  });
}

TEST(Int16Conv, BatchesOfTwoComputedMatrices) {
  for_seeds(40, [](RandomGraph& g) {
    const int64_t depth = g.pick({1, 7, 64, 256, 257});
    const int64_t columns = g.channels();
    const bool transposed = g.chance();
    const DType dtype = g.pick({DType::int8, DType::int16});
    const ValueId left = g.input(scaled(DType::int16, 1), {g.pick({1, 2}), g.pick({1, 3}), g.pick({1, 9, 50}), depth});
    const ValueId right = g.input(scaled(dtype, dtype == DType::int8 ? 1 : 1.0f / 256),
                                  {g.pick({1, 3}), transposed ? columns : depth, transposed ? depth : columns});
    const ElementType result = scaled(DType::int16, 100 * std::sqrt(static_cast<float>(depth)));
    g.expect_agreement({g.add(MatMul(transposed), {left, right}, result)}, {"16 bits"});
  });
}

TEST(Int16Conv, TheLargestProductsDoNotOverflow) {
  for (const float weight : {-1e9f, 1e9f}) {
    for_seeds(6, [&](RandomGraph& g) {
      const auto saturated = [&](DType dtype, const Shape& shape, float value) {
        return g.add(Convert(), {g.input({}, shape, value, value)}, scaled(dtype, 1));
      };
      const DType dtype = g.pick({DType::int8, DType::int16});
      const int64_t depth = g.pick({512, 992, 1024});
      const ValueId product =
          g.add(MatMul(true), {saturated(DType::int16, {3, depth}, -1e9f), saturated(dtype, {5, depth}, weight)},
                scaled(DType::int16, dtype == DType::int8 ? 2e5f : 5e7f));
      g.expect_agreement({product}, {"16 bits"});
    });
  }
}

}  // namespace
}  // namespace junco
