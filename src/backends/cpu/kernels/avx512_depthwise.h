#pragma once

// 3 x 3 depthwise convolution of bytes with AVX-512 VNNI, which reads the image in place.
//
// Four rows are interleaved in registers, so that one dot product covers a column of the filter. With a stride of 1
// they serve two output lines. Interleaving and packing both work within blocks of 128 bits, and undo each other's
// order, so no byte has to cross between blocks.

#include "backends/cpu/gemm/tile.h"
#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/simd/mac.h"

namespace junco::cpu {
namespace {

/// A word of four rows for each of 64 bytes.
struct WordColumn {
  I32 quarters[4];
};

/// A bit for each of the 64 bytes from `at` on that lies from 0 to `size`.
JUNCO_INLINE uint64_t bytes_inside(int64_t at, int64_t size) {
  const auto before = [&](int64_t end) JUNCO_BODY { return first_bits(min<int64_t>(max<int64_t>(end - at, 0), 64)); };
  return before(size) & ~before(0);
}

/// The input rows of one call, and its one or two output lines.
template <int Lines, bool HasExcess>
class LineGroup {
 public:
  JUNCO_INLINE explicit LineGroup(const DepthwiseArgs& args)
      : packer_(args.quant),
        flip_(splat(args.input_flip)),
        rows_{args.rows[0], args.rows[1], args.rows[2], args.rows[Lines + 1]},
        padding_(args.padding),
        second_line_(args.second_line) {}

  JUNCO_INLINE WordColumn read(ptrdiff_t at) const {
    opaque(at);
    return interleaved([&](int row) JUNCO_BODY { return load<U8>(rows_[row] + at); });
  }

  /// Reads only the bytes that have a bit in `inside`, and takes the others for padding.
  JUNCO_INLINE WordColumn read(ptrdiff_t at, uint64_t inside) const {
    opaque(at);
    return interleaved([&](int row) JUNCO_BODY {
      return bits<U8>(_mm512_mask_loadu_epi8(load<Raw>(padding_), inside, rows_[row] + at));
    });
  }

  JUNCO_INLINE void write(std::byte* output, uint64_t inside, const DepthwiseBlock* block, const WordColumn& left,
                          const WordColumn& middle, const WordColumn& right) const {
    opaque(block);  // There are no registers to keep its constants in.
    I32 sums[Lines][4];
    const auto add = [&](const DepthwiseBlock::Weights& weights, int tap, const WordColumn& column) JUNCO_BODY {
      for_each_sum(sums, [&](I32& sum, int line, int q) JUNCO_BODY {
        sum = DotMac::add(sum, column.quarters[q], load<I32>(weights.values[line][tap][q * lanes]));
      });
    };
    for_each_sum(sums, [&](I32& sum, int /*line*/, int q) JUNCO_BODY { sum = load<I32>(block->bias + q * lanes); });
    add(block->weights, 0, left);
    add(block->weights, 1, middle);
    add(block->weights, 2, right);
    if (HasExcess && (block->excess_columns & 1) != 0) add(*block->excess, 0, left);
    if (HasExcess && (block->excess_columns & 2) != 0) add(*block->excess, 1, middle);
    if (HasExcess && (block->excess_columns & 4) != 0) add(*block->excess, 2, right);
    for_each_sum(sums, [&](I32& sum, int /*line*/, int q)
                           JUNCO_BODY { sum = round_to_int(to_float(sum) * load<F32>(block->scales + q * lanes)); });
    // Where there is no second line, the first overwrites it.
    JUNCO_UNROLL
    for (int line = Lines - 1; line >= 0; --line) {
      const U8 bytes = packer_.in_blocks(sums[line][0], sums[line][1], sums[line][2], sums[line][3]);
      _mm512_mask_storeu_epi8(output + line * second_line_, inside, raw(bytes));
    }
  }

 private:
  JUNCO_INLINE WordColumn interleaved(const auto& read_row) const {
    const U8 bytes[] = {read_row(0) ^ flip_, read_row(1) ^ flip_, read_row(2) ^ flip_, read_row(Lines + 1) ^ flip_};
    const U16 low[] = {bits<U16>(zip_in_blocks<false>(bytes[0], bytes[1])),
                       bits<U16>(zip_in_blocks<false>(bytes[2], bytes[3]))};
    const U16 high[] = {bits<U16>(zip_in_blocks<true>(bytes[0], bytes[1])),
                        bits<U16>(zip_in_blocks<true>(bytes[2], bytes[3]))};
    return {{bits<I32>(zip_in_blocks<false>(low[0], low[1])), bits<I32>(zip_in_blocks<true>(low[0], low[1])),
             bits<I32>(zip_in_blocks<false>(high[0], high[1])), bits<I32>(zip_in_blocks<true>(high[0], high[1]))}};
  }

  BytePacker packer_;
  U8 flip_;
  const std::byte* rows_[4];
  const std::byte* padding_;
  ptrdiff_t second_line_;
};

/// A window slides along the lines, over one block of channels. With a dilation of d, it takes every d-th pixel.
template <int Stride, bool HasExcess>
[[gnu::noinline]] void slide_over_block(const DepthwiseArgs& args, const DepthwiseBlock* block, int64_t channel) {
  const LineGroup<Stride == 1 ? 2 : 1, HasExcess> lines(args);
  const uint64_t channels = bytes_inside(channel, args.extent.columns);
  const ptrdiff_t input_step = args.dilation * args.pixel_step;
  const ptrdiff_t output_step = args.dilation * args.output.pitch;
  const ptrdiff_t input_size = (args.columns - 1) * args.pixel_step + args.extent.columns;
  // Other pixels' bytes do no harm in the lanes that are not stored, but those of gaps may be another thread's.
  const bool may_overrun = args.pixel_step == args.extent.columns || channels == ~uint64_t{0};
  const auto whole_end =
      static_cast<uint64_t>(may_overrun ? max<int64_t>(input_size - DepthwiseBlock::size + 1, 0) : 0);
  std::byte* const end = row_of(args.output, args.extent.rows);
  for (int64_t phase = 0; phase < min(args.dilation, args.extent.rows); ++phase) {
    ptrdiff_t at = (args.first_column + phase - args.dilation) * args.pixel_step + channel;
    const auto next = [&]() JUNCO_BODY {
      at += input_step;
      if (static_cast<uint64_t>(at) < whole_end) [[likely]]
        return lines.read(at);
      return lines.read(at, at >= 0 && at < input_size ? channels : 0);
    };
    WordColumn left = next();
    WordColumn middle;
    if constexpr (Stride == 1) middle = next();
    for (std::byte* output = row_of(args.output, phase); output < end; output += output_step) {
      if constexpr (Stride == 2) middle = next();
      const WordColumn right = next();
      lines.write(output + channel, channels, block, left, middle, right);
      left = Stride == 1 ? middle : right;
      middle = right;
    }
  }
}

inline void depthwise_lines(const DepthwiseArgs& args) {
  static constexpr void (*kernels[2][2])(const DepthwiseArgs&, const DepthwiseBlock*, int64_t) = {
      {slide_over_block<1, false>, slide_over_block<1, true>}, {slide_over_block<2, false>, slide_over_block<2, true>}};
  const auto* block = reinterpret_cast<const DepthwiseBlock*>(args.weights);
  for (int64_t channel = 0; channel < args.extent.columns; channel += DepthwiseBlock::size, ++block)
    kernels[args.stride - 1][block->excess_columns != 0](args, block, channel);
}

/// Computes the vectors that take `block`, which lie `step` apart from `at` on.
template <bool HasExcess>
[[gnu::noinline]] void walk_flat_lines(const DepthwiseArgs& args, const DepthwiseBlock* block, ptrdiff_t at,
                                       ptrdiff_t step) {
  const LineGroup<2, HasExcess> lines(args);
  const ptrdiff_t input_size = args.columns * args.pixel_step;
  const ptrdiff_t output_size = args.extent.rows * args.pixel_step;
  const ptrdiff_t tap = args.dilation * args.pixel_step;
  const ptrdiff_t shift = args.first_column * args.pixel_step;
  const auto whole_end =
      static_cast<uint64_t>(max<int64_t>(min(input_size - 2 * tap, output_size + shift) - DepthwiseBlock::size + 1, 0));
  std::byte* const output = args.output.data;
  for (ptrdiff_t left = at + shift; at < output_size; at += step, left += step) {
    if (static_cast<uint64_t>(left) < whole_end) [[likely]] {
      lines.write(output + at, ~uint64_t{0}, block, lines.read(left), lines.read(left + tap),
                  lines.read(left + 2 * tap));
    } else {
      const auto read = [&](ptrdiff_t from) JUNCO_BODY { return lines.read(from, bytes_inside(from, input_size)); };
      lines.write(output + at, bytes_inside(at, output_size), block, read(left), read(left + tap),
                  read(left + 2 * tap));
    }
  }
}

/// This fills its vectors whatever the number of channels, but interleaves each byte three times.
inline void depthwise_flat_lines(const DepthwiseArgs& args) {
  const ptrdiff_t period = args.block_count * DepthwiseBlock::size;
  const auto* block = reinterpret_cast<const DepthwiseBlock*>(args.weights);
  for (ptrdiff_t at = 0; at < period; at += DepthwiseBlock::size, ++block)
    (block->excess_columns != 0 ? walk_flat_lines<true> : walk_flat_lines<false>)(args, block, at, period);
}

}  // namespace
}  // namespace junco::cpu
