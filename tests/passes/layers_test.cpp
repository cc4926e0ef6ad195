// The passes that clean up what TensorFlow's own converter would have: results stay, and steps go.

#include <gtest/gtest.h>

#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/erf.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"
#include "passes/passes.h"
#include "support/random_graph.h"

namespace junco {
namespace {

using B = BinaryKind;
using U = UnaryKind;

ValueId either_way(RandomGraph& g, B kind, ValueId a, ValueId b) {
  return g.add(Binary(kind), g.chance() ? std::vector{a, b} : std::vector{b, a});
}

ValueId times(RandomGraph& g, ValueId x, float factor) {
  return g.chance() ? either_way(g, B::multiply, x, g.scalar(factor))
                    : g.add(Binary(B::divide), {x, g.scalar(1 / factor)});
}

ValueId plus(RandomGraph& g, ValueId x, float term) { return either_way(g, B::add, x, g.scalar(term)); }

/// x * gate * factor, with the factor in any of its three places.
ValueId gated(RandomGraph& g, ValueId x, ValueId gate, float factor) {
  const int64_t place = g.number(0, 2);
  const ValueId product =
      either_way(g, B::multiply, place == 0 ? times(g, x, factor) : x, place == 1 ? times(g, gate, factor) : gate);
  return place == 2 ? times(g, product, factor) : product;
}

ValueId relu(RandomGraph& g, ValueId x) { return g.add(Unary(U::clamp, 0, INFINITY), {x}); }

ValueId conv(RandomGraph& g, ValueId x, int64_t outputs, int64_t size = 1) {
  return g.add(Conv({}, false), {x, g.constant({}, {outputs, size, size, g[x].shape[3]}, -0.5f, 0.5f)});
}

/// The names of the ops, other than reshapes, that are left of what computes `output`.
std::vector<std::string> ops_left(RandomGraph& g, ValueId output) {
  g.expect_agreement({output}, {.tolerance = 1e-4f, .allows_reference = true});
  Graph graph = g.graph();
  graph.outputs = {output};
  resolve(graph);
  simplify(graph);
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    if (node.as<Reshape>() == nullptr) names.push_back(node.op->name());
  }
  return names;
}

void expect_only(RandomGraph& g, ValueId output, const Op& op) {
  EXPECT_EQ(ops_left(g, output), std::vector{op.name()});
}

ValueId gelu(RandomGraph& g, ValueId x, float slope) {
  if (g.chance()) return gated(g, x, plus(g, g.add(Erf(false), {times(g, x, slope)}), 1), 0.5f);
  return gated(g, x, g.add(Erf(true), {times(g, g.add(Unary(U::negate), {x}), slope)}), 0.5f);
}

TEST(Activations, GeluIsRecognized) {
  for_seeds(30, [](RandomGraph& g) { expect_only(g, gelu(g, g.input({}, {3, 20}), 0.70710678f), Unary(U::gelu)); });
}

TEST(Activations, AnotherSlopeIsNoGelu) {
  for_seeds(10, [](RandomGraph& g) { EXPECT_GT(ops_left(g, gelu(g, g.input({}, {3, 20}), 0.71f)).size(), 3); });
}

TEST(Activations, GeluByTanhIsRecognized) {
  for_seeds(30, [](RandomGraph& g) {
    const ValueId x = g.input({}, {3, 20});
    const ValueId cubic =
        g.chance() ? either_way(g, B::add, x, times(g, g.add(Binary(B::power), {x, g.scalar(3)}), 0.044715f))
                   : either_way(g, B::multiply, x, plus(g, either_way(g, B::multiply, times(g, x, 0.044715f), x), 1));
    const ValueId gate = plus(g, g.add(Unary(U::tanh), {times(g, cubic, 0.79788456f)}), 1);
    expect_only(g, gated(g, x, gate, 0.5f), Unary(U::gelu_tanh));
  });
}

TEST(Activations, HardSwishIsRecognized) {
  for_seeds(30, [](RandomGraph& g) {
    const ValueId x = g.input({}, {3, 20}, -5, 5);
    const float top = g.pick({1.0f, 6.0f});
    const ValueId low = either_way(g, B::maximum, plus(g, times(g, x, top / 6), top / 2), g.scalar(0));
    const ValueId gate = either_way(g, B::minimum, low, g.scalar(top));
    expect_only(g, top == 1 ? either_way(g, B::multiply, x, gate) : gated(g, x, gate, 1 / top), Unary(U::hard_swish));
  });
}

TEST(Activations, SiluWithAFactorOfOneIsRecognized) {
  for_seeds(6, [](RandomGraph& g) {
    const ValueId x = g.input({}, {3, 20});
    expect_only(g, either_way(g, B::multiply, x, g.add(Unary(U::logistic), {times(g, x, 1)})), Unary(U::silu));
  });
}

TEST(Activations, PreluIsRecognized) {
  for_seeds(30, [](RandomGraph& g) {
    const ValueId x = g.input({}, {3, 20});
    const bool by_magnitude = g.chance();
    const ValueId below = by_magnitude ? g.add(Binary(B::subtract), {x, g.add(Unary(U::abs), {x})})
                                       : relu(g, g.add(Unary(U::negate), {x}));
    ValueId rest = either_way(g, B::multiply, below, g.constant({}, {20}));
    if (by_magnitude) rest = times(g, rest, 0.5f);
    const ValueId above = relu(g, x);
    expect_only(g, g.chance() ? either_way(g, B::add, above, rest) : g.add(Binary(B::subtract), {above, rest}),
                Binary(B::prelu));
  });
}

TEST(Activations, TheLargerOfTwoSlopesIsALeakyRelu) {
  for_seeds(6, [](RandomGraph& g) {
    const ValueId x = g.input({}, {3, 20});
    expect_only(g, either_way(g, B::maximum, x, times(g, x, 0.1f)), Unary(U::leaky_relu));
  });
}

ValueId any_layer(RandomGraph& g) {
  const ValueId x = g.input({}, {1, 6, 6, 6});
  switch (g.number(0, 4)) {
    case 0: return conv(g, x, 6);
    case 1: return g.add(Conv({}, true, Padding::same), {x, g.constant({}, {1, 3, 3, 6}), g.constant({}, {6})});
    case 2: return g.add(TransposeConv({}, 6, 6), {x, g.constant({}, {6, 1, 1, 6})});
    default: return g.add(MatMul(g.chance()), {x, g.constant({}, {6, 6})});
  }
}

ValueId any_arithmetic(RandomGraph& g, ValueId x, const Shape& shape) {
  const ValueId numbers = g.constant({}, shape, 0.5f, 2);
  return g.chance() ? either_way(g, g.pick({B::add, B::multiply}), x, numbers)
                    : g.add(Binary(g.pick({B::subtract, B::divide})), {x, numbers});
}

TEST(FoldScales, ConstantsForEachChannelVanish) {
  for_seeds(40, [](RandomGraph& g) {
    ValueId x = any_layer(g);
    const bool splits = g.chance();
    if (splits) x = g.add(Reshape({36, 2, 3}), {x});
    for (int64_t left = g.number(1, 4); left > 0; --left)
      x = any_arithmetic(g, x, splits ? g.pick<Shape>({{}, {3}, {2, 1}, {2, 3}}) : g.pick<Shape>({{}, {6}, {1, 1, 6}}));
    EXPECT_EQ(ops_left(g, x).size(), 1);
  });
}

TEST(FoldScales, ConstantsAlongAnotherAxisStay) {
  for_seeds(20, [](RandomGraph& g) {
    EXPECT_EQ(ops_left(g, any_arithmetic(g, any_layer(g), g.pick<Shape>({{6, 1}, {6, 6}, {6, 1, 1}}))).size(), 2);
  });
}

TEST(FoldScales, ALayerWithAnotherReaderStays) {
  for_seeds(10, [](RandomGraph& g) {
    const ValueId x = any_layer(g);
    EXPECT_EQ(ops_left(g, either_way(g, B::maximum, x, any_arithmetic(g, x, {6}))).size(), 3);
  });
}

TEST(FoldScales, EightBitWeightsTakeASumButNoProduct) {
  for (const B kind : {B::add, B::multiply}) {
    RandomGraph g(0);
    const auto [operands, type] = g.weighted(g.input({}, {1, 6, 6, 8}), DType::int8, {1, 3, 3, 8}, 3, 9);
    const ValueId layer = g.add(Conv({}, true), operands, type);
    EXPECT_EQ(ops_left(g, g.add(Binary(kind), {layer, g.constant({}, {8})})).size(), kind == B::add ? 1 : 2);
  }
}

ValueId conv_channels_first(RandomGraph& g, ValueId x, int64_t outputs, int64_t size = 1) {
  return g.add(Transpose({0, 3, 1, 2}), {conv(g, g.add(Transpose({0, 2, 3, 1}), {x}), outputs, size)});
}

/// A block of a residual, dense or squeeze-and-excite network.
ValueId any_block(RandomGraph& g, ValueId x) {
  const int64_t channels = g[x].shape[1];
  if (g.chance(0.3f)) {
    const ValueId means = g.add(ReduceAxes(ReduceKind::mean, true), {x, g.integers({2, 3})});
    return either_way(g, B::multiply, x, g.add(Unary(U::logistic), {conv_channels_first(g, means, channels)}));
  }
  Pad pad(PadMode::constant);
  pad.before = {0, 0, 1, 2};
  pad.after = {0, 0, 1, 0};
  const ValueId padded = g.add(pad, {g.add(Unary(U::tanh), {any_arithmetic(g, x, {channels, 1, 1})})});
  const ValueId branch = conv_channels_first(g, padded, channels, 3);
  return g.chance() ? either_way(g, B::add, x, branch) : g.add(Concat(1), {x, branch});
}

TEST(MoveChannelsLast, OnlyTheOuterTransposesStay) {
  for_seeds(30, [](RandomGraph& g) {
    ValueId x = conv_channels_first(g, g.input({}, {g.number(1, 2), 3, 5, 7}), 4);
    for (int block = 0; block < 3; ++block) x = any_block(g, x);
    EXPECT_EQ(std::ranges::count(ops_left(g, x), Transpose({}).name()), 2);
  });
}

TEST(MoveChannelsLast, PastAReshapeWhoseInputHasOtherReaders) {
  RandomGraph g(0);
  const ValueId x = conv_channels_first(g, g.input({}, {1, 3, 1, 9}), 4);
  const ValueId means = g.add(ReduceAxes(ReduceKind::mean, true), {x, g.integers({2, 3})});
  const ValueId centered =
      g.add(Binary(B::subtract), {g.add(Reshape({1, 4, 9}), {x}), g.add(Reshape({1, 4, 1}), {means})});
  const ValueId result = conv_channels_first(g, g.add(Reshape({1, 4, 1, 9}), {centered}), 4);
  EXPECT_EQ(std::ranges::count(ops_left(g, result), Transpose({}).name()), 2);
}

}  // namespace
}  // namespace junco
