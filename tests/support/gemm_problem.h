#pragma once

#include <bit>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "backends/cpu/gemm/gemm.h"
#include "base/fail.h"
#include "base/float16.h"

namespace junco::cpu {

/// Such as f32_6x16_avx2 or q8_6x16c2_avx2: the prefix, MR x NR, KR after a "c" as in XNNPACK, and the instruction set.
inline std::string microkernel_name(const GemmMicrokernel& row, const GemmTile& tile) {
  const std::string kr = row.kr > 1 ? text("c{}", row.kr) : "";
  return text("{}_{}x{}{}_{}", row.prefix, tile.mr, tile.nr, kr, row.isa);
}

/// Calls `visit(row, tile, name)` for each tile of each row in `isa`'s table of microkernels.
template <typename Visit>
void for_each_microkernel(const Isa& isa, const Visit& visit) {
  for (const GemmTable& table : {isa.vector->gemm, isa.dot->gemm}) {
    for (const GemmMicrokernel& row : std::span(table.rows, table.size)) {
      for (const GemmTile& tile : std::span(row.tiles, row.tile_count)) visit(row, tile, microkernel_name(row, tile));
    }
  }
}

inline bool has_block_scales(const GemmMicrokernel& row) {
  return row.kind == GemmKind::qd8_f32_blocks ||
         (row.kind == GemmKind::f32 && row.stored.encoding == GemmElement::signed_integer);
}

inline Buffer<std::byte> packed_for(const Gemm& gemm, const WeightMatrix& weights) {
  Scratch scratch;
  const Buffer<std::byte> packed(gemm.packed_size());
  gemm.pack(weights, packed.data(), scratch);
  return packed;
}

/// Random operands for one microkernel, staged and packed. The test and the benchmark of the table share it.
class GemmProblem {
 public:
  struct Sizes {
    int64_t m, n;
    int64_t run;           ///< K is `segments * run`.
    int64_t segments = 1;  ///< As the rows of a convolution's filter.
    int32_t weight_zero_point = 0;
    int64_t block = 0;     ///< For a microkernel that takes scales by block; 0 means `run`.
    int limit = 128;       ///< Of the magnitude of 8-bit numbers. Real ones are mostly small, and so seldom spill.
    int input_shift = 0;   ///< Added to 8-bit activations, which must still fit.
    bool extreme = false;  ///< Whether 8-bit and narrower numbers are only the least and the greatest.
  };

  // Scales are powers of two and floats are small integers, so every result is exact in any order of summation.
  static constexpr int32_t input_zero_point = -3;
  static constexpr int32_t output_zero_point = 5;
  static constexpr float input_scale = 0.5f;
  static constexpr float weight_scale = 0.25f;
  static constexpr float output_scale = 256;
  static constexpr std::byte unwritten{0x5a};

  GemmProblem(const Isa& isa, const GemmMicrokernel& kernel, const Sizes& sizes)
      : sizes_(sizes),
        gemm_(isa, kernel, types_for(kernel, sizes), sizes.n, sizes.segments, sizes.run, sizes.m == 1),
        output_pitch_(round_up(sizes.n * 4, max_simd_bytes) + max_simd_bytes),
        output_((sizes.m + 1) * output_pitch_) {
    const GemmTypes& types = gemm_.types();
    // 16-bit operands and weights come from Winograd's transforms, which pad them to a multiple of KR.
    const int64_t stored_run = kernel.kind == GemmKind::s16_s32 ? gemm_.depth() * kernel.kr : sizes.run;
    const DType bias_type = is_floating(types.input.dtype) ? types.input.dtype : DType::int32;
    const Buffer<std::byte> bias = random_rows(bias_type, 1, sizes.n, sizes.n, bias_);
    if (kernel.stored.bits > 0) {
      pack_compressed(bias.data());
    } else {
      const Buffer<std::byte> stored =
          random_rows(types.weights.dtype, sizes.n * sizes.segments, sizes.run, stored_run, weights_);
      const auto weight_size = static_cast<ptrdiff_t>(size_of(types.weights.dtype));
      const WeightMatrix weights{stored.data(), sizes.segments * stored_run * weight_size, false, bias.data()};
      if (kernel.packer == &weight_spill_packer) gemm_.reserve_spills(weights, 4);
      packed_ = packed_for(gemm_, weights);
    }

    const int64_t runs = sizes.m * sizes.segments;
    const ptrdiff_t run_bytes = stored_run * gemm_.operand_size();
    if (kernel.stage == nullptr) {
      operands_ = random_rows(types.input.dtype, runs, sizes.run, stored_run, input_);
    } else {
      const Buffer<std::byte> bytes = random_rows(DType::int8, runs, sizes.run, sizes.run, input_, sizes.input_shift);
      operands_ = Buffer<std::byte>(runs * run_bytes + max_simd_bytes);
      kernel.stage({bytes.data(), sizes.run}, {operands_.data(), run_bytes}, {runs, sizes.run}, 0x80 ^ gemm_.flip());
    }
    for (int64_t segment = 0; segment < sizes.segments; ++segment) segments_.push_back(segment * run_bytes);
    row_bytes_ = sizes.segments * run_bytes;
    std::fill_n(output_.data(), output_.size(), unwritten);
  }

  void multiply() {
    const DynamicQuantParams dynamic{input_scale, input_zero_point + 128 - gemm_.flip()};
    gemm_.multiply(packed_.data(),
                   {.windows = {.first = operands_.data(), .step = row_bytes_, .segments = segments_.data()},
                    .extent = {sizes_.m},
                    .output = {output_.data(), output_pitch_},
                    .quant = quant_of(gemm_.types().output),
                    .dynamic = &dynamic},
                   {0, gemm_.panel_count()}, scratch_);
  }

  const Gemm& gemm() const { return gemm_; }

  /// The numbers as they were stored, before staging and packing.
  int input(int64_t row, int64_t k) const { return input_[row * sizes_.segments * sizes_.run + k]; }
  int weight(int64_t column, int64_t k) const { return weights_[column * sizes_.segments * sizes_.run + k]; }
  double block_scale(int64_t column, int64_t k) const {
    const int64_t block = gemm_.types().compression.block;
    return block == 0 ? 1 : block_scales_[(column * sizes_.segments * sizes_.run + k) / block];
  }
  int bias(int64_t column) const { return bias_[column]; }

  /// Rows are padded, and one more follows the last.
  std::span<const std::byte> output_row(int64_t row) const {
    return {&output_[row * output_pitch_], static_cast<size_t>(output_pitch_)};
  }

 private:
  static GemmTypes types_for(const GemmMicrokernel& kernel, const Sizes& sizes) {
    GemmTypes types = plain_types_for(kernel.kind, sizes.weight_zero_point);
    types.compression.stored = kernel.stored;
    if (has_block_scales(kernel)) {
      types.compression.block = sizes.block > 0 ? sizes.block : sizes.run;
      types.compression.scale_bits = sizes.n % 2 == 0 ? 16 : 32;
      types.compression.has_zero_points = sizes.weight_zero_point != 0;
    }
    return types;
  }

  static GemmTypes plain_types_for(GemmKind kind, int32_t weight_zero_point) {
    const ElementType weights{DType::int8, {{weight_scale}, {weight_zero_point}}};
    switch (kind) {
      case GemmKind::q8:
        return {{DType::int8, {{input_scale}, {input_zero_point}}},
                weights,
                {DType::int8, {{output_scale}, {output_zero_point}}}};
      case GemmKind::qd8_f32_blocks:
      case GemmKind::qd8_f32: return {.weights = weights};
      case GemmKind::s16_s32: return {{DType::int16}, {DType::int16}, {DType::int32}};
      case GemmKind::f16: return {{DType::float16}, {DType::float16}, {DType::float16}};
      case GemmKind::f32: break;
    }
    return {};
  }

  int random_number(int bits) {
    const int limit = bits == 8 ? sizes_.limit : 1 << (bits - 1);
    const int number = std::uniform_int_distribution(-limit, limit - 1)(random_);
    return !sizes_.extreme || bits > 8 ? number : number < limit * 3 / 4 ? -limit : limit - 1;
  }

  void pack_compressed(const std::byte* bias) {
    const Compression& layout = gemm_.types().compression;
    const int bits = layout.stored.bits;
    const int64_t k = sizes_.segments * sizes_.run;
    const int64_t pitch = divide_up(k * bits, 8);
    const Buffer<std::byte> stored(sizes_.n * pitch + 1);
    for (int64_t i = 0; i < sizes_.n * k; ++i) {
      int field = weights_.emplace_back(random_number(std::min(bits, 8)));
      const auto real = static_cast<float>(field);
      if (bits == 16) field = layout.stored.encoding == GemmElement::bfloat ? to_bfloat16(real) : to_float16(real);
      field = (field & ((1 << bits) - 1)) << (i % k * bits % 8);
      std::byte* at = &stored[i / k * pitch + i % k * bits / 8];
      at[0] |= static_cast<std::byte>(field);
      at[1] |= static_cast<std::byte>(field >> 8);
    }
    std::vector<uint16_t> halves;
    for (int64_t i = 0; layout.block > 0 && i < sizes_.n * k / layout.block; ++i)
      halves.push_back(to_float16(block_scales_.emplace_back(static_cast<float>(random_number(3)) / 2)));
    const std::vector<int32_t> zero_points(halves.size(), sizes_.weight_zero_point);
    const bool is_half = layout.scale_bits == 16;
    packed_ = packed_for(gemm_, {.data = stored.data(),
                                 .pitch = pitch,
                                 .bias = bias,
                                 .block_scales = is_half ? std::as_bytes(std::span(halves)).data()
                                                         : std::as_bytes(std::span(block_scales_)).data(),
                                 .scale_type = is_half ? DType::float16 : DType::float32,
                                 .zero_points = layout.has_zero_points ? zero_points.data() : nullptr});
  }

  /// Rows of `count` random numbers, padded with zeros to `pitch` elements. `numbers` gets them without the padding.
  Buffer<std::byte> random_rows(DType dtype, int64_t rows, int64_t count, int64_t pitch, std::vector<int>& numbers,
                                int shift = 0) {
    const size_t size = size_of(dtype);
    Buffer<std::byte> stored(rows * pitch * size + max_simd_bytes);
    for (int64_t i = 0; i < rows * count; ++i) {
      // float16 holds whole numbers up to 2,048.
      int number = random_number(dtype == DType::int16 ? 12 : dtype == DType::float16 ? 2 : 8) + shift;
      // `plan_gemm` gives this packer no weights with two of -128 in a pair.
      const bool is_paired = &numbers == &weights_ && gemm_.kernel().packer == &byte_pair_packer && i % count % 4 >= 2;
      numbers.push_back(number = is_paired ? std::max(number, -INT8_MAX) : number);
      const auto real = static_cast<float>(number);
      const int bits = dtype == DType::float32   ? std::bit_cast<int>(real)
                       : dtype == DType::float16 ? to_float16(real)
                                                 : number;
      std::memcpy(&stored[(i / count * pitch + i % count) * size], &bits, size);
    }
    return stored;
  }

  Sizes sizes_;
  Gemm gemm_;
  std::minstd_rand random_{1};
  std::vector<int> input_, weights_, bias_;
  std::vector<float> block_scales_;
  std::vector<ptrdiff_t> segments_;
  ptrdiff_t row_bytes_ = 0;
  ptrdiff_t output_pitch_;
  Buffer<std::byte> operands_, packed_, output_;
  Scratch scratch_;
};

}  // namespace junco::cpu
