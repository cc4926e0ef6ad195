#include "backends/weight_cache.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"

namespace junco {
namespace {

Value filled_constant(const Shape& shape, int byte) {
  Value value{{}, shape};
  const Buffer<std::byte> bytes(value.byte_size());
  std::fill_n(bytes.data(), bytes.size(), static_cast<std::byte>(byte));
  value.constant = bytes.bytes();
  return value;
}

/// Packs a dense layer's weights by copying them, and counts how often it had to.
struct WeightCacheTest : testing::Test {
  PackedWeights packed(const Value& weights, const Value& bias, const char* layout = "rows", int64_t rows = 1) {
    const Graph graph{{{{}, {rows, 64}}, weights, bias, {{}, {rows, 64}}}, {}, {}, {}};
    const Node node{std::make_shared<MatMul>(true), {0, 1, 2}, {3}};
    return cache.find_or_pack({graph, node, {}, layout}, weights.byte_size(), copier(weights));
  }

  PackFunction copier(const Value& weights) {
    return [&](std::byte* packed) {
      ++packings;
      EXPECT_EQ(std::count(packed, packed + weights.byte_size(), std::byte{0}), weights.byte_size());
      std::copy_n(weights.constant.get(), weights.byte_size(), packed);
    };
  }

  WeightCache cache;
  int packings = 0;
  const Value weights = filled_constant({64, 64}, 1);
  const Value bias = filled_constant({64}, 2);
};

TEST_F(WeightCacheTest, PacksOnceForAnyShapeAndAnyCopyOfTheBias) {
  const PackedWeights first = packed(weights, bias);
  EXPECT_EQ(packed(weights, filled_constant({64}, 2), "rows", 7), first);
  EXPECT_EQ(packings, 1);
}

TEST_F(WeightCacheTest, PacksAgainForAnotherBiasLayoutOrScale) {
  Value scaled = weights;
  scaled.type.quantization = {{2}, {0}};
  const std::array held{packed(weights, bias), packed(weights, filled_constant({64}, 3)),
                        packed(weights, bias, "columns"), packed(scaled, bias)};
  EXPECT_EQ(packings, std::ssize(held));
}

TEST_F(WeightCacheTest, SharesWeightsThatAreFoldedAfresh) {
  const PackedWeights first = packed(filled_constant({64, 64}, 1), bias);
  EXPECT_EQ(packed(filled_constant({64, 64}, 1), bias), first);
}

TEST_F(WeightCacheTest, DoesNotTrustAnAddressWhoseOwnerHasGone) {
  std::array<std::byte, size_t{64} * 64 * 4> memory{};
  const auto at_that_address = [&] { return Value{{}, {64, 64}, {memory.data(), [](const std::byte* /*start*/) {}}}; };
  const PackedWeights first = packed(at_that_address(), bias);
  memory[100] = std::byte{9};
  EXPECT_EQ(packed(at_that_address(), bias).get()[100], std::byte{9});
}

TEST_F(WeightCacheTest, TellsCompressedWeightsApartByTheirSources) {
  const auto expanded = [&](const Value& stored, StoredType type) {
    const Graph graph{{{{}, {1, 64}}, stored, {{}, {64, 64}}, {{}, {1, 64}}}, {}, {}, {}};
    const Node source{std::make_shared<Decompress>(type, Shape{64, 64}), {1}, {2}};
    const Node node{std::make_shared<MatMul>(true), {0, 2}, {3}};
    return cache.find_or_pack({graph, node, std::array{&source}, "rows"}, stored.byte_size(), copier(stored));
  };
  const PackedWeights first = expanded(weights, StoredType::int4);
  EXPECT_EQ(expanded(weights, StoredType::int4), first);
  EXPECT_EQ(packings, 1);
  expanded(weights, StoredType::uint4);
  expanded(filled_constant({64, 64}, 5), StoredType::int4);
  EXPECT_EQ(packings, 3);
}

TEST_F(WeightCacheTest, KeepsEachLayerIntactInHugePagesWhileItsNeighboursAreFreed) {
  const Shape shape{1001, 63};
  std::vector<PackedWeights> layers(40);
  for (int layer = 0; layer < 40; ++layer) layers[layer] = packed(filled_constant(shape, layer + 1), bias);
  for (int layer = 0; layer < 40; layer += 2) layers[layer] = nullptr;
  const int64_t size = shape.elements() * 4;
  for (int layer = 1; layer < 40; layer += 2) {
    EXPECT_EQ(std::count(layers[layer].get(), layers[layer].get() + size, static_cast<std::byte>(layer + 1)), size);
  }
}

TEST_F(WeightCacheTest, PutsLayersOfMegabytesSideBySideFromTheFirstIfItExpectsMany) {
  const Shape shape{12001, 64};
  const int64_t size = shape.elements() * 4;
  std::vector<PackedWeights> layers(12);
  cache.begin_program(layers.size() * size);
  for (int layer = 0; layer < 12; ++layer) layers[layer] = packed(filled_constant(shape, layer + 1), bias);
  EXPECT_EQ(layers[1].get(), layers[0].get() + size);
  for (int layer = 0; layer < 12; ++layer) {
    EXPECT_EQ(std::count(layers[layer].get(), layers[layer].get() + size, static_cast<std::byte>(layer + 1)), size);
  }
}

TEST_F(WeightCacheTest, LeavesNoHoleForWeightsThatALaterProgramFoldsAfresh) {
  const Shape shape{1000, 64};
  cache.begin_program(size_t{8} << 20);
  const PackedWeights first = packed(filled_constant(shape, 1), bias);
  cache.begin_program(size_t{8} << 20);
  EXPECT_EQ(packed(filled_constant(shape, 1), bias), first);
  const PackedWeights second = packed(filled_constant(shape, 2), bias);
  EXPECT_EQ(second.get(), first.get() + shape.elements() * 4);
  EXPECT_EQ(std::count(second.get(), second.get() + shape.elements() * 4, std::byte{2}), shape.elements() * 4);
}

}  // namespace
}  // namespace junco
