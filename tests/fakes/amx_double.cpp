// The real kernels, compiled for vectors of eight lanes, over a model of the instructions that follows Intel's manual.
// Where the CPU would fault, the model aborts.

#include "fakes/amx_double.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define JUNCO_ISA_NAME "double"
#include "backends/cpu/gemm/amx_table.h"

namespace junco::cpu {
namespace {

void fault_unless(bool condition, const char* problem) {
  if (condition) return;
  std::fprintf(stderr, "The CPU would fault: %s.\n", problem);
  std::abort();
}

float flushed(float number) { return (bits<uint32_t>(number) & 0x7f800000) == 0 ? number * 0 : number; }

/// Adds the product of the low or the high bfloat16 numbers of two pairs.
float add_product(float sum, uint32_t a, uint32_t b, bool high) {
  const auto half = [&](uint32_t pair) { return flushed(bits<float>(high ? pair & 0xffff0000 : pair << 16)); };
  return flushed(__builtin_fmaf(half(a), half(b), flushed(sum)));
}

struct Bf16Double {
  static I16 round(F32 low, F32 high) {
    I16 rounded{};
    for (int i = 0; i < 2 * lanes; ++i) {
      const float number = flushed(i < lanes ? low[i] : high[i - lanes]);
      const auto word = bits<uint32_t>(number);
      rounded[i] = __builtin_isnan(number) ? word >> 16 | 0x40 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
    return rounded;
  }

  [[gnu::noinline]] static F32 add(F32 sum, I32 a, I32 b) {
    for (int i = 0; i < lanes; ++i) sum[i] = add_product(add_product(sum[i], a[i], b[i], true), a[i], b[i], false);
    return sum;
  }
};

thread_local AmxDoubleState state{true, 0, {}};
thread_local uint32_t tile_data[8][16][16];

struct TileDouble {
  int rows, words;
  uint32_t (*data)[16];

  explicit TileDouble(int index)
      : rows(state.config[48 + index]), words(state.config[16 + 2 * index] / 4), data(tile_data[index]) {
    fault_unless(state.is_allowed, "Linux has not allowed AMX");
    fault_unless(state.config[0] == 1 && rows > 0, "a tile is not configured");
    fault_unless(state.config[16 + 2 * index] % 4 == 0, "a tile's rows are not whole words");
  }
};

uint32_t add_bytes(uint32_t sum, const TileDouble& a, const TileDouble& b, int m, int n) {
  for (int k = 0; k < a.words; ++k) {
    for (int shift = 0; shift < 32; shift += 8) {
      sum += static_cast<uint8_t>(a.data[m][k] >> shift) * static_cast<int8_t>(b.data[k][n] >> shift);
    }
  }
  return sum;
}

uint32_t add_bfloats(uint32_t sum, const TileDouble& a, const TileDouble& b, int m, int n) {
  float even = 0;
  float odd = 0;
  for (int k = 0; k < a.words; ++k) {
    even = add_product(even, a.data[m][k], b.data[k][n], false);
    odd = add_product(odd, a.data[m][k], b.data[k][n], true);
  }
  return bits<uint32_t>(flushed(bits<float>(sum) + flushed(even + odd)));
}

struct AmxDouble {
  static bool is_allowed() { return state.is_allowed; }

  static void load_config(const TileConfig& config) {
    std::memcpy(state.config, &config, sizeof state.config);
    std::memset(tile_data, 0, sizeof tile_data);
    fault_unless(state.config[0] == 1, "there is no such palette");
    for (int byte = 1; byte < 16; ++byte) fault_unless(state.config[byte] == 0, "a reserved byte is set");
    for (int tile = 0; tile < 16; ++tile) {
      const int rows = state.config[48 + tile];
      const int bytes = cpu::load<uint16_t>(state.config + 16 + 2 * tile);
      fault_unless(rows <= (tile < 8 ? 16 : 0) && bytes <= 64 && (rows == 0) == (bytes == 0), "a tile's size is wrong");
    }
  }

  static void store_config(TileConfig& config) { std::memcpy(&config, state.config, sizeof config); }
  static void release() { std::memset(state.config, 0, sizeof state.config); }

  template <int Tile>
  static void zero() {
    std::memset(TileDouble(Tile).data, 0, sizeof tile_data[Tile]);
  }

  template <int Tile>
  static void load(const void* address, ptrdiff_t pitch) {
    const TileDouble tile(Tile);
    for (int row = 0; row < tile.rows; ++row) {
      std::memcpy(tile.data[row], static_cast<const std::byte*>(address) + row * pitch, tile.words * sizeof(uint32_t));
    }
  }

  template <int Tile>
  static void store(void* address, ptrdiff_t pitch) {
    const TileDouble tile(Tile);
    for (int row = 0; row < tile.rows; ++row) {
      std::memcpy(static_cast<std::byte*>(address) + row * pitch, tile.data[row], tile.words * sizeof(uint32_t));
    }
  }

  template <bool Bfloat, int Sums, int Operands, int Weights>
  static void multiply() {
    static_assert(Sums != Operands && Sums != Weights && Operands != Weights);
    const TileDouble c(Sums), a(Operands), b(Weights);
    fault_unless(c.rows == a.rows && c.words == b.words && a.words == b.rows, "the tiles' sizes do not match");
    for (int m = 0; m < c.rows; ++m) {
      for (int n = 0; n < c.words; ++n) c.data[m][n] = (Bfloat ? add_bfloats : add_bytes)(c.data[m][n], a, b, m, n);
    }
    ++state.products;
  }
};

}  // namespace

AmxDoubleState& amx_double_state() { return state; }

constinit const MatrixKernels matrix_amx_double = matrix_kernels<AmxDouble, Bf16Double>;
constinit const GemmTable half_bf16_double{&vector_bf16_row<Bf16Double>, 1};

}  // namespace junco::cpu
