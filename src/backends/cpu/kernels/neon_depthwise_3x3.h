#pragma once

// 8-bit depthwise convolution with a 3 x 3 filter on NEON. It reads the image in place, eight channels at a time, and
// brings each column into the form that the multiplier takes while it is in registers.

#include "backends/cpu/kernels/neon_depthwise.h"

namespace junco::cpu {
namespace {

/// Reads the columns under a tile, one after another, from three lines. A line in the padding has a step of 0.
template <int Stride, int Width>
class ColumnReader {
 public:
  using Columns = TileColumns<3, Stride, Width>;

  JUNCO_INLINE ColumnReader(const DepthwiseArgs& args, int64_t x) : columns_(args, x), padding_(args.padding) {
    repeat<3>([&]<int Row>() JUNCO_BODY {
      steps_[Row] = args.rows[Row] == nullptr ? 0 : args.pixel_step;
      starts_[Row] = (args.rows[Row] == nullptr ? padding_ : args.rows[Row]) + columns_.first * steps_[Row];
    });
  }

  JUNCO_INLINE void start(int64_t channel) {
    repeat<3>([&]<int Row>() JUNCO_BODY { next_[Row] = starts_[Row] + channel; });
  }

  template <int Row>
  JUNCO_INLINE uint8x8_t read(int column) {
    uint8x8_t bytes;
    if (column > 0 && column + 1 < Columns::count) {
      asm volatile("ld1 {%0.8b}, [%1], %2" : "=w"(bytes), "+r"(next_[Row]) : "r"(steps_[Row]));
    } else {
      bytes = pinned(load<uint8x8_t>(columns_.choose(column, next_[Row], padding_)));
      next_[Row] += steps_[Row];
    }
    return bytes;
  }

 private:
  Columns columns_;
  const std::byte* padding_;
  const std::byte *starts_[3], *next_[3] = {};
  ptrdiff_t steps_[3];
};

/// For any weights: `smlal` on operands widened to 16 bits.
template <bool IsSigned>
struct WideFilter {
  JUNCO_INLINE static I16 widen(uint8x8_t bytes) {
    return IsSigned ? bits<I16>(vmovl_s8(bits<int8x8_t>(bytes))) : bits<I16>(vmovl_u8(bytes));
  }

  JUNCO_INLINE static void add(I32 (&sums)[2], I16 operands, I16 weights) {
    asm volatile("smlal %0.4s, %2.4h, %3.4h\n\tsmlal2 %1.4s, %2.8h, %3.8h"
                 : "+&w"(sums[0]), "+&w"(sums[1])
                 : "w"(operands), "w"(weights));
  }

  /// Pixels are finished in pairs along the way, on the pipe that does not multiply. The registers are full, so the
  /// bias and the scales are loaded for each use.
  template <int Stride, int Width>
  JUNCO_INLINE static void tile(ColumnReader<Stride, Width>& reader, const DepthwiseGroup* group,
                                const QuantParams& quant, Rows output) {
    using Columns = TileColumns<3, Stride, Width>;
    const BytePacker packer(quant);
    I16 weights[9];
    JUNCO_UNROLL
    for (int i = 0; i < 9; ++i) weights[i] = load<I16>(group->weights[i]);
    uint8x8_t bytes[3];
    I32 sums[Width][2];
    repeat<3>([&]<int Row>() JUNCO_BODY { bytes[Row] = reader.template read<Row>(0); });
    JUNCO_UNROLL
    for (int column = 0; column < Columns::count; ++column) {
      const I16 operands[] = {widen(bytes[0]), widen(bytes[1]), widen(bytes[2])};
      if (column + 1 < Columns::count)
        repeat<3>([&]<int Row>() JUNCO_BODY { bytes[Row] = reader.template read<Row>(column + 1); });
      asm volatile("" : "+r"(group));
      Columns::for_each_reader(column, [&](int pixel, int tap) JUNCO_BODY {
        if (tap == 0) repeat<2>([&]<int V>() JUNCO_BODY { sums[pixel][V] = load<I32>(group->bias + V * lanes); });
        repeat<3>([&]<int Row>() JUNCO_BODY { add(sums[pixel], operands[Row], weights[3 * Row + tap]); });
      });
      const int done = (column - 2) / Stride;
      if (column < 2 || (column - 2) % Stride != 0 || (done % 2 == 0 && done + 1 < Width)) continue;
      const auto scaled = [&](int pixel, int v) JUNCO_BODY {
        return round_to_int(to_float(sums[pixel][v]) * load<F32>(group->scales + v * lanes));
      };
      const U8 pair = packer(scaled(done / 2 * 2, 0), scaled(done / 2 * 2, 1), scaled(done, 0), scaled(done, 1));
      JUNCO_UNROLL
      for (int piece = 0; piece <= done % 2; ++piece, opaque(output.data += output.pitch))
        store_part<2>(output.data, pair, piece);
    }
  }
};

#if defined(__ARM_FEATURE_DOTPROD)
/// For a group that `is_small`: one `sdot` takes a column of the filter.
template <bool IsSigned>
struct DotFilter {
  /// Loading a column, its two rounds of zips and its products each happen a step apart, for an in-order core.
  template <int Stride, int Width>
  JUNCO_INLINE static void tile(ColumnReader<Stride, Width>& reader, const DepthwiseGroup* group,
                                const SmallSumRequantizer& requantizer, Rows output) {
    using Columns = TileColumns<3, Stride, Width>;
    constexpr int count = Columns::count;
    uint8x8_t bytes[count][3];
    U8 pairs[count][2];
    I32 words[count][2], sums[Width][2], weights[3][2], bias[2];
    repeat<count + 3>([&]<int Step>() JUNCO_BODY {
      constexpr int zipped = Step - 1, zipped_again = Step - 2, multiplied = Step - 3;
      // Each load comes after an instruction with which it can share a cycle.
      int rows_read = 0;
      const auto read_next = [&]() JUNCO_BODY {
        repeat<3>([&]<int Row>() JUNCO_BODY {
          if constexpr (Step < count) {
            if (rows_read == Row) bytes[Step][Row] = reader.template read<Row>(Step);
          }
        });
        ++rows_read;
      };
      if constexpr (zipped_again >= 0 && zipped_again < count) {
        const auto upper = bits<I16>(pairs[zipped_again][0]), lower = bits<I16>(pairs[zipped_again][1]);
        in_turn(words[zipped_again], [&](int v) JUNCO_BODY {
          return bits<I32>(v == 0 ? zip<false>(upper, lower) : zip<true>(upper, lower));
        });
      }
      if constexpr (zipped >= 0 && zipped < count) {
        asm volatile("zip1 %0.16b, %1.16b, %2.16b"
                     : "=w"(pairs[zipped][0])
                     : "w"(bytes[zipped][0]), "w"(bytes[zipped][1]));
        read_next();
        asm volatile("zip1 %0.16b, %1.16b, %1.16b" : "=w"(pairs[zipped][1]) : "w"(bytes[zipped][2]));
        read_next();
      }
      if constexpr (multiplied >= 0) {
        Columns::for_each_reader(multiplied, [&](int pixel, int tap) JUNCO_BODY {
          JUNCO_UNROLL
          for (int v = 0; v < 2; ++v) {
            sums[pixel][v] = DotMac::add(sums[pixel][v], words[multiplied][v], weights[tap][v]);
            read_next();
          }
        });
      }
      repeat<3>([&]<int>() JUNCO_BODY { read_next(); });
      // The constants are loaded while the first column is on its way.
      if constexpr (Step == 0)
        in_turn(bias, [&](int v) JUNCO_BODY { return load<I32>(group->small_bias + v * lanes); });
      if constexpr (Step < 3)
        in_turn(weights[Step], [&](int v) JUNCO_BODY { return load<I32>(group->columns[Step][v * lanes]); });
      if constexpr (Step >= 2 && (Step - 2) % Stride == 0 && (Step - 2) / Stride < Width)
        in_turn(sums[(Step - 2) / Stride], [&](int v) JUNCO_BODY { return pinned(bias[v]); });
      if constexpr (!IsSigned && zipped >= 0 && zipped < count)
        in_turn(pairs[zipped], [&](int v) JUNCO_BODY { return pairs[zipped][v] ^ 0x80; });
    });
    requantize_and_store(sums, group->scales, requantizer, output, 0, 0, {Width, DepthwiseGroup::channels});
  }
};
#endif

template <bool IsSigned, int Stride, int Width>
[[gnu::noinline]] void depthwise_3x3_tiles(const DepthwiseArgs& args, int64_t x) {
  ColumnReader<Stride, Width> reader(args, x);
  const QuantParams quant = args.quant;
  const Rows output{row_of(args.output, x), args.output.pitch};
  const auto* group = reinterpret_cast<const DepthwiseGroup*>(args.weights);
#if defined(__ARM_FEATURE_DOTPROD)
  const SmallSumRequantizer requantizer(quant);
  asm volatile("" : : "r"(&requantizer) : "memory");  // A tile has no registers to keep it in.
#endif
  // The last group overlaps the one before it.
  const int64_t last = args.extent.columns - DepthwiseGroup::channels;
  for (int64_t next = 0; next < last + DepthwiseGroup::channels; next += DepthwiseGroup::channels, ++group) {
    const int64_t channel = min(next, last);
    reader.start(channel);
#if defined(__ARM_FEATURE_DOTPROD)
    if (group->is_small) [[likely]] {
      DotFilter<IsSigned>::tile(reader, group, requantizer, {output.data + channel, output.pitch});
      continue;
    }
#endif
    WideFilter<IsSigned>::tile(reader, group, quant, {output.data + channel, output.pitch});
  }
}

/// For any stride, dilation and padding.
template <bool IsSigned>
[[gnu::noinline]] void depthwise_3x3_pixel(const DepthwiseArgs& args, int64_t x) {
  const std::byte* window[9];
  for (int tap = 0; tap < 9; ++tap) {
    const std::byte* line = args.rows[tap / 3];
    const int64_t column = args.first_column + x * args.stride + tap % 3 * args.dilation;
    window[tap] =
        line != nullptr && column >= 0 && column < args.columns ? line + column * args.pixel_step : args.padding;
  }
  const auto* group = reinterpret_cast<const DepthwiseGroup*>(args.weights);
  for (int64_t next = 0; next < args.extent.columns; next += DepthwiseGroup::channels, ++group) {
    const int64_t channel = min(next, args.extent.columns - DepthwiseGroup::channels);
    I32 sums[1][2] = {{load<I32>(group->bias), load<I32>(group->bias + lanes)}};
    JUNCO_UNROLL
    for (int tap = 0; tap < 9; ++tap) {
      const I16 operands = WideFilter<IsSigned>::widen(load<uint8x8_t>(window[tap] + channel));
      WideFilter<IsSigned>::add(sums[0], operands, load<I16>(group->weights[tap]));
    }
    requantize_and_store(sums, group->scales, args.quant, {args.output.data + channel, args.output.pitch}, x, 0,
                         {1, DepthwiseGroup::channels});
  }
}

template <bool IsSigned>
void depthwise_3x3(const DepthwiseArgs& args) {
  const bool has_unit_stride = suits_tiles(args, 3, 1);
  if (!has_unit_stride && !suits_tiles(args, 3, 2)) {
    for (int64_t x = 0; x < args.extent.rows; ++x) depthwise_3x3_pixel<IsSigned>(args, x);
    return;
  }
  for_each_tile(args.extent.rows, [&]<int Width>(int64_t x) JUNCO_BODY {
    (has_unit_stride ? depthwise_3x3_tiles<IsSigned, 1, Width> : depthwise_3x3_tiles<IsSigned, 2, Width>)(args, x);
  });
}

}  // namespace
}  // namespace junco::cpu
