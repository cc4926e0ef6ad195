// Every row of the table of GEMM microkernels against a plain loop, and the choice among the rows.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "support/gemm_problem.h"
#include "support/random_graph.h"

namespace junco::cpu {
namespace {

double plain_gemm_element(const GemmProblem& problem, const GemmProblem::Sizes& sizes, int64_t row, int64_t column) {
  const GemmKind kind = problem.gemm().kernel().kind;
  const int input_zero_point = problem.gemm().types().weights.is_byte() ? GemmProblem::input_zero_point : 0;
  double sum = 0;
  for (int64_t k = 0; k < sizes.segments * sizes.run; ++k) {
    sum += (problem.input(row, k) - input_zero_point) * (problem.weight(column, k) - sizes.weight_zero_point) *
           problem.block_scale(column, k);
  }
  constexpr double scale = GemmProblem::input_scale * GemmProblem::weight_scale;
  if (problem.gemm().types().is_dynamic()) return sum * scale + problem.bias(column);
  sum += problem.bias(column);
  if (kind != GemmKind::q8) return sum;
  const double rounded = std::nearbyint(sum * scale / GemmProblem::output_scale);
  return std::clamp<double>(rounded + GemmProblem::output_zero_point, INT8_MIN, INT8_MAX);
}

template <typename T>
void expect_plain_gemm(const GemmProblem& problem, const GemmProblem::Sizes& sizes, int64_t written_columns) {
  for (int64_t row = 0; row <= sizes.m; ++row) {
    const std::span<const std::byte> output = problem.output_row(row);
    for (int64_t column = 0; row < sizes.m && column < sizes.n; ++column) {
      T stored{};
      std::memcpy(&stored, &output[column * sizeof(T)], sizeof(T));
      const double actual = std::is_same_v<T, uint16_t> ? double{from_float16(stored)} : stored;
      ASSERT_EQ(actual, plain_gemm_element(problem, sizes, row, column)) << "row " << row << ", column " << column;
    }
    const auto padding = output.subspan(row < sizes.m ? written_columns * sizeof(T) : 0);
    ASSERT_EQ(std::ranges::count(padding, GemmProblem::unwritten), std::ssize(padding)) << "wrote past row " << row;
  }
}

void check_microkernel(const Isa& isa, const GemmMicrokernel& row, const GemmTile& tile,
                       const GemmProblem::Sizes& sizes) {
  SCOPED_TRACE(text("M {}, N {}, K {} x {}, weight zero point {}", sizes.m, sizes.n, sizes.segments, sizes.run,
                    sizes.weight_zero_point));
  GemmProblem problem(isa, row, sizes);
  ASSERT_EQ(problem.gemm().panels().front().tile.run, tile.run);
  problem.multiply();
  switch (row.kind) {
    case GemmKind::q8: return expect_plain_gemm<int8_t>(problem, sizes, sizes.n);
    case GemmKind::s16_s32: return expect_plain_gemm<int32_t>(problem, sizes, tile.nr);
    case GemmKind::f16: return expect_plain_gemm<uint16_t>(problem, sizes, sizes.n);
    case GemmKind::f32:
    case GemmKind::qd8_f32_blocks:
    case GemmKind::qd8_f32: return expect_plain_gemm<float>(problem, sizes, sizes.n);
  }
}

TEST(Microkernels, EveryRowEqualsAPlainLoop) {
  std::vector<Isa> isas = isas_to_test();
  static constexpr DotKernels no_integers{};
  if (const Isa* half = chosen_isa(Precision::half).float16) isas.push_back({half->name, half->vector, &no_integers});
  for (const Isa& isa : isas) {
    for_each_microkernel(isa, [&](const GemmMicrokernel& row, const GemmTile& tile, const std::string& name) {
      SCOPED_TRACE(name);
      const bool has_blocks = row.kind == GemmKind::qd8_f32_blocks;
      const bool takes_zero_point = row.stage != nullptr ? takes_weight_zero_point(row) : has_block_scales(row);
      const int zero_point = takes_zero_point ? -7 : 0;
      // Long enough for sums that are kept in 16 bits to be widened more than once.
      if (row.center != nullptr || row.packer == &weight_spill_packer)
        check_microkernel(isa, row, tile, {.m = tile.mr + 1, .n = tile.nr, .run = 1100, .extreme = true});
      // Every remainder of MR, a full and a partial last vector, and K on either side of KR and of a vector.
      for (int m = 1; m <= 2 * tile.mr + 1; ++m) {
        // Compressed rows mostly share their tiles with other rows.
        if (row.expand != nullptr && m > 2 && m < 2 * tile.mr - 1) continue;
        for (const int n : {tile.nr, tile.nr - 1, tile.nr - row.tiles[0].nr + 1}) {
          if (HasFailure()) return;
          check_microkernel(isa, row, tile, {.m = m, .n = n, .run = 128, .block = 64, .extreme = true});
          if (has_blocks) check_microkernel(isa, row, tile, {.m = m, .n = n, .run = 96, .block = 32});
          for (const int run : {1, row.kr, row.kr + 1, 16, 67}) {
            if (has_blocks) break;
            check_microkernel(isa, row, tile, {m, n, run});
            check_microkernel(isa, row, tile, {m, n, run, 3, zero_point});
          }
        }
      }
    });
  }
}

TEST(Microkernels, EveryGemvEqualsAPlainLoop) {
  for (const Isa& isa : isas_to_test()) {
    for_each_microkernel(isa, [&](const GemmMicrokernel& row, const GemmTile& tile, const std::string& name) {
      if (row.gemv.run == nullptr || &tile != &row.tiles[row.tile_count - 1]) return;
      SCOPED_TRACE(name);
      // Enough weights for the GEMV to be used, in a full round of streams, a partial one and a narrower panel.
      const int n = 8 * tile.nr - row.tiles[0].nr - 1;
      const int run = row.expand != nullptr ? 160 : 1024;
      for (const GemvKernel& gemv : {row.gemv, row.one_stream_gemv}) {
        if (gemv.run == nullptr) continue;
        SCOPED_TRACE(text("{} streams", gemv.streams));
        GemmMicrokernel only = row;
        only.gemv = gemv;
        check_microkernel(isa, only, tile, {.m = 1, .n = n, .run = run, .block = 32});
        if (row.kind != GemmKind::qd8_f32_blocks)
          check_microkernel(isa, only, tile, {.m = 1, .n = n + 1, .run = run + 12});
      }
    });
  }
}

TEST(Microkernels, ByteWeightsServeOneRowUnlessTheyHaveAZeroPoint) {
  const auto avx2 = std::ranges::find(supported_isas(), "avx2", &Isa::name);
  if (avx2 == supported_isas().end()) GTEST_SKIP() << "this CPU has no AVX2";
  const auto chosen = [&](const ElementType& weights, bool one_row) {
    const GemmMicrokernel& row = *choose_microkernel(**avx2, {.weights = weights}, one_row);
    return microkernel_name(row, row.tiles[row.tile_count - 1]);
  };
  EXPECT_EQ(chosen({}, true), "f32_4x24_avx2");
  EXPECT_EQ(chosen({DType::int8, {{1}, {0}}}, false), "qd8_f32_6x16c2_avx2");
  EXPECT_EQ(chosen({DType::int8, {{1}, {0}}}, true), "qd8_f32_1x32c2_avx2");
  EXPECT_EQ(chosen({DType::uint8, {{1}, {128}}}, true), "qd8_f32_1x32c2_avx2");
  EXPECT_EQ(chosen({DType::int8, {{1}, {1}}}, true), "qd8_f32_6x16c2_avx2");
}

TEST(Microkernels, BytesArePairedUnlessTheirSumCanOverflow) {
  const auto neon = std::ranges::find(supported_isas(), "neon", &Isa::name);
  if (neon == supported_isas().end()) GTEST_SKIP() << "this CPU has no NEON";
  const auto planned = [&](bool k_major, size_t distance) {
    std::vector<int8_t> weights(size_t{16} * 16, 127);
    weights[16] = weights[16 + distance] = -128;
    const WeightMatrix matrix{std::as_bytes(std::span(weights)).data(), 16, k_major};
    const GemmTypes types{.weights = {DType::int8, {{1}, {0}}}};
    return std::string(plan_gemm(**neon, types, {100, 16, 1, 16}, &matrix).kernel().prefix);
  };
  EXPECT_EQ(planned(false, 1), "qd8_f32_pairs");
  EXPECT_EQ(planned(false, 2), "qd8_f32");
  EXPECT_EQ(planned(true, 2), "qd8_f32_pairs");
  EXPECT_EQ(planned(true, 32), "qd8_f32");
}

TEST(Microkernels, FloatsArePairedWhereLanesWouldBeIdle) {
  const auto avx512 = std::ranges::find(supported_isas(), "avx512", &Isa::name);
  if (avx512 == supported_isas().end() || host_cpu().double_pumps_avx512) GTEST_SKIP() << "needs full-width AVX-512";
  const std::vector<float> weights(size_t{64} * 72);
  const WeightMatrix matrix{std::as_bytes(std::span(weights)).data(), ptrdiff_t{72} * 4};
  const auto kr_for = [&](int64_t columns) {
    return plan_gemm(**avx512, {}, {100, columns, 1, 72}, &matrix).kernel().kr;
  };
  for (const int columns : {8, 21, 24, 40}) EXPECT_EQ(kr_for(columns), 2) << columns;
  for (const int columns : {28, 32, 64}) EXPECT_EQ(kr_for(columns), 1) << columns;
}

TEST(Microkernels, PackingsThatDifferNeverShareALayout) {
  for (const Isa& isa : isas_to_test()) {
    for (const ElementType& type : {ElementType{}, ElementType{DType::int8, {{1}, {0}}}}) {
      for (const int64_t columns : {8, 16, 24, 40, 256}) {
        std::vector<std::byte> weights(columns * 96 * 4);
        for (size_t at = 0; at < weights.size(); ++at) weights[at] = static_cast<std::byte>(at % 61);
        const WeightMatrix matrix{weights.data(), 96 * static_cast<ptrdiff_t>(size_of(type.dtype))};
        std::map<std::string, std::vector<std::byte>> packings;
        for (const int64_t rows : {1, 2, 1000}) {
          const Gemm gemm = plan_gemm(isa, {.weights = type}, {rows, columns, 1, 96}, &matrix);
          const Buffer<std::byte> packed = packed_for(gemm, matrix);
          const std::vector<std::byte> bytes(packed.data(), packed.data() + packed.size());
          EXPECT_TRUE(packings.emplace(gemm.layout(matrix), bytes).first->second == bytes) << gemm.layout(matrix);
        }
      }
    }
  }
}

TEST(Microkernels, AnOddRunOfFloatsKeepsAnInfinityAndReadsNoFurther) {
  for (const Isa& isa : isas_to_test()) {
    const std::vector<float> weights(size_t{24} * 33, 2);
    const WeightMatrix matrix{std::as_bytes(std::span(weights)).data(), ptrdiff_t{33} * 4};
    const Gemm gemm = plan_gemm(isa, {}, {2, 24, 1, 33}, &matrix);
    const Buffer<std::byte> packed = packed_for(gemm, matrix);
    Scratch scratch;
    std::vector<float> input(size_t{2} * 33, 1);
    input[32] = INFINITY;
    input[33] = NAN;
    std::vector<float> output(size_t{2} * 24);
    gemm.multiply(packed.data(),
                  {.windows = {std::as_bytes(std::span(input)).data(), ptrdiff_t{33} * 4},
                   .extent = {2},
                   .output = {std::as_writable_bytes(std::span(output)).data(), ptrdiff_t{24} * 4}},
                  {0, gemm.panel_count()}, scratch);
    EXPECT_EQ(std::ranges::count(output, INFINITY), 24) << isa.name;
    EXPECT_EQ(std::ranges::count_if(output, [](float x) { return std::isnan(x); }), 24) << isa.name;
  }
}

TEST(Microkernels, WeightsSpillOnlyWhereFewAreLarge) {
  const auto avx2 = std::ranges::find(supported_isas(), "avx2", &Isa::name);
  if (avx2 == supported_isas().end()) GTEST_SKIP() << "this CPU has no AVX2";
  const auto planned = [&](int8_t weight, bool is_matmul) {
    const std::vector<int8_t> weights(size_t{256} * 256, weight);
    const WeightMatrix matrix{std::as_bytes(std::span(weights)).data(), 256};
    const GemmTypes types{.weights = {DType::int8, {{1}, {0}}}};
    return std::string(plan_gemm(**avx2, types, {100, 256, 1, 256, is_matmul}, &matrix).kernel().prefix);
  };
  const std::string split = host_cpu().has_one_integer_multiplier ? "_split" : "";
  EXPECT_EQ(planned(63, false), "qd8_f32_spill" + split);
  EXPECT_EQ(planned(64, false), "qd8_f32");
  EXPECT_EQ(planned(64, true), "qd8_f32_centered" + split);
}

TEST(Microkernels, VnniSubtractsAZeroPointIfFewWeightsThenNeedNineBits) {
  const auto vnni = std::ranges::find(supported_isas(), "avx512vnni", &Isa::name);
  if (vnni == supported_isas().end()) GTEST_SKIP() << "this CPU has no AVX-512 VNNI";
  const auto planned = [&](int32_t zero_point, size_t distance) {
    std::vector<uint8_t> weights(size_t{256} * 256, 150);
    for (size_t at = 0; at < weights.size(); at += distance) weights[at] = 0;
    const WeightMatrix matrix{std::as_bytes(std::span(weights)).data(), 256};
    const ElementType bytes{DType::uint8, {{1}, {zero_point}}};
    return std::string(plan_gemm(**vnni, {bytes, bytes, bytes}, {100, 256, 1, 256}, &matrix).kernel().prefix);
  };
  EXPECT_EQ(planned(150, 20000), "q8_spill");
  EXPECT_EQ(planned(150, 7), "q8");
  EXPECT_EQ(planned(128, 20000), "q8");
}

TEST(Microkernels, ActivationsAreCappedOrCenteredByTheirZeroPoint) {
  const auto avx2 = std::ranges::find(supported_isas(), "avx2", &Isa::name);
  if (avx2 == supported_isas().end()) GTEST_SKIP() << "this CPU has no AVX2";
  const auto planned = [&](int32_t zero_point) {
    const std::vector<int8_t> weights(size_t{256} * 256, 100);
    const WeightMatrix matrix{std::as_bytes(std::span(weights)).data(), 256};
    const ElementType bytes{DType::int8, {{1}, {0}}};
    const GemmTypes types{{DType::int8, {{1}, {zero_point}}}, bytes, bytes};
    return std::string(plan_gemm(**avx2, types, {100, 256, 1, 256}, &matrix).kernel().prefix);
  };
  const std::string split = host_cpu().has_one_integer_multiplier ? "_split" : "";
  EXPECT_EQ(planned(-128), "q8_capped" + split);
  EXPECT_EQ(planned(5), "q8_centered" + split);
  EXPECT_EQ(planned(120), "q8");
}

}  // namespace
}  // namespace junco::cpu
