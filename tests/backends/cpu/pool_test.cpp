// Pooling, reductions and resizing against their reference kernels.

#include <gtest/gtest.h>

#include "ops/elementwise/unary.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/reduce/reduce.h"
#include "support/random_graph.h"

namespace junco {
namespace {

ValueId random_resize(RandomGraph& g, DType dtype, bool bilinear) {
  const int64_t mode = g.number(0, 2);
  const ValueId image = g.input(g.type(dtype), {g.number(1, 2), g.number(1, 9), g.number(1, 9), g.channels()});
  return g.add(Resize({bilinear, mode == 1, mode == 2}, g.number(1, 20), g.number(10, 90)), {image});
}

TEST(Pool, AnyGeometry) {
  for_seeds(200, [](RandomGraph& g) {
    const Shape filter = g.shape(2, 5);
    const Padding padding = g.pick({Padding::same, Padding::valid});
    const int64_t least = padding == Padding::valid ? 5 : 1;
    const ValueId image =
        g.input(g.type(g.dtype()), {g.number(1, 2), g.number(least, 12), g.number(least, 12), g.channels()});
    const Pool pool(g.pick({ReduceKind::mean, ReduceKind::maximum}), filter[0], filter[1],
                    {{g.number(1, 4)}, {g.number(1, 4)}}, padding);
    g.expect_agreement({g.add_epilogue(g.add(pool, {image}), 1)}, {"pool"});
  });
}

TEST(Reduce, AnyAxes) {
  for_seeds(200, [](RandomGraph& g) {
    Shape shape = g.shape(static_cast<int>(g.number(0, 3)), 12);
    shape.push_back(g.channels());
    std::vector<int32_t> axes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (g.chance()) axes.push_back(axis);
    }
    const ReduceKind kind = g.pick({ReduceKind::sum, ReduceKind::mean, ReduceKind::maximum, ReduceKind::minimum});
    const ValueId x = g.input(g.type(g.dtype()), shape);
    const ElementType result =
        kind <= ReduceKind::mean ? g.type(g[x].dtype(), kind == ReduceKind::sum ? 30 : 2) : g[x].type;
    g.expect_agreement({g.add(ReduceAxes(kind, g.chance()), {x, g.integers(axes)}, result)}, {"reduce"});
  });
}

TEST(Reduce, PositionsOfExtremes) {
  for_seeds(120, [](RandomGraph& g) {
    const ValueId x = g.input(g.type(g.dtype()), {g.number(1, 3), g.pick({1, 5, 40, 300}), g.channels()});
    g.expect_agreement({g.add(ArgReduce(g.chance(), static_cast<int>(g.number(0, 2))), {x},
                              ElementType{g.pick({DType::int32, DType::int64})})},
                       {"arg reduce"});
  });
}

TEST(Resize, AnySize) {
  for_seeds(120, [](RandomGraph& g) {
    g.expect_agreement({g.add_epilogue(random_resize(g, g.dtype(), g.chance(0.7f)), 1)}, {"resize"});
  });
}

TEST(Resize, Int16) {
  for_seeds(40,
            [](RandomGraph& g) { g.expect_agreement({random_resize(g, DType::int16, g.chance(0.8f))}, {"resize"}); });
}

TEST(Resize, FusedWithArgMax) {
  for_seeds(40, [](RandomGraph& g) {
    const ValueId classes = g.add(ArgReduce(g.chance(), 3), {random_resize(g, g.dtype(), true)},
                                  ElementType{g.pick({DType::int32, DType::int64})});
    g.expect_agreement({classes}, {.kernel = "resize", .most_steps = 1});
  });
}

TEST(Resize, FusedWithArgMaxWhereOneClassWinsWholePatches) {
  for_seeds(40, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::int8, DType::uint8});
    const int64_t mode = g.number(0, 2);
    ValueId scores = g.input(g.type(dtype), {g.number(1, 2), g.number(1, 4), g.number(1, 4), g.pick({1, 2, 3, 21})});
    // A clamp makes ties, and repeating the pixels makes areas of one class.
    if (g.chance()) scores = g.add(Unary(UnaryKind::clamp, 0, 0.1f), {scores});
    scores = g.add(Resize({false, false, false}, g.number(2, 9), g.number(2, 12)), {scores});
    scores = g.add(Resize({true, mode == 1, mode == 2}, g.number(20, 150), g.number(100, 260)), {scores});
    const ValueId classes =
        g.add(ArgReduce(g.chance(), 3), {scores}, ElementType{g.pick({DType::int32, DType::int64})});
    g.expect_agreement({classes}, {"resize"});
  });
}

}  // namespace
}  // namespace junco
