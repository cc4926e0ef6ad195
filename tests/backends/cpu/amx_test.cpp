// The AMX and bfloat16 microkernels against plain loops: on a model of the instructions, and on the CPU if it has them.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>

#include "backends/cpu/gemm/gemm.h"
#include "base/fail.h"
#include "fakes/amx_double.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "support/random_graph.h"

namespace junco::cpu {

extern const DotKernels dot_avxvnni_double;
extern const GemmTable half_avx512bf16;
extern const MatrixKernels matrix_amx;

namespace {

/// Bytes with an unreadable page directly before or after them. Sanitizers cannot see what a tile load reads.
class GuardedBytes {
 public:
  GuardedBytes(int64_t size, bool guards_end) : page_(sysconf(_SC_PAGESIZE)), usable_(round_up(size, page_)) {
    pages_ = static_cast<std::byte*>(mmap(nullptr, usable_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT_EQ(mprotect(pages_ + page_, usable_, PROT_READ | PROT_WRITE), 0);
    data_ = pages_ + page_ + (guards_end ? usable_ - size : 0);
  }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes() { munmap(pages_, usable_ + 2 * page_); }

  template <typename T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  int64_t page_, usable_;
  std::byte* pages_;
  std::byte* data_;
};

/// A GEMM over the windows of a convolution. Distances are in operands.
struct WindowedGemm {
  int64_t m, n, run, segments, step, width, x, wrap, segment_step;

  WindowedGemm(RandomGraph& random, int64_t widest)
      : m(random.chance(0.3f) ? random.pick({1, 15, 16, 17, 31, 32, 33, 48, 64}) : random.number(1, 70)),
        n(random.number(1, widest + 8)),
        run(random.chance() ? random.pick({32, 64, 96, 128, 192}) - random.pick({0, 0, 1, 3}) : random.number(1, 100)),
        segments(random.number(1, 3)),
        step(random.chance() ? run : random.number(1, run + 9)),
        width(random.chance(0.3f) ? INT64_MAX : random.number(1, 40)),
        x(width == INT64_MAX ? 0 : random.number(0, width - 1)),
        // Lines are a whole number of steps apart, except with strides, which may even bring them closer.
        wrap(random.chance() ? step * random.number(0, 20) : random.number(1 - step, 3 * step)),
        segment_step(random.number(1, 2 * run)) {}

  int64_t k() const { return segments * run; }
  int64_t position(int64_t row, int64_t index) const {
    return row * step + (x + row) / width * wrap + index / run * segment_step + index % run;
  }

  /// A kernel may read the rest of the last group of KR, and no more.
  int64_t operands(int kr) const { return position(m - 1, k() - run) + round_up(run, kr); }

  /// Packs, and multiplies into an output that has one spare column.
  void multiply(const Gemm& gemm, const WeightMatrix& weights, const std::byte* input, GemmArgs args) const {
    Scratch scratch;
    const GuardedBytes packed(gemm.packed_size(), true);
    gemm.pack(weights, packed.data(), scratch);
    const ptrdiff_t size = gemm.operand_size();
    const ptrdiff_t starts[] = {0, segment_step * size, 2 * segment_step * size};
    args.windows = {
        .first = input, .step = step * size, .wrap = wrap * size, .width = width, .x = x, .segments = starts};
    args.extent = {m};
    gemm.multiply(packed.data(), GemmArgs(args), {0, gemm.panel_count()}, scratch);
  }

  std::string describe() const {
    return text("M {}, N {}, K {} x {}, step {}, width {}, x {}, wrap {}", m, n, segments, run, step, width, x, wrap);
  }
};

template <typename T>
std::vector<T> random_numbers(RandomGraph& random, int64_t count, int64_t low, int64_t high) {
  std::vector<T> numbers(count);
  for (T& number : numbers) number = static_cast<T>(random.number(low, high));
  return numbers;
}

template <typename T>
Rows vector_as_rows(std::vector<T>& numbers, int64_t columns) {
  return {reinterpret_cast<std::byte*>(numbers.data()), static_cast<ptrdiff_t>(columns * sizeof(T))};
}

const Isa* supported_isa(std::string_view name) {
  const auto found = std::ranges::find(supported_isas(), name, &Isa::name);
  return found == supported_isas().end() ? nullptr : *found;
}

// Scales are powers of two and floats are small integers, so every result is exact in any order of summation.
void check_8_bit_gemm(RandomGraph& random, const Isa& isa) {
  const bool is_dynamic = random.chance();
  const int32_t input_zero = random.number(0, 255);
  const int32_t weight_zero = random.chance(0.3f) ? random.number(-20, 20) : 0;
  GemmTypes types{.weights = {DType::int8, {{0.25f}, {weight_zero}}}};
  if (!is_dynamic) {
    types.input = {DType::uint8, {{0.5f}, {input_zero}}};
    types.output = {DType::int8, {{256}, {5}}};
  }
  const GemmMicrokernel& kernel = *choose_microkernel(isa, types);
  const WindowedGemm sizes(random, kernel.tiles[kernel.tile_count - 1].nr);
  SCOPED_TRACE(sizes.describe());
  // Summing the windows, for the weights' zero point, reads whole vectors.
  const int64_t count = sizes.operands(4) + (weight_zero != 0 ? max_simd_bytes : 0);
  const GuardedBytes input(count, random.chance(0.7f));
  std::ranges::copy(random_numbers<uint8_t>(random, count, 0, 255), input.data<uint8_t>());
  auto weights = random_numbers<int8_t>(random, sizes.n * sizes.k(), -128, 127);
  auto bias = random_numbers<int32_t>(random, sizes.n, -5000, 5000);
  std::vector<float> float_bias(bias.begin(), bias.end());
  std::vector<DynamicQuantParams> quants(sizes.m);
  for (DynamicQuantParams& quant : quants) quant = {random.pick({0.5f, 2.0f}), static_cast<int>(random.number(0, 255))};

  std::vector<float> floats((sizes.m + 1) * (sizes.n + 1), 99);
  std::vector<int8_t> bytes(floats.size(), 99);
  sizes.multiply(Gemm(isa, kernel, types, sizes.n, sizes.segments, sizes.run),
                 {vector_as_rows(weights, 0).data, sizes.k(), false,
                  is_dynamic ? vector_as_rows(float_bias, 0).data : vector_as_rows(bias, 0).data},
                 input.data(),
                 {.output = is_dynamic ? vector_as_rows(floats, sizes.n + 1) : vector_as_rows(bytes, sizes.n + 1),
                  .quant = quant_of(types.output),
                  .dynamic = quants.data(),
                  .dynamic_step = 1});

  for (int64_t row = 0; row <= sizes.m; ++row) {
    std::vector<int> window(row < sizes.m ? sizes.k() : 0);
    for (int64_t k = 0; k < std::ssize(window); ++k) {
      window[k] = input.data<uint8_t>()[sizes.position(row, k)] - (is_dynamic ? quants[row].zero_point : input_zero);
    }
    for (int64_t column = 0; column <= sizes.n; ++column) {
      double expected = 99;
      if (row < sizes.m && column < sizes.n) {
        const double sum = std::inner_product(window.begin(), window.end(), &weights[column * sizes.k()], 0) -
                           weight_zero * std::accumulate(window.begin(), window.end(), 0);
        expected = is_dynamic ? sum * quants[row].scale * 0.25 + bias[column]
                              : std::clamp(std::nearbyint((sum + bias[column]) / 2048) + 5, -128.0, 127.0);
      }
      const int64_t at = row * (sizes.n + 1) + column;
      ASSERT_EQ(is_dynamic ? floats[at] : bytes[at], expected) << "row " << row << ", column " << column;
    }
  }
}

void check_bf16_gemm(RandomGraph& random, const Isa& isa) {
  const GemmMicrokernel& kernel = *isa.half->rows;
  const WindowedGemm sizes(random, kernel.tiles[kernel.tile_count - 1].nr);
  SCOPED_TRACE(sizes.describe());
  // What belongs to no window is infinite, and so is one operand that may.
  std::vector<float> numbers(sizes.operands(2), INFINITY);
  for (int64_t i = 0; i < sizes.m * sizes.k(); ++i) {
    numbers[sizes.position(i / sizes.k(), i % sizes.k())] = static_cast<float>(random.number(-99, 99));
  }
  numbers[random.number(0, std::ssize(numbers) - 1)] = -INFINITY;
  const GuardedBytes input(2 * std::ssize(numbers), random.chance(0.7f));
  kernel.stage(vector_as_rows(numbers, 0), {input.data()}, {1, std::ssize(numbers)}, 0);
  const bool k_major = random.chance();
  auto weights = random_numbers<float>(random, sizes.n * sizes.k(), -99, 99);
  auto bias = random_numbers<float>(random, sizes.n, -99, 99);
  auto residual = random_numbers<float>(random, sizes.m * sizes.n, -99, 99);
  const float limit = random.pick({20000.0f, INFINITY});

  std::vector<float> output((sizes.m + 1) * (sizes.n + 1), 99);
  const Rows matrix = vector_as_rows(weights, k_major ? sizes.n : sizes.k());
  sizes.multiply(
      Gemm(isa, kernel, {}, sizes.n, sizes.segments, sizes.run),
      {matrix.data, matrix.pitch, k_major, vector_as_rows(bias, 0).data}, input.data(),
      {.output = vector_as_rows(output, sizes.n + 1),
       .epilogue = {vector_as_rows(residual, sizes.n), sizes.n, nullptr, -INFINITY, limit, limit < INFINITY}});

  for (int64_t row = 0; row <= sizes.m; ++row) {
    std::vector<float> window(row < sizes.m ? sizes.k() : 0);
    for (int64_t k = 0; k < std::ssize(window); ++k) window[k] = numbers[sizes.position(row, k)];
    for (int64_t column = 0; column <= sizes.n; ++column) {
      float expected = 99;
      if (row < sizes.m && column < sizes.n) {
        expected = bias[column] + residual[row * sizes.n + column];
        for (int64_t k = 0; k < sizes.k(); ++k) {
          expected += window[k] * weights[k_major ? k * sizes.n + column : column * sizes.k() + k];
        }
        expected = std::min(expected, limit);
      }
      const float actual = output[row * (sizes.n + 1) + column];
      if (std::isnan(actual) && std::isnan(expected)) continue;
      ASSERT_EQ(actual, expected) << "row " << row << ", column " << column;
    }
  }
}

/// A convolution or a matrix product that is large enough for AMX and for half precision.
ValueId add_dense_layer(RandomGraph& g, DType dtype, DType weights) {
  const int64_t inputs = g.pick({3, 16, 17, 32, 64});
  const int64_t outputs = g.pick({16, 24, 33});
  if (dtype == weights && g.chance(0.2f)) {
    const ValueId left = g.input(g.type(dtype), {2, g.number(1, 40), 3 * inputs});
    return g.add(BatchMatMul(false, false), {left, g.input(g.type(dtype), {2, 3 * inputs, outputs})},
                 g.type(dtype, 32));
  }
  const int64_t side = g.pick({1, 3});
  const WindowAxis slide{g.pick({1, 1, 2}), g.pick({1, 1, 2})};
  const ValueId image = g.input(g.type(dtype), {1, g.number(1, 8), g.number(1, 20), inputs});
  const auto [operands, type] = g.weighted(image, weights, {outputs, side, side, inputs}, 0, side * side * inputs);
  return g.add_epilogue(g.add(Conv({slide, slide}, false, Padding::same), operands, type), 1);
}

/// The instruction set that a test's parameter names, with its `half` table; or nothing if this CPU cannot run it.
std::optional<Isa> isa_for_test(std::string_view name) {
  const bool is_double = name.ends_with("_double");
  const Isa* base = supported_isa(is_double ? "avx2" : name == "amx" ? "amx" : "avx512vnni");
  if (base == nullptr || (name == "amx" && !request_amx())) return {};
  if (name == "avx512bf16" && !host_cpu().avx512_bf16) return {};
  Isa isa = *base;
  if (is_double) isa.dot = &matrix_amx_double.extend(dot_avxvnni_double);
  isa.half = name == "amx"          ? &matrix_amx.half
             : name == "amx_double" ? &matrix_amx_double.half
             : is_double            ? &half_bf16_double
                                    : &half_avx512bf16;
  return isa;
}

class OnNamedIsa : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::optional<Isa> found = isa_for_test(GetParam());
    if (!found) GTEST_SKIP() << "this CPU cannot run " << GetParam();
    isa_ = *found;
    amx_double_state() = {true, 0, {}};
  }

  Isa isa_{};
};

using AmxBytes = OnNamedIsa;
using AmxModel = OnNamedIsa;
using HalfPrecision = OnNamedIsa;

std::string parameter_as_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(, AmxBytes, testing::Values("amx_double", "amx"), parameter_as_name);
INSTANTIATE_TEST_SUITE_P(, AmxModel, testing::Values("amx_double"), parameter_as_name);
INSTANTIATE_TEST_SUITE_P(, HalfPrecision, testing::Values("amx_double", "bf16_double", "amx", "avx512bf16"),
                         parameter_as_name);

TEST_P(AmxBytes, GemmsEqualAPlainLoop) {
  for_seeds(150, [&](RandomGraph& random) { check_8_bit_gemm(random, isa_); });
}

TEST_P(AmxBytes, LayersEqualTheReference) {
  for_seeds(20, [&](RandomGraph& g) {
    const DType dtype = g.pick({DType::int8, DType::uint8});
    g.expect_agreement({add_dense_layer(g, dtype, dtype)}, {.isas = {isa_}});
  });
}

TEST_P(AmxBytes, WeightsScaledByChannelUseAmxAtAnyWidth) {
  for (const GemmMicrokernel& row : std::span(isa_.dot->gemm.rows, isa_.dot->gemm.size)) {
    EXPECT_EQ(row.tiles[0].mr == 16, row.kind == GemmKind::q8 || row.kind == GemmKind::qd8_f32) << row.prefix;
  }
}

TEST_P(AmxModel, VnniRunsIfLinuxRefuses) {
  amx_double_state().is_allowed = false;
  for_seeds(10, [&](RandomGraph& random) { check_8_bit_gemm(random, isa_); });
  EXPECT_EQ(amx_double_state().products, 0);
}

TEST_P(AmxModel, TheThreadsTilesAreLeftAsTheyWereFound) {
  const AmxDoubleState unused = amx_double_state();
  AmxDoubleState configured = unused;
  configured.config[0] = 1;
  configured.config[16] = 12;
  configured.config[48] = 5;
  for (const AmxDoubleState& before : {unused, configured}) {
    amx_double_state() = before;
    for_seeds(10, [&](RandomGraph& random) { check_8_bit_gemm(random, isa_); });
    EXPECT_GT(amx_double_state().products, 0);
    EXPECT_TRUE(std::ranges::equal(amx_double_state().config, before.config));
  }
}

TEST_P(HalfPrecision, GemmsEqualAPlainLoop) {
  for_seeds(50, [&](RandomGraph& random) { check_bf16_gemm(random, isa_); });
}

TEST_P(HalfPrecision, LayersAreCloseToTheReference) {
  for_seeds(15, [&](RandomGraph& g) {
    g.expect_agreement({add_dense_layer(g, DType::float32, DType::float32)}, {.tolerance = 0.01f, .isas = {isa_}});
  });
  EXPECT_EQ(amx_double_state().products > 0, GetParam() == "amx_double");
}

TEST_P(HalfPrecision, StagingRoundsToNearestEven) {
  // Above 256, bfloat16 holds only the even integers.
  std::vector<float> numbers{257, 259, 257.01f, 258.99f, -257, 0, -INFINITY, 3.4e38f};
  const std::vector<float> expected{256, 260, 258, 258, -256, 0, -INFINITY, INFINITY};
  numbers.push_back(std::bit_cast<float>(0x7f800001));  // A NaN that truncation would make infinite.
  std::vector<uint16_t> staged(numbers.size() + 1, 7);
  isa_.half->rows->stage(vector_as_rows(numbers, 0), vector_as_rows(staged, 0), {1, std::ssize(numbers)}, 0);
  const auto widened = [&](size_t index) { return std::bit_cast<float>(uint32_t{staged[index]} << 16); };
  for (size_t index = 0; index < expected.size(); ++index) EXPECT_EQ(widened(index), expected[index]);
  EXPECT_TRUE(std::isnan(widened(expected.size())));
  EXPECT_EQ(staged.back(), 7);
}

TEST(ChosenIsa, HalfPrecisionHasItsOwnOnlyWhereItIsFaster) {
  const Isa& full = chosen_isa();
  const Isa& half = chosen_isa(Precision::half);
  const bool is_faster =
      (full.name == "amx" && request_amx()) || (full.name == "avx512vnni" && host_cpu().has_fast_bf16_vectors);
  EXPECT_EQ(full.half, nullptr);
  EXPECT_EQ(half.half != nullptr, is_faster);
  EXPECT_EQ(&half != &full, is_faster);
  EXPECT_EQ(half.dot, full.dot);
  EXPECT_EQ(&half, &chosen_isa(Precision::half));
}

}  // namespace
}  // namespace junco::cpu
