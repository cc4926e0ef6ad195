// Elementwise ops, and those along a row, against their reference kernels.

#include <gtest/gtest.h>

#include "ops/audio/rfft.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/complex_part.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/layer_norm.h"
#include "ops/nn/softmax.h"
#include "support/random_graph.h"

namespace junco {
namespace {

Shape rows_of_channels(RandomGraph& g) { return {g.number(1, 3), g.pick({1, 7, 150}), g.channels()}; }

TEST(Elementwise, Unary) {
  using K = UnaryKind;
  for (const K kind : {K::abs,       K::ceil,       K::clamp,      K::cos,  K::elu,      K::exp,    K::floor, K::gelu,
                       K::gelu_tanh, K::hard_swish, K::leaky_relu, K::log,  K::logistic, K::negate, K::round, K::rsqrt,
                       K::sign,      K::silu,       K::sin,        K::sqrt, K::square,   K::tanh}) {
    for_seeds(12, [&](RandomGraph& g) {
      const DType dtype = g.dtype();
      const float reach = g.pick({0.01f, 3.0f, 12.0f, 120.0f});
      const ValueId x = g.input(g.type(dtype), rows_of_channels(g), -reach, reach);
      g.expect_agreement({g.add(Unary(kind, -0.25f, 1), {x}, g.type(dtype))}, {"elementwise", 2e-6f});
    });
  }
}

TEST(Elementwise, BinaryWithAnyBroadcasting) {
  using K = BinaryKind;
  for_seeds(400, [](RandomGraph& g) {
    const K kind =
        g.pick({K::add, K::subtract, K::multiply, K::divide, K::maximum, K::minimum, K::prelu, K::squared_difference});
    const DType dtype = g.dtype();
    Shape full = g.shape(static_cast<int>(g.number(0, 3)), 7);
    if (g.chance(0.9f)) full.push_back(g.channels());
    if (g.chance(0.2f)) full = {g.number(130, 300), g.chance(0.7f) ? g.number(1, 20) : 8 * g.number(8, 31)};
    if (g.chance(0.1f)) full = {3, g.number(8, 20), g.pick({2, 3, 4, 16})};
    const auto operand_shape = [&] {
      Shape shape = full;
      if (g.chance()) return shape;
      for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = g.chance() ? 1 : shape[axis];
      while (shape.rank() > 0 && shape[0] == 1 && g.chance()) shape.erase(0);
      return shape;
    };
    std::vector<ValueId> operands{g.input(g.type(dtype), operand_shape())};
    operands.insert(operands.begin() + g.number(0, 1),
                    g.chance() ? g.input(g.type(dtype), operand_shape()) : g.constant(g.type(dtype), operand_shape()));
    g.expect_agreement({g.add_epilogue(g.add(Binary(kind), operands, g.type(dtype, 4)), kind == K::divide ? 0 : 2)},
                       {});
  });
}

TEST(Elementwise, LongRowsAreCutIntoBlocks) {
  for_seeds(12, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const Shape shape{g.number(1, 3), g.number(15000, 40000)};
    g.expect_agreement({g.add_epilogue(g.add(Binary(BinaryKind::add),
                                             {g.input(g.type(dtype), shape), g.input(g.type(dtype), {shape[0], 1})}))},
                       {.kernel = "elementwise", .most_steps = 1});
  });
}

TEST(Elementwise, Conversions) {
  for_seeds(60, [](RandomGraph& g) {
    const ElementType bytes = g.type(g.pick({DType::int8, DType::uint8}));
    const ValueId stored = g.input(bytes, rows_of_channels(g));
    const float reach = g.pick({4.0f, 1e12f});
    g.expect_agreement({g.add(Convert(), {g.input({}, rows_of_channels(g), -reach, reach)}, bytes),
                        g.add(Convert(), {stored}, ElementType{}),
                        g.add(Convert(), {stored}, g.type(g.pick({DType::int8, DType::uint8}))),
                        g.add(Cast(), {stored}, ElementType{})},
                       {"elementwise", 0});
  });
}

TEST(Rows, Softmax) {
  for_seeds(60, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const ElementType probabilities =
        dtype == DType::float32 ? ElementType{} : ElementType{dtype, {{1.0f / 256}, {dtype == DType::int8 ? -128 : 0}}};
    const ValueId logits = g.input(g.type(dtype, 8), rows_of_channels(g), -60, g.pick({-55.0f, 60.0f}));
    g.expect_agreement({g.add(Softmax(g.pick({1.0f, 0.5f})), {logits}, probabilities)}, {"elementwise", 2e-6f});
  });
}

TEST(Rows, LayerNorm) {
  for_seeds(30, [](RandomGraph& g) {
    g.expect_agreement({g.add(LayerNorm(1e-3f), {g.input({}, rows_of_channels(g), 1, 3)})}, {"elementwise"});
  });
}

TEST(Rows, Fourier) {
  for_seeds(40, [](RandomGraph& g) {
    const int64_t size = int64_t{1} << g.number(2, 9);
    const ValueId signal = g.input({}, {g.number(1, 40), 1, g.chance() ? size : g.number(1, 2 * size)});
    const ValueId spectrum = g.add(Rfft(1, size), {signal}, ElementType{DType::complex64});
    g.expect_agreement(
        {g.chance() ? spectrum : g.add(ComplexPart(ComplexPart::Kind::magnitude), {spectrum}, ElementType{})}, {"fft"});
  });
}

}  // namespace
}  // namespace junco
