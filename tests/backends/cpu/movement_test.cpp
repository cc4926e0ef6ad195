// Copies, and the views that replace them, against the reference kernels.

#include <gtest/gtest.h>

#include <numeric>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/broadcast.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "support/random_graph.h"

namespace junco {
namespace {

ValueId random_tensor(RandomGraph& g) {
  const auto rank = static_cast<int>(g.number(1, 5));
  return g.input(g.type(g.dtype()), g.shape(rank, rank < 3 ? 90 : rank == 3 ? 36 : 7));
}

Transpose random_transpose(RandomGraph& g, int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int axis = 1; axis < rank; ++axis) std::swap(order[axis], order[g.number(0, axis)]);
  return Transpose(order);
}

TEST(Movement, Transpose) {
  for_seeds(200, [](RandomGraph& g) {
    const ValueId x = random_tensor(g);
    g.expect_agreement({g.add(random_transpose(g, g[x].shape.rank()), {x})}, {});
  });
}

TEST(Movement, FewChannelsToAndFromPlanes) {
  for_seeds(100, [](RandomGraph& g) {
    const int64_t channels = g.number(2, 4);
    const int64_t pixels = g.pick({3, 4, 15, 16, 17, 64, 150});
    const ValueId x = g.input(g.type(g.dtype()), g.pick<Shape>({{2, channels, pixels}, {2, pixels, channels}}));
    g.expect_agreement({g.add(Transpose({0, 2, 1}), {x})}, {});
  });
}

TEST(Movement, Slice) {
  for_seeds(200, [](RandomGraph& g) {
    const ValueId x = random_tensor(g);
    Slice slice(g[x].shape);
    for (int axis = 0; axis < slice.shape.rank(); ++axis) {
      if (g.chance()) continue;
      const int64_t size = slice.shape[axis];
      const int64_t step = slice.step[axis] = g.pick({1, 1, 2, -1, -3});
      const int64_t begin = slice.begin[axis] = g.number(0, size - 1);
      slice.shape[axis] = g.number(1, 1 + (step > 0 ? size - 1 - begin : begin) / std::abs(step));
    }
    g.expect_agreement({g.add(slice, {x})}, {});
  });
}

TEST(Movement, Broadcast) {
  for_seeds(100, [](RandomGraph& g) {
    const Shape shape = g.shape(static_cast<int>(g.number(1, 4)), 20);
    Shape from = shape;
    for (int axis = 0; axis < from.rank(); ++axis) from[axis] = g.chance() ? 1 : from[axis];
    g.expect_agreement({g.add(Broadcast(from, shape), {g.input(g.type(g.dtype()), from)})}, {});
  });
}

TEST(Movement, Pad) {
  for_seeds(150, [](RandomGraph& g) {
    const ValueId x = random_tensor(g);
    Pad pad(g.pick({PadMode::constant, PadMode::reflect, PadMode::symmetric}));
    for (int axis = 0; axis < g[x].shape.rank(); ++axis) {
      const int64_t most = std::min<int64_t>(g[x].shape[axis] - 1, 2) + (pad.mode == PadMode::reflect ? 0 : 1);
      pad.before[axis] = g.number(0, most);
      pad.after[axis] = g.number(0, most);
    }
    g.expect_agreement(
        {g.add(pad, {x, pad.mode == PadMode::constant && g.chance() ? g.constant(g[x].type, {}) : no_value})}, {});
  });
}

/// One more node on the images so far, all of which have the same height and width.
ValueId extend(RandomGraph& g, const std::vector<ValueId>& images) {
  const auto any = [&] {
    return images[g.number(std::max<int64_t>(std::ssize(images) - 4, 0), std::ssize(images) - 1)];
  };
  const ValueId x = any();
  const Value value = g[x];
  const int64_t channels = value.shape[3];
  switch (channels > 200 ? 0 : g.number(0, 11)) {
    case 0:
    case 1: {
      const int64_t first = g.chance() ? channels / 2 : g.number(0, channels - 1);
      return g.add(Slice(value.shape).along(3, first, g.chance() ? channels - first : g.number(1, channels - first)),
                   {x});
    }
    case 2:
    case 3: return g.add(Concat(3), {any(), x, any()});
    case 4: {
      const int64_t side = g.pick({1, 3});
      const auto [operands, type] =
          g.weighted(x, value.dtype(), {g.channels(), side, side, channels}, 0, side * side * channels);
      return g.add_epilogue(g.add(Conv({}, false, Padding::same), operands, type), 1);
    }
    case 5: {
      const auto [operands, type] = g.weighted(x, value.dtype(), {1, 3, 3, channels}, 3, 9);
      return g.add(Conv({}, true, Padding::same), operands, type);
    }
    case 6: return g.add(Pool(ReduceKind::maximum, 2, 3, {}, Padding::same), {x});
    case 7: return g.add(Binary(BinaryKind::subtract), {g.add(Unary(UnaryKind::tanh), {x}), x});
    case 8: return g.add(Binary(BinaryKind::add), {x, g.add(Reduce(ReduceKind::maximum, 1, 3), {x})});
    case 9: {
      const ValueId flat =
          g.add(Reshape(g.chance() ? Shape{value.shape.product(0, 3), channels} : Shape{value.shape.elements()}), {x});
      return g.add(Reshape(value.shape), {g.add(Unary(UnaryKind::abs), {flat})});
    }
    case 10:
      return g.add(Resize({}, value.shape[1], value.shape[2]),
                   {g.add(Concat(1), {x, g.add(Unary(UnaryKind::abs), {x})})});
    default: {
      const ValueId planes = g.add(Unary(UnaryKind::negate), {g.add(Transpose({0, 3, 1, 2}), {x})});
      return g.add(Transpose({0, 2, 3, 1}),
                   {g.add(Slice(g[planes].shape).along(1, channels / 2, channels - channels / 2), {planes})});
    }
  }
}

TEST(Views, RandomGraphsOfSlicesAndConcatenations) {
  for_seeds(250, [](RandomGraph& g) {
    std::vector<ValueId> images{
        g.input(g.type(g.dtype()), {g.pick({1, 1, 2}), g.pick({1, 3, 4}), g.pick({1, 5}), g.channels()})};
    while (images.size() < 12) images.push_back(extend(g, images));
    g.expect_agreement({images.back(), images[g.number(0, 10)]}, {.tolerance = 1e-4f});
  });
}

TEST(Views, ADenseBlockCopiesNothing) {
  RandomGraph g(0);
  std::vector parts{g.add(Unary(UnaryKind::tanh), {g.input({}, {1, 4, 4, 16})})};
  ValueId joined = parts[0];
  for (int layer = 0; layer < 3; ++layer) {
    parts.push_back(g.add(Unary(UnaryKind::tanh), {joined}));
    joined = g.add(Concat(3), parts);
  }
  g.expect_agreement({g.add(Unary(UnaryKind::exp), {joined})}, {.most_steps = 5});
}

TEST(Views, SlicesAndConcatenationsOfChannelsCostNoStep) {
  RandomGraph g(0);
  const ValueId whole = g.add(Unary(UnaryKind::tanh), {g.input({}, {1, 4, 4, 64})});
  const ValueId low = g.add(Slice(g[whole].shape).along(3, 0, 32), {whole});
  const ValueId high = g.add(Slice(g[whole].shape).along(3, 32, 32), {whole});
  g.expect_agreement({g.add(Concat(3), {low, high, g.add(Unary(UnaryKind::exp), {high})})}, {.most_steps = 2});
}

}  // namespace
}  // namespace junco
