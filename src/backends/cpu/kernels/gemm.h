#pragma once

// One matrix-product kernel for every type and instruction set. Output channels lie along the lanes and activations are
// broadcast, so no sum is ever added across a vector.

#include "backends/cpu/kernels/finish.h"
#include "backends/cpu/simd/products.h"

namespace junco::cpu {
namespace {

/// Steps through `Windows`.
class WindowCursor {
 public:
  JUNCO_INLINE explicit WindowCursor(const Windows& windows)
      : windows_(windows), at_(windows.first), left_(windows.width - windows.x) {}

  JUNCO_INLINE const std::byte* next() {
    const std::byte* window = at_;
    at_ += windows_.step;
    if (--left_ == 0) {
      at_ += windows_.wrap;
      left_ = windows_.width;
    }
    return window;
  }

 private:
  const Windows& windows_;
  const std::byte* at_;
  int64_t left_;
};

template <typename Product>
concept ByLane = requires {
  Product::steps_per_load;
};

template <typename Product>
concept PairsRows = requires {
  Product::pairs_rows;
};

template <typename Product>
concept OneRow = requires {
  Product::widened;
};

/// The tallest tile whose sums, weights and activations fit the registers. Past eight rows, x86 runs out of registers
/// for their addresses.
template <typename Product>
constexpr int tile_height(int vectors) {
  if (OneRow<Product>) return 1;
  if (PairsRows<Product>) return vectors > 2 ? 4 : 8;
  if (ByLane<Product>) return min((registers - vectors - 1) / (vectors + 1), 8);
  return min((registers - vectors - 1 - Product::spare) / vectors, 8);
}

template <typename Product>
constexpr int widest_panel = registers == 32 || OneRow<Product> ? 4
                             : Product::spare == 0              ? 3
                                                                : 2;

template <typename Product, int Height, int Vectors>
requires(!PairsRows<Product>) JUNCO_INLINE
    void accumulate(typename Product::Sum (&sums)[Height][Vectors], const std::byte* const (&rows)[Height],
                    const Windows& windows, const std::byte* weights) {
  using Operands = typename Product::Operands;
  constexpr ptrdiff_t step = Product::size * Product::group;
  const auto load_weights = [&](Operands(&into)[Vectors]) JUNCO_BODY {
    JUNCO_UNROLL
    for (int v = 0; v < Vectors; ++v, weights += sizeof(Operands) / (OneRow<Product> ? 2 : 1)) {
      if constexpr (OneRow<Product>) {
        into[v] = Product::widened(weights);
      } else {
        into[v] = load<Operands>(weights);
      }
    }
  };
  const ptrdiff_t run = windows.depth * step;
  const ptrdiff_t* segment = windows.segments;
  const ptrdiff_t* const last = segment + windows.segment_count;
  do {
    ptrdiff_t at = *segment;
    const ptrdiff_t end = at + run;
    Operands columns[Vectors];
    if constexpr (ByLane<Product>) {
      for (; at + vector_bytes <= end; at += vector_bytes) {
        I32 activations[Height];
        JUNCO_UNROLL
        for (int m = 0; m < Height; ++m) activations[m] = load<I32>(rows[m] + at);
        const auto one_step = [&]<int Step>() JUNCO_BODY {
          load_weights(columns);
          JUNCO_UNROLL
          for (int i = 0; i < Height * Vectors; ++i) {
            auto& sum = sums[i / Vectors][i % Vectors];
            sum = Product::template add_step<Step>(sum, activations[i / Vectors], columns[i % Vectors]);
          }
        };
        [&]<int... Step>(std::integer_sequence<int, Step...>) JUNCO_BODY {
          (one_step.template operator()<Step>(), ...);
        }
        (std::make_integer_sequence<int, Product::steps_per_load>());
      }
      if (at == end) continue;
    }
    do {
      load_weights(columns);
      JUNCO_UNROLL
      for (int m = 0; m < Height; ++m) {
        const Operands activations = Product::broadcast(rows[m] + at);
        JUNCO_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[m][v] = Product::add(sums[m][v], activations, columns[v]);
      }
    } while ((at += step) != end);
  } while (++segment != last);
}

#if defined(__ARM_FEATURE_MATMUL_INT8)
/// Each vector holds two rows by two columns until the end, when the halves are sorted back into rows.
template <PairsRows Product, int Height, int Vectors>
JUNCO_INLINE void accumulate(I32 (&sums)[Height][Vectors], const std::byte* const (&rows)[Height],
                             const Windows& windows, const std::byte* weights) {
  constexpr int pairs = (Height + 1) / 2;
  using Halves = int64_t __attribute__((vector_size(16)));
  Halves blocks[pairs][2 * Vectors];
  JUNCO_UNROLL
  for (int i = 0; i < pairs * Vectors; ++i) {
    const int pair = i / Vectors;
    const auto upper = bits<Halves>(sums[2 * pair][i % Vectors]);
    const auto lower = bits<Halves>(sums[min(2 * pair + 1, Height - 1)][i % Vectors]);
    blocks[pair][2 * (i % Vectors)] = zip<false>(upper, lower);
    blocks[pair][2 * (i % Vectors) + 1] = zip<true>(upper, lower);
  }
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    for (ptrdiff_t at = windows.segments[segment], end = at + 8 * windows.depth; at != end; at += 8) {
      int8x16_t activations[pairs];
      JUNCO_UNROLL
      for (int pair = 0; pair < pairs; ++pair) {
        activations[pair] =
            vcombine_s8(load<int8x8_t>(rows[2 * pair] + at), load<int8x8_t>(rows[min(2 * pair + 1, Height - 1)] + at));
      }
      JUNCO_UNROLL
      for (int column = 0; column < 2 * Vectors; ++column, weights += 16) {
        JUNCO_UNROLL
        for (int pair = 0; pair < pairs; ++pair) {
          Halves& block = blocks[pair][column];
          block = bits<Halves>(vmmlaq_s32(bits<int32x4_t>(block), activations[pair], load<int8x16_t>(weights)));
        }
      }
    }
  }
  JUNCO_UNROLL
  for (int i = 0; i < Height * Vectors; ++i) {
    const Halves* block = &blocks[i / Vectors / 2][2 * (i % Vectors)];
    sums[i / Vectors][i % Vectors] =
        bits<I32>(i / Vectors % 2 == 0 ? zip<false>(block[0], block[1]) : zip<true>(block[0], block[1]));
  }
}
#endif

template <typename Product, GemmResult Result, int Height, int Vectors>
JUNCO_INLINE void gemm_tile(const GemmArgs& args, WindowCursor& cursor, int64_t row, int64_t count) {
  using Sum = typename Product::Sum;
  // Rows past the end repeat the last one, and are not stored.
  const std::byte* rows[Height];
  JUNCO_UNROLL
  for (int m = 0; m < Height; ++m) rows[m] = m == 0 || m < count ? cursor.next() : rows[0];
  const auto index = [&](int m) JUNCO_BODY { return row + min<int64_t>(m, count - 1); };

  Sum sums[Height][Vectors];
  const void* start = Result == GemmResult::dequantized ? args.column_sums : args.bias;
  JUNCO_UNROLL
  for (int i = 0; i < Height * Vectors; ++i) {
    Sum& sum = sums[i / Vectors][i % Vectors];
    sum = load<Sum>(static_cast<const Sum*>(start) + i % Vectors);
    if constexpr (Result == GemmResult::dequantized) {
      sum = bits<I32>(bits<U32>(sum) *
                      bits<U32>(splat(-args.dynamic[index(i / Vectors) * args.dynamic_step].zero_point)));
    }
  }
  if constexpr (Result == GemmResult::bytes || Result == GemmResult::dequantized) {
    if (args.row_offsets != nullptr) {
      JUNCO_UNROLL
      for (int i = 0; i < Height * Vectors; ++i) {
        Sum& sum = sums[i / Vectors][i % Vectors];
        sum = wrapping_add(sum, splat(args.row_offsets[index(i / Vectors)]));
      }
    }
  }

  accumulate<Product>(sums, rows, args.windows, args.weights);

  const Extent extent{count, args.extent.columns};
  if constexpr (Result == GemmResult::floats) {
    finish_floats(sums, args.finish, args.output, row, 0, extent);
  } else if constexpr (Result == GemmResult::sums) {
    JUNCO_UNROLL
    for (int i = 0; i < Height * Vectors; ++i) {
      if (i / Vectors >= count) break;
      store(row_of<Sum>(args.output, row + i / Vectors) + i % Vectors, sums[i / Vectors][i % Vectors]);
    }
  } else if constexpr (Result == GemmResult::bytes) {
    finish_bytes(sums, args.scales, args.code, args.output, row, 0, extent);
  } else {
    F32 reals[Height][Vectors];
    JUNCO_UNROLL
    for (int i = 0; i < Height * Vectors; ++i) {
      const int m = i / Vectors;
      const int v = i % Vectors;
      const F32 scale = load<F32>(args.scales + v * lanes) * args.dynamic[index(m) * args.dynamic_step].scale;
      reals[m][v] = fma(to_float(sums[m][v]), scale, load<F32>(static_cast<const F32*>(args.bias) + v));
    }
    finish_floats(reals, args.finish, args.output, row, 0, extent);
  }
}

template <typename Product, GemmResult Result, int Vectors>
void gemm(const GemmArgs& args) {
  constexpr int height = tile_height<Product>(Vectors);
  constexpr int half = (height + 1) / 2;
  WindowCursor cursor(args.windows);
  const int64_t rows = args.extent.rows;
  int64_t row = 0;
  for (; row + height <= rows; row += height) gemm_tile<Product, Result, height, Vectors>(args, cursor, row, height);
  if constexpr (height > 1) {
    for (; row + 1 < rows; row += half) {
      gemm_tile<Product, Result, half, Vectors>(args, cursor, row, min<int64_t>(rows - row, half));
    }
    if (row < rows) gemm_tile<Product, Result, 1, Vectors>(args, cursor, row, 1);
  }
}

template <typename Product, GemmResult Result>
constexpr GemmKernels gemm_kernels() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return GemmKernels{sizeof...(I), {tile_height<Product>(I + 1)...}, {gemm<Product, Result, I + 1>...}};
  }
  (std::make_integer_sequence<int, widest_panel<Product>>());
}

}  // namespace
}  // namespace junco::cpu
