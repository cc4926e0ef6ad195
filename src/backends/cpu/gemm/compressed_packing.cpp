// Packs weights in the layout that compressed.h describes.

#include <bit>
#include <cstring>

#include "backends/cpu/gemm/gemm.h"
#include "base/float16.h"

namespace junco::cpu {
namespace {

/// K as pieces that each start a new word: the blocks if there are any, and otherwise the runs.
struct Pieces {
  explicit Pieces(const Gemm& gemm)
      : layout(gemm.types().compression),
        length(layout.block > 0 ? layout.block : gemm.run()),
        count(gemm.segments() * gemm.run() / length),
        words(divide_up(length * layout.stored.bits, 32)) {}

  const Compression& layout;
  int64_t length, count, words;
};

int64_t compressed_panel_bytes(const Gemm& gemm, int64_t nr) {
  const Pieces pieces(gemm);
  if (pieces.layout.stored.bits == 16) return 2 * nr * pieces.count * pieces.length;
  return nr * pieces.count *
         (4 * pieces.words + pieces.layout.scale_bits / 8 + (pieces.layout.has_zero_points ? 4 : 0));
}

/// Copies columns of stored integers so that each piece starts a word.
Rows align_pieces(Rows stored, int64_t columns, const Pieces& pieces, Scratch& scratch) {
  const int bits = pieces.layout.stored.bits;
  const std::span<std::byte> aligned = scratch.take<std::byte>(columns * pieces.count * pieces.words * 4);
  std::ranges::fill(aligned, std::byte{0});
  const int64_t piece_bits = pieces.length * bits;
  for (int64_t index = 0; index < columns * pieces.count; ++index) {
    const std::byte* column = from(stored, index / pieces.count).data;
    const int64_t first = index % pieces.count * piece_bits;
    std::byte* piece = &aligned[index * pieces.words * 4];
    if (piece_bits % 8 == 0) {
      std::memcpy(piece, column + first / 8, piece_bits / 8);
      continue;
    }
    for (int64_t bit = 0; bit < piece_bits; bit += bits) {
      const std::byte field = column[(first + bit) / 8] >> (first + bit) % 8 & static_cast<std::byte>((1 << bits) - 1);
      piece[bit / 8] |= field << bit % 8;
    }
  }
  return {aligned.data(), pieces.count * pieces.words * 4};
}

/// The panel's part of an [N][count] array of elements of `size` bytes, as [count][NR] with zeros for padding.
Rows transposed_part(const Gemm& gemm, Rows columns, const Panel& panel, int64_t count, int64_t size, std::byte* to) {
  const Rows part{to, panel.tile.nr * size};
  if (panel.columns.size() < panel.tile.nr) std::memset(to, 0, count * part.pitch);
  gemm.isa().vector->transpose(size)(columns, part, {panel.columns.size(), count});
  return part;
}

/// Writes a block's scales as `Compression::scale_bits` says, and gives them as floats too.
void pack_scales(const std::byte* stored, DType dtype, std::span<float> scales, std::byte* packed) {
  const auto* halves = reinterpret_cast<const uint16_t*>(stored);
  if (dtype == DType::float16) {
    std::transform(halves, halves + scales.size(), scales.begin(), from_float16);
    std::memcpy(packed, stored, 2 * scales.size());
    return;
  }
  if (dtype == DType::bfloat16) {
    std::transform(halves, halves + scales.size(), scales.begin(), from_bfloat16);
  } else {
    std::memcpy(scales.data(), stored, scales.size_bytes());
  }
  std::memcpy(packed, scales.data(), scales.size_bytes());
}

void pack_compressed(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed,
                     Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const Pieces pieces(gemm);
  const Compression& layout = pieces.layout;
  const int bits = layout.stored.bits;
  const int64_t nr = panel.tile.nr;
  Rows columns = from(weights.rows(), panel.columns.begin);
  std::byte* next = packed + panel.offset;
  if (bits == 16) {
    transposed_part(gemm, columns, panel, pieces.count * pieces.length, 2, next);
    return;
  }
  const auto transposed = [&](Rows rows, int64_t count, int64_t size) {
    return transposed_part(gemm, rows, panel, count, size, scratch.take<std::byte>(nr * count * size).data());
  };
  const auto by_block = [&](const void* array, int64_t size) {
    const Rows rows = constant_rows(array, pieces.count * size);
    return array == nullptr ? Rows{} : transposed(from(rows, panel.columns.begin), pieces.count, size);
  };
  if (pieces.length * bits % 32 != 0) columns = align_pieces(columns, panel.columns.size(), pieces, scratch);
  const Rows words = transposed(columns, pieces.count * pieces.words, 4);
  const Rows block_scales = by_block(weights.block_scales, static_cast<int64_t>(size_of(weights.scale_type)));
  const Rows zero_points = by_block(weights.zero_points, 4);

  // Signed weights become fields by the addition of `middle`.
  const uint32_t middle = weights.is_unsigned ? 0 : 1 << (bits - 1);
  const uint32_t flip = UINT32_MAX / ((1 << bits) - 1) * middle;
  const auto piece_offset = static_cast<uint32_t>(middle * pieces.words * 32 / bits);
  const std::span<uint32_t> sums = scratch.take<uint32_t>(nr);
  const std::span<float> scales = scratch.take<float>(nr);
  const std::span<double> totals = scratch.take<double>(nr);
  std::ranges::fill(scales, 1);
  std::ranges::fill(totals, 0);
  for (int64_t piece = 0; piece < pieces.count; ++piece) {
    if (layout.block > 0) pack_scales(from(block_scales, piece).data, weights.scale_type, scales, next);
    next += nr * layout.scale_bits / 8;
    if (layout.has_zero_points) {
      auto* shifted = reinterpret_cast<uint32_t*>(std::exchange(next, next + 4 * nr));
      for (int64_t i = 0; i < nr; ++i) {
        shifted[i] =
            middle + (zero_points.data == nullptr ? 0 : reinterpret_cast<uint32_t*>(from(zero_points, piece).data)[i]);
      }
    }
    std::ranges::fill(sums, 0 - piece_offset);
    gemm.kernel().reorder(from(words, piece * pieces.words).data, next, {pieces.words, nr}, flip, sums.data());
    next += 4 * nr * pieces.words;
    for (int64_t i = 0; i < nr; ++i) totals[i] += static_cast<double>(scales[i]) * static_cast<int32_t>(sums[i]);
  }

  if (gemm.kernel().kind == GemmKind::f32) return;
  for (int64_t column = panel.columns.begin; column < panel.columns.end; ++column) {
    const double total = totals[column - panel.columns.begin];
    const int64_t sum =
        layout.block > 0 ? std::bit_cast<int32_t>(static_cast<float>(total)) : static_cast<int64_t>(total);
    gemm.pack_column(column, weights.first_channel + column, sum, packed);
  }
}

}  // namespace

const Packer compressed_packer{compressed_panel_bytes, pack_compressed};

}  // namespace junco::cpu
