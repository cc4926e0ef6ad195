// Float GEMMs that skip the zeros of their activations.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "platform/denormals.h"
#include "runtime/program.h"
#include "support/gemm_problem.h"
#include "support/random_graph.h"

namespace junco::cpu {
namespace {

std::vector<Isa> isas_that_skip_zeros() {
  std::vector<Isa> isas = isas_to_test();
  std::erase_if(isas, [](const Isa& isa) { return choose_microkernel(isa, {})->find_nonzeros == nullptr; });
  return isas;
}

/// Rows that are zero at every third step and at most others, times weights in one panel.
class SparseProblem {
 public:
  static constexpr int64_t segments = 2;

  SparseProblem(const Isa& isa, int64_t rows, int64_t columns, int64_t run)
      : gemm(isa, *choose_microkernel(isa, {}), {}, columns, segments, run),
        weights(columns * segments * run),
        bias(columns),
        input(rows * segments * run),
        rows_(rows),
        columns_(columns) {
    RandomGraph g(static_cast<int>(run));
    for (float& weight : weights) weight = g.real(-1, 1);
    for (int64_t i = 0; i < std::ssize(input); ++i)
      input[i] = i % (segments * run) % 3 == 0 || g.chance(0.7f) ? 0 : g.real(-1, 1);
  }

  Buffer<std::byte> pack() const {
    return packed_for(gemm, {.data = std::as_bytes(std::span(weights)).data(),
                             .pitch = segments * gemm.run() * 4,
                             .bias = std::as_bytes(std::span(bias)).data()});
  }

  std::vector<float> multiply(const Buffer<std::byte>& packed) const {
    std::vector<float> output(rows_ * columns_);
    const ptrdiff_t starts[segments] = {0, gemm.run() * 4};
    Scratch scratch;
    gemm.multiply(packed.data(),
                  {.windows = {.first = std::as_bytes(std::span(input)).data(),
                               .step = segments * gemm.run() * 4,
                               .segments = starts},
                   .extent = {rows_},
                   .output = {reinterpret_cast<std::byte*>(output.data()), columns_ * 4}},
                  {0, gemm.panel_count()}, scratch);
    return output;
  }

  Gemm gemm;
  std::vector<float> weights, bias, input;

 private:
  int64_t rows_, columns_;
};

TEST(SparseActivations, EveryTileSkipsZerosAndGivesTheSameSums) {
  if (isas_that_skip_zeros().empty()) GTEST_SKIP() << "no kernel of this CPU skips zeros";
  for (const Isa& isa : isas_that_skip_zeros()) {
    const GemmMicrokernel& row = *choose_microkernel(isa, {});
    for (const GemmTile& tile : std::span(row.tiles, row.tile_count)) {
      for (const int64_t run : {5, 63, 64, 65, 140}) {
        SCOPED_TRACE(text("{}, run {}", microkernel_name(row, tile), run));
        SparseProblem problem(isa, int64_t{3} * tile.mr, tile.nr - 1, run);
        const Buffer<std::byte> packed = problem.pack();
        const std::vector<float> dense = problem.multiply(packed);
        problem.gemm.expect_zeros(packed.data());
        // A tile that took these steps would give NaN.
        for (size_t i = 0; i < problem.weights.size(); ++i) {
          if (i % (SparseProblem::segments * run) % 3 == 0) problem.weights[i] = NAN;
        }
        ASSERT_EQ(problem.multiply(problem.pack()), dense);
      }
    }
  }
}

TEST(SparseActivations, ZeroTimesAWeightThatIsNotFiniteIsNaN) {
  for (const Isa& isa : isas_to_test()) {
    for (const float weight : {INFINITY, -INFINITY, NAN}) {
      SparseProblem problem(isa, 24, 100, 65);
      problem.weights.back() = weight;
      const Buffer<std::byte> packed = problem.pack();
      problem.gemm.expect_zeros(packed.data());
      EXPECT_EQ(std::ranges::count_if(problem.multiply(packed), [](float sum) { return std::isnan(sum); }), 24);
    }
  }
}

TEST(SparseActivations, ASumOfZeroHasTheSameBitsInTilesThatSkipAndInOthers) {
  if (isas_that_skip_zeros().empty()) GTEST_SKIP() << "no kernel of this CPU skips zeros";
  for (const Isa& isa : isas_that_skip_zeros()) {
    for (const float bias : {-0.0f, 1e-40f, -1e-40f}) {
      SparseProblem problem(isa, 29, 100, 65);  // The last rows are too few for a tile that skips.
      std::ranges::fill(problem.input, 0.0f);
      std::ranges::fill(problem.weights, -1.0f);
      std::ranges::fill(problem.bias, bias);
      const Buffer<std::byte> packed = problem.pack();
      problem.gemm.expect_zeros(packed.data());
      const FlushDenormals as_in_a_run;
      for (const float sum : problem.multiply(packed)) ASSERT_EQ(std::bit_cast<uint32_t>(sum), 0U) << bias;
    }
  }
}

/// A ReLU's output, whose channels are each zero everywhere, nowhere, or here and there.
ValueId after_relu(RandomGraph& g, const Shape& shape) {
  const ValueId shifted = g.add(Binary(BinaryKind::add), {g.input({}, shape), g.constant({}, {shape.back()}, -5, 3)});
  return g.add(Unary(UnaryKind::clamp, 0, g.pick({6.0f, INFINITY})), {shifted});
}

TEST(SparseActivations, LayersAfterAReluSkipZeros) {
  if (isas_that_skip_zeros().empty()) GTEST_SKIP() << "no kernel of this CPU skips zeros";
  for_seeds(30, [](RandomGraph& g) {
    const int64_t inputs = g.number(64, 150);
    const int64_t outputs = g.pick({32, 48, 64, 80, 127});
    const ValueId image = after_relu(g, {g.number(1, 2), g.number(5, 12), g.number(5, 12), inputs});
    const int64_t side = g.pick({0, 1, 2, 3});  // 0 stands for a matrix product.
    const Shape filter = side == 0 ? Shape{outputs, inputs} : Shape{outputs, side, side, inputs};
    const auto [operands, type] = g.weighted(image, DType::float32, filter, 0, filter.elements() / outputs);
    const Window window = side > 1 ? Window{{2}, {g.number(1, 2), g.number(1, 2)}} : Window{};
    const ValueId result =
        side == 0 ? g.add(MatMul(true), operands, type) : g.add(Conv(window, false, Padding::same), operands, type);
    g.expect_agreement({g.add_epilogue(result)}, {.kernel = "skips zeros", .isas = isas_that_skip_zeros()});
  });
}

}  // namespace
}  // namespace junco::cpu
