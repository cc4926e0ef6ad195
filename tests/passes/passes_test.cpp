// Each pass must keep the results, which the reference gives for the graph as it was, and must save the steps it is
// for.

#include <gtest/gtest.h>

#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "ops/shape/space_to_batch.h"
#include "support/random_graph.h"

namespace junco {
namespace {

ValueId binary(RandomGraph& g, BinaryKind kind, ValueId a, ValueId b) {
  const bool swap = (kind == BinaryKind::add || kind == BinaryKind::multiply) && g.chance();
  return g.add(Binary(kind), {swap ? b : a, swap ? a : b});
}

ValueId mean(RandomGraph& g, ValueId x, int32_t axis) {
  return g.add(ReduceAxes(ReduceKind::mean, true), {x, g.integers({axis})});
}

/// Layer normalisation along `axis`, in one of the forms that converters write.
ValueId normalized(RandomGraph& g, ValueId x, int32_t axis) {
  using K = BinaryKind;
  const ValueId center = mean(g, x, axis);
  const ValueId centered = binary(g, K::subtract, x, center);
  const int64_t form = g.number(0, 2);
  const ValueId squares = form == 0   ? binary(g, K::squared_difference, x, center)
                          : form == 1 ? g.add(Unary(UnaryKind::square), {centered})
                                      : binary(g, K::multiply, centered, centered);
  ValueId variance = mean(g, squares, axis);
  if (g.chance()) {
    const ValueId correction = g.add(Unary(UnaryKind::square), {mean(g, centered, axis)});
    variance = g.add(Unary(UnaryKind::clamp, 0, INFINITY), {binary(g, K::subtract, variance, correction)});
  }
  variance = binary(g, K::add, variance, g.scalar(1e-3f));
  if (g.chance(0.3f)) return binary(g, K::divide, centered, g.add(Unary(UnaryKind::sqrt), {variance}));
  ValueId factor = g.add(Unary(UnaryKind::rsqrt), {variance});
  const Shape columns{g[x].shape.back()};
  const bool affine = g.chance();
  if (affine) factor = binary(g, K::multiply, factor, g.constant({}, columns));
  if (g.chance()) return binary(g, K::multiply, centered, factor);
  const ValueId shift =
      binary(g, K::subtract, affine ? g.constant({}, columns) : g.scalar(0), binary(g, K::multiply, center, factor));
  return binary(g, K::add, binary(g, K::multiply, x, factor), shift);
}

TEST(Passes, LayerNormBecomesOneStep) {
  for_seeds(40, [](RandomGraph& g) {
    g.expect_agreement({normalized(g, g.input({}, {2, 5, g.number(4, 70)}), 2)}, {.most_steps = 1});
  });
}

TEST(Passes, NormAlongAnotherAxisIsLeftAlone) {
  for_seeds(20, [](RandomGraph& g) { g.expect_agreement({normalized(g, g.input({}, {2, 6, 6}), 1)}, {"reduce"}); });
}

TEST(Passes, SmallPowersBecomeProductsAndRoots) {
  for (const float power : {-0.5f, 0.5f, 1.0f, 2.0f, 3.0f}) {
    RandomGraph g(0);
    const ValueId x = g.add(Unary(UnaryKind::exp), {g.input({}, {3, 50})});
    g.expect_agreement({g.add(Binary(BinaryKind::power), {x, g.scalar(power)})}, {"elementwise"});
  }
}

TEST(Passes, ConvBetweenShufflesBecomesADilatedOne) {
  for_seeds(60, [](RandomGraph& g) {
    const bool one_axis = g.chance(0.3f);
    const auto axes = static_cast<size_t>(one_axis ? 1 : 2);
    Shape shape{g.number(1, 2)};
    std::vector<int32_t> blocks;
    std::vector<int32_t> borders;
    std::vector<int32_t> crops;
    while (blocks.size() < axes) {
      const auto block = blocks.emplace_back(g.number(2, 4));
      shape.push_back(g.number(5, 12));
      const auto excess = static_cast<int32_t>(round_up(shape.back(), block) - shape.back());
      borders.insert(borders.end(), {block, block + excess});
      crops.insert(crops.end(), {0, excess});
    }
    const int64_t channels = g.number(16, 20);
    shape.push_back(channels);
    const DType dtype = g.dtype();
    ValueId x = g.add(SpaceToBatch(), {g.input(g.type(dtype), shape), g.integers(blocks), g.integers(borders)});
    const int32_t added = g.pick({1, 2});
    if (one_axis) x = g.add(ExpandDims(), {x, g.integers({added})});
    const bool depthwise = g.chance();
    const Shape filter{depthwise ? 1 : 16, one_axis && added == 1 ? 1 : 3, one_axis && added == 2 ? 1 : 3, channels};
    const auto [operands, type] = g.weighted(x, dtype, filter, depthwise ? 3 : 0, 9 * channels);
    x = g.add(Conv({}, depthwise, g.pick({Padding::valid, Padding::same})), operands, type);
    if (one_axis) x = g.add(Squeeze({added}), {x});
    if (g.chance()) x = g.add(Binary(BinaryKind::add), {x, g.constant(type, {g[x].shape.back()})});
    if (g.chance()) x = g.add(Unary(UnaryKind::clamp, 0, 6), {x});
    // The second is an addition that the convolution does not take in.
    g.expect_agreement({g.add(BatchToSpace(), {x, g.integers(blocks), g.integers(crops)})}, {.most_steps = 2});
  });
}

TEST(Passes, FunctionsOfOneByteTensorBecomeOneTable) {
  for_seeds(20, [](RandomGraph& g) {
    const ElementType type = g.type(g.pick({DType::int8, DType::uint8}));
    const ValueId x = g.input(type, {3, 100});
    const ValueId real = g.add(Unary(UnaryKind::cos), {g.add(Convert(), {x}, ElementType{})});
    const ValueId product = binary(g, BinaryKind::multiply, g.add(Convert(), {real}, type), x);
    g.expect_agreement({binary(g, BinaryKind::add, product, g.constant(type, {}))}, {.most_steps = 1});
  });
}

TEST(Passes, PaddingFoldsIntoAConv) {
  for_seeds(30, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    Pad pad(PadMode::constant);
    pad.before = {0, g.number(0, 3), g.number(0, 3)};
    pad.after = {0, g.number(0, 3), g.number(0, 3)};
    const auto [operands, type] =
        g.weighted(g.add(pad, {g.input(g.type(dtype), {1, 6, 7, 5})}), dtype, {9, 3, 3, 5}, 0, 45);
    g.expect_agreement({g.add(Conv({{2}, {1}}, false, g.pick({Padding::same, Padding::valid})), operands, type)},
                       {.most_steps = 1});
  });
}

TEST(Passes, TransposesCancelAcrossElementwiseOps) {
  for_seeds(12, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const ValueId planes = g.add(Transpose({0, 2, 1}), {g.input(g.type(dtype), {2, 7, 9})});
    const ValueId scaled =
        binary(g, BinaryKind::multiply, g.add(Unary(UnaryKind::tanh), {planes}), g.constant(g.type(dtype), {9, 1}));
    const ValueId back = g.add(Transpose({0, 2, 3, 1}), {g.add(Reshape({2, 9, 7, 1}), {scaled})});
    g.expect_agreement({back}, {.kernel = "elementwise", .most_steps = 1});
  });
}

TEST(Passes, ConvsOfSplitChannelsBecomeDepthwise) {
  for_seeds(24, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::float32, DType::int8});
    ValueId image = g.input(g.type(dtype), {g.number(1, 2), 5, 6, g.number(4, 20)});
    // Where transposes are cancelled, the slices move before the second of these.
    const bool is_transposed = g.chance();
    if (is_transposed) {
      const ValueId first = g.add(Transpose({0, 3, 1, 2}), {image});
      const Shape turned{g[image].shape[0], g[image].shape[3], 6, 5};
      image = g.add(Transpose({0, 2, 3, 1}), {g.add(Reshape(turned), {first})});
    }
    const ElementType result = g.type(dtype, 4);
    std::vector<ValueId> parts;
    for (int64_t channel = 0; channel < g[image].shape[3]; ++channel) {
      const ElementType weights =
          dtype == DType::int8 ? ElementType{dtype, {{g.real(0.001f, 0.004f)}, {0}}} : ElementType{};
      parts.push_back(
          g.add(Conv({}, false, Padding::same),
                {g.add(Slice(g[image].shape).along(3, channel, 1), {image}), g.constant(weights, {1, 3, 3, 1}),
                 g.constant({dtype == DType::int8 ? DType::int32 : dtype}, {1})},
                result));
    }
    g.expect_agreement({g.add(Concat(3), parts)}, {.kernel = "depthwise", .most_steps = is_transposed ? 4U : 1U});
  });
}

TEST(Passes, ALargeBatchRunsInParts) {
  for_seeds(6, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const ValueId image = g.input(g.type(dtype), {6, dtype == DType::float32 ? 9 : 36, 64, 64});
    const auto [operands, type] =
        g.weighted(g.add(Slice(g[image].shape).along(3, 32, 32), {image}), dtype, {8, 1, 1, 32}, 0, 32);
    const ValueId features = g.add_epilogue(g.add(Conv({}, false), operands, type));
    const ValueId flat = g.add(Reshape({6, g[features].shape.product(1, 4)}), {features});
    g.expect_agreement({g.add(Concat(1), {flat, flat}), mean(g, features, 1)}, {.parts = 6});
  });
}

TEST(Passes, ABatchWhoseImagesMeetStaysWhole) {
  for_seeds(12, [](RandomGraph& g) {
    const ValueId x = g.input({}, {4, 4, 100, 100});
    Slice reversed(g[x].shape);
    reversed.begin[0] = 3;
    reversed.step[0] = -1;
    const ValueId other = g.pick({mean(g, x, 0), g.add(Transpose({1, 0, 2, 3}), {x}), g.add(reversed, {x}),
                                  g.constant({}, {4, 1, 1, 1}), g.input({}, {4, 1, 1})});
    g.expect_agreement({binary(g, BinaryKind::subtract, x, other)}, {.parts = 1});
  });
}

}  // namespace
}  // namespace junco
