// Norms of quantised rows, as exporters spell them out, become one step that gives the unfused ops' integers.

#include <gtest/gtest.h>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/unary.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/reshape.h"
#include "support/random_graph.h"

namespace junco {
namespace {

class NormBuilder {
 public:
  explicit NormBuilder(RandomGraph& g)
      : g(g), dtype(g.pick({DType::int8, DType::uint8, DType::int16})), x(g.input(type(2), any_shape())) {}

  /// A type that holds numbers up to about `magnitude`.
  ElementType type(float magnitude) const {
    return {dtype,
            {{magnitude * g.real(0.8f, 1.2f) / (dtype == DType::int16 ? 32768.0f : 128.0f)},
             {dtype == DType::uint8 ? 128 : 0}}};
  }

  ValueId binary(BinaryKind kind, ValueId a, ValueId b) const { return g.add(Binary(kind), {a, b}, type(4)); }
  ValueId per_channel() const { return g.constant(type(1), {g[x].shape.back()}); }

  ValueId mean(ValueId rows) const {
    return g.add(ReduceAxes(ReduceKind::mean, true), {rows, g.integers({-1})}, type(2));
  }

  /// int16 models compute the squares in floats.
  ValueId variance(ValueId centre) const {
    if (g.chance()) return mean(binary(BinaryKind::squared_difference, x, centre));
    const auto real = [&](ValueId id) { return g.add(Convert(), {id}, ElementType{}); };
    return mean(g.add(Convert(), {g.add(Binary(BinaryKind::squared_difference), {real(x), real(centre)})}, type(4)));
  }

  ValueId inverse_root(ValueId squares) const {
    return g.add(Unary(UnaryKind::rsqrt), {binary(BinaryKind::add, squares, g.constant(type(0.01f), {}))}, type(4));
  }

  RandomGraph& g;
  DType dtype;
  ValueId x;

 private:
  Shape any_shape() const { return {g.number(1, 2), g.pick({1, 16, 130}), g.pick({16, 37, 384})}; }
};

const RandomGraph::Expectation one_norm{.kernel = "quantized norm", .most_steps = 1};

TEST(QuantizedNorm, LayerNormFromPyTorch) {
  for_seeds(20, [](RandomGraph& g) {
    const NormBuilder b(g);
    const ValueId mean = b.mean(b.x);
    const Shape kept = g[mean].shape;
    const auto flat = [&](ValueId id) { return g.add(Reshape({kept.elements()}), {id}); };
    const ValueId factor = b.inverse_root(flat(b.variance(mean)));
    const ValueId shift = b.binary(BinaryKind::subtract, g.constant(b.type(0.01f), {}),
                                   b.binary(BinaryKind::multiply, flat(mean), factor));
    const ValueId normal =
        b.binary(BinaryKind::add, b.binary(BinaryKind::multiply, b.x, g.add(Reshape(kept), {factor})),
                 g.add(Reshape(kept), {shift}));
    g.expect_agreement(
        {b.binary(BinaryKind::add, b.binary(BinaryKind::multiply, normal, b.per_channel()), b.per_channel())},
        one_norm);
  });
}

TEST(QuantizedNorm, LayerNormFromKeras) {
  for_seeds(20, [](RandomGraph& g) {
    const NormBuilder b(g);
    const ValueId mean = b.mean(b.x);
    const ValueId factor = b.binary(BinaryKind::multiply, b.inverse_root(b.variance(mean)), b.per_channel());
    const ValueId shift = b.binary(BinaryKind::subtract, b.per_channel(), b.binary(BinaryKind::multiply, mean, factor));
    g.expect_agreement({b.binary(BinaryKind::add, b.binary(BinaryKind::multiply, b.x, factor), shift)}, one_norm);
  });
}

TEST(QuantizedNorm, RmsNorm) {
  for_seeds(10, [](RandomGraph& g) {
    const NormBuilder b(g);
    const ValueId factor = b.inverse_root(b.mean(b.binary(BinaryKind::multiply, b.x, b.x)));
    g.expect_agreement({b.binary(BinaryKind::multiply, b.x, factor)}, one_norm);
  });
}

TEST(QuantizedNorm, StatisticsThatOthersReadOrThatCrossRowsStayOutside) {
  for_seeds(6, [](RandomGraph& g) {
    const NormBuilder b(g);
    const ValueId shared = b.mean(b.x);
    const ValueId square = g.input(b.type(2), {16, 16});
    const ValueId across = g.add(Reshape({16}), {b.mean(square)});
    g.expect_agreement(
        {shared, b.binary(BinaryKind::subtract, b.x, shared), b.binary(BinaryKind::subtract, square, across)},
        {"reduce"});
  });
}

}  // namespace
}  // namespace junco
