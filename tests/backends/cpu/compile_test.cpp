#include "backends/cpu/compile.h"

#include <gtest/gtest.h>

#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "support/random_graph.h"

namespace junco::cpu {
namespace {

TEST(Compile, CountsEachWeightOnceHoweverItIsStored) {
  RandomGraph g(0);
  const Shape shape{64, 64};
  ValueId row = g.input({}, {1, 64});

  const ValueId plain = g.constant({}, shape);
  const ValueId nibbles = g.constant({DType::uint8}, {shape.elements() / 2});
  Decompress by_block(StoredType::int4, shape);
  by_block.block_size = 32;
  for (int layer = 0; layer < 2; ++layer) {
    const ValueId expanded = g.add(by_block, {nibbles, g.constant({}, {64, 2})}, ElementType{});
    row = g.add(MatMul(true), {g.add(MatMul(true), {row, plain}), expanded});
  }
  EXPECT_EQ(count_weights(g.graph()), 2 * shape.elements());
}

}  // namespace
}  // namespace junco::cpu
