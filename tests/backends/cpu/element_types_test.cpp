// Elementwise ops and reductions on int16, 16-bit floats, int32 and bool, against their reference kernels.

#include <gtest/gtest.h>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/select.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/pool.h"
#include "ops/nn/softmax.h"
#include "ops/numbers.h"
#include "ops/reduce/reduce.h"
#include "support/random_graph.h"

namespace junco {
namespace {

const ElementType bools{DType::boolean};

/// Rows that are short, long, or longer than a block of floats.
Shape any_rows(RandomGraph& g) {
  if (g.chance(0.15f)) return {g.number(130, 300), g.number(1, 20)};
  return {g.number(1, 3), g.number(1, 5), g.chance(0.15f) ? g.number(1000, 2500) : g.channels()};
}

/// A shape that broadcasts to `full`.
Shape part_of(RandomGraph& g, Shape full) {
  if (g.chance()) return full;
  for (int axis = 0; axis < full.rank(); ++axis) full[axis] = g.chance() ? 1 : full[axis];
  while (full.rank() > 0 && full[0] == 1 && g.chance()) full.erase(0);
  return full;
}

/// Integers of 8 and 16 bits are quantised. The random elements of a 16-bit float include NaN and subnormal numbers.
ElementType type_for(RandomGraph& g, DType dtype) {
  if (dtype == DType::int16) return g.type(dtype, 1.0f / 64);
  return dtype == DType::int8 ? g.type(dtype) : ElementType{dtype};
}

TEST(ElementTypes, Arithmetic) {
  using K = BinaryKind;
  for_seeds(200, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::int16, DType::float16, DType::bfloat16, DType::int32});
    const K kind = dtype == DType::int32 || g.chance()
                       ? g.pick({K::add, K::subtract, K::multiply, K::maximum, K::minimum})
                       : g.pick({K::divide, K::prelu, K::squared_difference});
    const Shape shape = any_rows(g);
    const auto operand = [&] { return g.input(type_for(g, dtype), part_of(g, shape), -2e9f, 2e9f); };
    const ValueId first = g.add(Binary(kind), {operand(), operand()}, type_for(g, dtype));
    g.expect_agreement({g.add(Binary(K::subtract), {operand(), first}, type_for(g, dtype))}, {"elementwise", 0});
  });
}

TEST(ElementTypes, UnaryOnInt16IsExactAtAnySize) {
  for (int kind = 0; kind <= static_cast<int>(UnaryKind::tanh); ++kind) {
    if (kind == static_cast<int>(UnaryKind::logical_not)) continue;
    for_seeds(1, [&](RandomGraph& g) {
      const auto apply_to = [&](const Shape& shape) {
        const Unary op(static_cast<UnaryKind>(kind), -0.25f, 1);
        return g.add(op, {g.input(type_for(g, DType::int16), shape)}, type_for(g, DType::int16));
      };
      g.expect_agreement({apply_to({7, 61}), apply_to({5, 1201})}, {"elementwise"});
    });
  }
}

TEST(ElementTypes, UnaryOnHalves) {
  using K = UnaryKind;
  for_seeds(30, [](RandomGraph& g) {
    const ElementType type{g.pick({DType::float16, DType::bfloat16})};
    const ValueId x = g.add(Cast(), {g.input({}, any_rows(g))}, type);
    // A float kernel's last bits may tip the rounding by one place.
    g.expect_agreement({g.add(Unary(g.pick({K::gelu, K::silu, K::tanh, K::rsqrt, K::negate})), {x})},
                       {"elementwise", type.dtype == DType::float16 ? 0x1p-10f : 0x1p-7f});
  });
}

TEST(ElementTypes, Conversions) {
  for_seeds(60, [](RandomGraph& g) {
    const Shape shape = any_rows(g);
    const ElementType wide = type_for(g, DType::int16);
    const float reach = g.pick({4.0f, 1e12f});
    g.expect_agreement({g.add(Convert(), {g.input({}, shape, -reach, reach)}, wide),
                        g.add(Convert(), {g.input(wide, shape)}, ElementType{}),
                        g.add(Convert(), {g.input(wide, shape)}, type_for(g, g.pick({DType::int8, DType::int16}))),
                        g.add(Convert(), {g.input(type_for(g, g.pick({DType::int8, DType::float16})), shape)}, wide)},
                       {"elementwise", 0});
  });
}

TEST(ElementTypes, Casts) {
  for (const DType to : {DType::float32, DType::float16, DType::bfloat16, DType::int32}) {
    for (const DType from :
         {DType::float32, DType::float16, DType::bfloat16, DType::int32, DType::int16, DType::int8, DType::boolean}) {
      for_seeds(from == to || !(is_floating(from) || is_floating(to)) ? 0 : 2, [&](RandomGraph& g) {
        std::vector<ValueId> results;
        for (const float reach : {1e-4f, 7e4f, from == DType::int32 ? 2e9f : 1e10f})
          results.push_back(g.add(Cast(), {g.input(type_for(g, from), any_rows(g), -reach, reach)}, ElementType{to}));
        g.expect_agreement(results, {"elementwise", 0});
      });
    }
  }
}

TEST(ElementTypes, Comparisons) {
  using K = BinaryKind;
  for_seeds(150, [](RandomGraph& g) {
    const K kind = g.pick({K::equal, K::not_equal, K::less, K::less_equal, K::greater, K::greater_equal});
    const ElementType type =
        type_for(g, g.pick({DType::float32, DType::int32, DType::int8, DType::int16, DType::float16}));
    const Shape shape = any_rows(g);
    const auto operand = [&] {
      const ValueId x = g.input(type, part_of(g, shape), -3, 3);
      return type.is_float() ? g.add(Unary(UnaryKind::round), {x}) : x;  // So that some are equal.
    };
    g.expect_agreement({g.add(Binary(kind), {operand(), operand()}, bools)}, {"elementwise", 0});
  });
}

TEST(ElementTypes, LogicAndSelect) {
  for_seeds(150, [](RandomGraph& g) {
    const Shape shape = any_rows(g);
    const auto mask = [&] {
      return g.add(Binary(BinaryKind::less), {g.input({}, part_of(g, shape)), g.scalar(0)}, bools);
    };
    // An input's bytes are random, and any but zero is true.
    const ValueId other = g.chance() ? mask() : g.input(bools, part_of(g, shape));
    ValueId condition = g.add(Binary(g.pick({BinaryKind::logical_and, BinaryKind::logical_or})), {mask(), other});
    if (g.chance()) condition = g.add(Unary(UnaryKind::logical_not), {condition});
    const ElementType type = type_for(g, g.pick({DType::float32, DType::int16, DType::int8}));
    const ValueId chosen =
        g.add(Select(), {condition, g.input(type, part_of(g, shape)), g.input(type, part_of(g, shape))}, type);
    g.expect_agreement({chosen}, {"elementwise", 0});
  });
}

TEST(ElementTypes, PoolingAndReductionsOnInt16) {
  for_seeds(60, [](RandomGraph& g) {
    const ValueId image =
        g.input(type_for(g, DType::int16), {g.number(1, 2), g.number(1, 7), g.number(1, 7), g.channels()});
    const Pool pool(g.pick({ReduceKind::mean, ReduceKind::maximum}), g.number(1, 4), g.number(1, 4),
                    {{g.number(1, 3)}, {g.number(1, 3)}}, Padding::same);
    const ReduceKind kind = g.pick({ReduceKind::sum, ReduceKind::mean, ReduceKind::maximum, ReduceKind::minimum});
    const ElementType result =
        kind <= ReduceKind::mean ? g.type(DType::int16, kind == ReduceKind::sum ? 0.3f : 0.02f) : g[image].type;
    g.expect_agreement(
        {g.add(pool, {image}), g.add(Reduce(kind, 1, 3), {image}, result), g.add(Reduce(kind, 3, 4), {image}, result)},
        {"reduce"});
  });
}

TEST(ElementTypes, SoftmaxOnLongRowsOfBytes) {
  for_seeds(8, [](RandomGraph& g) {
    const ValueId logits = g.input(g.type(g.pick({DType::int8, DType::uint8}), 8), {2, g.pick({2048, 2049, 5000})});
    g.expect_agreement({g.add(Softmax(1), {logits}, ElementType{g[logits].dtype(), {{0x1p-13f}, {0}}})},
                       {"elementwise"});
  });
}

TEST(ElementTypes, SoftmaxOnInt16IsExact) {
  for_seeds(40, [](RandomGraph& g) {
    const ValueId logits = g.input(g.type(DType::int16, g.pick({0.001f, 0.03f, 1.0f})), {300, g.channels()});
    const ElementType probabilities =
        g.chance(0.8f) ? ElementType{DType::int16, {{0x1p-15f}, {0}}} : ElementType{DType::int8, {{0x1p-8f}, {-128}}};
    g.expect_agreement({g.add(Softmax(g.pick({1.0f, 0.3f})), {logits}, probabilities)}, {"softmax (16 bits)"});
  });
}

}  // namespace
}  // namespace junco
