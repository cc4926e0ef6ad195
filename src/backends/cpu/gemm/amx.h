#pragma once

// The GEMM loop for AMX, which multiplies matrices held in eight tile registers of up to 16 rows by 64 bytes.
//
// A row of an operand tile is part of one window. A row of a weight tile is one vector of a packed panel, which has
// the layout that `vpdpbusd` and `vdpbf16ps` read. In both, four bytes are one group of KR.
//
// `Amx` supplies the instructions: kernels/matrix_kernels.cpp has the real ones, and the tests have a model of them.
// Timings in the comments are from Intel's optimisation manual.

#include "backends/cpu/gemm/kernel.h"

namespace junco::cpu {
namespace {

constexpr int amx_rows = 16;
constexpr int amx_row_bytes = 64;

/// The operand of `ldtilecfg`.
struct alignas(64) TileConfig {
  uint8_t palette;  ///< 0 if the tiles are not in use.
  uint8_t reserved[15];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};

/// The size of the tiles for one call of a microkernel. It is chosen so that no tile is partial, since changing it
/// takes 200 cycles and clears the sums.
struct AmxShape {
  int64_t rows = 1;  ///< So few that they fit between the first window and the last, however they are aligned.
  int64_t depth;     ///< In groups of KR. It divides the length of a run.
  const std::byte* last_window;

  explicit AmxShape(const GemmArgs& args) : depth(min<int64_t>(args.windows.depth, amx_rows)) {
    const Windows& windows = args.windows;
    while (windows.depth % depth != 0) --depth;
    const int64_t wraps = (windows.x + args.extent.rows - 1) / windows.width;
    const ptrdiff_t wrap = wraps > 0 ? windows.wrap : 0;
    const ptrdiff_t span = (args.extent.rows - 1) * windows.step + wraps * wrap;
    last_window = windows.first + span;
    if (windows.step > 0 && windows.step + wrap > 0) {
      rows = min<int64_t>(max<int64_t>(span / windows.step + (wrap % windows.step == 0 ? 1 : 0), 1), amx_rows);
    }
  }
};

/// The windows that are multiplied together, in one or two strips. The rows of a strip are evenly spaced, as a tile
/// load needs. Some of them may fall between two lines or repeat earlier windows, and their sums are ignored.
struct AmxBlock {
  const std::byte* strips[2];
  int strip_count = 0;
  int64_t first_row = 0;  ///< In the output.
  int rows = 0;
  uint8_t sum_rows[2 * amx_rows];  ///< For each row of the output, the row of sums that holds it.
};

/// Applies the epilogue to rows `begin` to `end` of a block, and stores them.
using AmxEpilogue = void (*)(const GemmArgs&, const AmxBlock&, const I32* sums, int begin, int end);

/// One call of a microkernel. Tiles 0 to 3 hold sums, 4 and 5 operands, and 6 and 7 weights.
template <typename Amx, bool Bfloat>
class AmxGemm {
 public:
  /// With `odd_runs`, the last two bytes of each run belong to its neighbour and must be read as zero.
  AmxGemm(const GemmArgs& args, const AmxShape& shape, int vectors, AmxEpilogue epilogue, bool odd_runs = false)
      : args_(args), shape_(shape), vectors_(vectors), epilogue_(epilogue), odd_runs_(odd_runs) {}

  void run(const std::byte* weights) {
    // Another library on this thread may have configured the tiles once and for all, so its configuration is put back.
    TileConfig previous;
    Amx::store_config(previous);
    configure();

    WindowCursor cursor(args_.windows);
    const std::byte* window = cursor.next();
    for (int64_t row = 0; row < args_.extent.rows;) {
      AmxBlock block;
      block.first_row = row;
      for (; block.strip_count < 2 && row < args_.extent.rows; ++block.strip_count) {
        const std::byte* start = strip_start(window);
        block.strips[block.strip_count] = start;
        for (int index = 0; index < shape_.rows && row < args_.extent.rows; ++index) {
          if (window != start + index * args_.windows.step) continue;
          block.sum_rows[block.rows++] = block.strip_count * amx_rows + index;
          if (++row < args_.extent.rows) window = cursor.next();
        }
      }
      const int width = 4 / block.strip_count;
      for (int first = 0; first < vectors_; first += width) {
        const int count = min(vectors_ - first, width);
        accumulate(block, weights + first * vector_bytes, count);
        finish(waiting_.rows);
        store_sums(block, first, count);
      }
      waiting_ = block;
      finished_ = 0;
    }
    finish(waiting_.rows);

    // Released tiles need not be saved when threads are switched.
    previous.palette == 0 ? Amx::release() : Amx::load_config(previous);
  }

 private:
  void configure() const {
    TileConfig config{};
    config.palette = 1;
    JUNCO_UNROLL
    for (int tile = 0; tile < 8; ++tile) {
      config.rows[tile] = tile < 6 ? shape_.rows : shape_.depth;
      config.row_bytes[tile] = tile == 4 || tile == 5 ? 4 * shape_.depth : vector_bytes;
    }
    Amx::load_config(config);
  }

  /// A strip starts early if it would otherwise read beyond the last window.
  const std::byte* strip_start(const std::byte* window) const {
    if (shape_.rows == 1) return window;
    const ptrdiff_t step = args_.windows.step;
    const ptrdiff_t excess = (shape_.rows - 1) * step - (shape_.last_window - window);
    return excess <= 0 ? window : window - (excess + step - 1) / step * step;
  }

  /// Multiplies two strips by up to two vectors of columns, or one strip by up to four.
  JUNCO_INLINE void accumulate(const AmxBlock& block, const std::byte* weights, int vectors) {
    Amx::template zero<0>();
    Amx::template zero<1>();
    Amx::template zero<2>();
    Amx::template zero<3>();
    const Windows& windows = args_.windows;
    const ptrdiff_t pitch = vectors_ * vector_bytes;
    for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
      ptrdiff_t at = windows.segments[segment];
      for (const ptrdiff_t end = at + 4 * windows.depth; at != end;
           at += 4 * shape_.depth, weights += shape_.depth * pitch) {
        const bool is_odd = Bfloat && odd_runs_ && at + 4 * shape_.depth == end;
        load_operands<4>(block.strips[0] + at, is_odd);
        load_and_multiply<0, 6>(weights, pitch);
        if (block.strip_count == 2) {
          load_operands<5>(block.strips[1] + at, is_odd);
          Amx::template multiply<Bfloat, 2, 5, 6>();
          if (vectors > 1) {
            load_and_multiply<1, 7>(weights + vector_bytes, pitch);
            Amx::template multiply<Bfloat, 3, 5, 7>();
          }
        } else {
          if (vectors > 1) load_and_multiply<1, 7>(weights + vector_bytes, pitch);
          if (vectors > 2) load_and_multiply<2, 6>(weights + 2 * vector_bytes, pitch);
          if (vectors > 3) load_and_multiply<3, 7>(weights + 3 * vector_bytes, pitch);
        }
        // The four products take 64 cycles, in which the vector units can finish about 16 vectors of the last block.
        finish(min(finished_ + (vectors_ > 2 ? 4 : 8), waiting_.rows));
      }
    }
  }

  template <int Tile>
  JUNCO_INLINE void load_operands(const std::byte* operands, bool is_odd) const {
    if (!is_odd) return Amx::template load<Tile>(operands, args_.windows.step);
    alignas(amx_row_bytes) std::byte copy[amx_rows][amx_row_bytes];
    for (int64_t row = 0; row < shape_.rows; ++row) {
      const std::byte* from = operands + row * args_.windows.step;
      for_each_chunk<vector_bytes>(4 * shape_.depth - 2, [&](int64_t at, int64_t count) JUNCO_BODY {
        store(copy[row] + at, load_some<U8>(from + at, count));
      });
    }
    Amx::template load<Tile>(copy, amx_row_bytes);
  }

  template <int Sums, int Weights>
  JUNCO_INLINE static void load_and_multiply(const std::byte* weights, ptrdiff_t pitch) {
    Amx::template load<Weights>(weights, pitch);
    Amx::template multiply<Bfloat, Sums, 4, Weights>();
  }

  JUNCO_INLINE void store_sums(const AmxBlock& block, int first, int count) {
    const ptrdiff_t pitch = vectors_ * vector_bytes;
    I32* const upper = sums_ + first;
    // Tiles 2 and 3 hold either the second strip or further columns of the first.
    I32* const rest = upper + (block.strip_count == 2 ? amx_rows * vectors_ : 2);
    const int rest_count = block.strip_count == 2 ? count : count - 2;
    Amx::template store<0>(upper, pitch);
    if (count > 1) Amx::template store<1>(upper + 1, pitch);
    if (rest_count > 0) Amx::template store<2>(rest, pitch);
    if (rest_count > 1) Amx::template store<3>(rest + 1, pitch);
  }

  /// Runs the epilogue on the waiting block, as far as row `end`.
  JUNCO_INLINE void finish(int end) {
    if (finished_ < end) epilogue_(args_, waiting_, sums_, finished_, end);
    finished_ = end;
  }

  I32 sums_[2 * amx_rows * 4];  // The waiting block's, in rows of `vectors_`.
  const GemmArgs& args_;
  AmxShape shape_;
  int vectors_;
  AmxEpilogue epilogue_;
  bool odd_runs_;
  AmxBlock waiting_;
  int finished_ = 0;
};

}  // namespace
}  // namespace junco::cpu
