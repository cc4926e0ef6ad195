#include "backends/cpu/gemm/gemm.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {

namespace {

/// Fewer weights than this are likely to be in the cache, where a tile of one row starts sooner than the GEMV.
constexpr int64_t min_streamed_weights = int64_t{96} * 1024;

/// Stand-ins for a panel's per-column arrays, which are a twentieth of what a GEMV of 4-bit weights reads.
using ColumnArray = std::array<float, 4 * max_simd_bytes / sizeof(float)>;
alignas(max_simd_bytes) constexpr ColumnArray zeros{};
alignas(max_simd_bytes) constexpr ColumnArray ones = [] {
  ColumnArray all{};
  all.fill(1);
  return all;
}();

/// Compressed integers come in whole words.
int64_t padded_run(const GemmMicrokernel& kernel, int64_t run) {
  return kernel.kind == GemmKind::f32 || kernel.stored.bits == 0 ? run : round_up(run, 32 / kernel.stored.bits);
}

int32_t packed_zero_point(const GemmMicrokernel& kernel, const ElementType& weights) {
  if (!weights.is_byte() || subtracts_weight_zero_point(kernel)) return 0;
  return quant_of(weights).zero_point - (kernel.weight.encoding == GemmElement::signed_integer ? 128 : 0);
}

}  // namespace

GemmKind GemmTypes::kind() const {
  if (has_float_weights()) return weights.is_float() ? GemmKind::f32 : GemmKind::f16;
  if (!weights.is_byte()) return GemmKind::s16_s32;
  if (compression.block > 0) return GemmKind::qd8_f32_blocks;
  return is_dynamic() ? GemmKind::qd8_f32 : GemmKind::q8;
}

bool GemmTypes::is_supported(int64_t depth, const std::byte* bias, int64_t channels) const {
  if (has_float_weights()) return true;
  if (!input.is_float() && !(input.is_byte() && output.is_byte())) return false;
  const Quantization& scales = weights.quantization;
  if (std::ranges::count(scales.zero_points, scales.zero_point()) != std::ssize(scales.zero_points)) return false;
  // Dynamically quantised sums must not wrap, since the reference's do not.
  const int weight_bits = compression.stored.bits > 0 ? compression.stored.bits : 8;
  if (input.is_float()) return compression.block > 0 || depth < (1 << (23 - weight_bits));
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double offset =
        bias == nullptr ? 0 : std::abs(static_cast<double>(reinterpret_cast<const int32_t*>(bias)[channel]));
    const double largest = std::min(255.0 * 255.0 * static_cast<double>(depth) + offset, 0x1p31);
    if (!(largest * requantization_scale(input, weights, output, channel) < 0x1.fp30)) return false;
  }
  return true;
}

Gemm::Gemm(const Isa& widest, const GemmTypes& types, int64_t columns, int64_t segments, int64_t run)
    : Gemm(isa_for_columns(widest, columns), *choose_microkernel(isa_for_columns(widest, columns), types), types,
           columns, segments, run) {}

Gemm::Gemm(const Isa& isa, const GemmMicrokernel& kernel, GemmTypes types, int64_t columns, int64_t segments,
           int64_t run, bool one_row, bool has_bias)
    : isa_(&isa),
      kernel_(&kernel),
      types_(std::move(types)),
      columns_(columns),
      segments_(segments),
      run_(run),
      depth_(divide_up(padded_run(kernel, run), kernel.kr)),
      has_bias_(has_bias),
      has_unit_scales_(types_.is_dynamic() && std::ranges::equal(types_.weights.quantization.scales, std::array{1.0f})),
      flip_(kernel.operand.bits == 8 && kernel.operand.encoding == GemmElement::signed_integer ? 0x80 : 0),
      input_flip_(flip_of(types_.input.dtype)),
      weight_zero_point_(packed_zero_point(kernel, types_.weights)) {
  // This must not depend on the rows of one call, since the GEMV may round floats differently from the tiles.
  if (one_row && segments == 1 && types_.compression.block % 4 == 0 &&
      (kernel.expand != nullptr || kernel.center != nullptr || columns * run >= min_streamed_weights))
    gemv_ = kernel.gemv;
  // Panels of near-equal width, so that the last one is not left with a narrow and slow tile. The wider come first.
  const int64_t narrowest = kernel.tiles[0].nr;
  const int64_t count = divide_up(columns, kernel.tiles[kernel.tile_count - 1].nr);
  panels_.reserve(count);
  const int64_t vectors = divide_up(columns, narrowest);
  for (int64_t index = 0, column = 0; index < count; ++index) {
    const GemmTile& tile = kernel.tiles[divide_up(vectors - index, count) - 1];
    panels_.push_back({{column, std::min(column + tile.nr, columns)}, tile});
    column += tile.nr;
  }
  lay_out_panels();
}

void Gemm::lay_out_panels() {
  packed_size_ = (types_.weights.is_byte() ? 3 : 1) * array_size();
  for (Panel& panel : panels_) {
    panel.offset = packed_size_;
    const int64_t spill_bytes = panel.spills * (int64_t{panel.tile.nr} * kernel_->kr + int64_t{sizeof(WeightSpill)});
    packed_size_ += round_up(kernel_->packer->panel_bytes(*this, panel.tile.nr) + spill_bytes, max_simd_bytes);
  }
}

bool Gemm::reserve_spills(const WeightMatrix& weights, double share) {
  Scratch scratch;
  double allowed = share * static_cast<double>(panel_count() * segments_ * depth_);
  for (Panel& panel : panels_) {
    panel.spills = count_weight_spills(*this, weights, panel, scratch);
    allowed -= static_cast<double>(panel.spills);
    if (allowed < 0) return false;
  }
  lay_out_panels();
  return true;
}

void Gemm::expect_zeros(const std::byte* packed) {
  if (kernel_->find_nonzeros == nullptr) return;
  int not_finite = 0;
  for (const Panel& panel : panels_) {
    const auto* weights = reinterpret_cast<const float*>(packed + panel.offset);
    for (const float weight : std::span(weights, panel.tile.nr * segments_ * depth_))
      not_finite |= !std::isfinite(weight);
  }
  expects_zeros_ = not_finite == 0;
}

std::string Gemm::layout(const WeightMatrix& weights) const {
  return text("{} {} {} {} {}x{}x{} {}", kernel_->prefix, kernel_->isa, kernel_->kr, kernel_->weight.bits, columns_,
              segments_, run_, weights.k_major);
}

DynamicQuantParams Gemm::dynamic_quant(float min, float max) const {
  const float scale = (max - min) / UINT8_MAX;
  if (!std::isnormal(scale)) return {1, -flip_};
  return {scale, round_and_clamp(-min / scale, 0, integer_range(DType::uint8)) - flip_};
}

const DynamicQuantParams* Gemm::image_quants(const StepContext& context, Rows input, int64_t images,
                                             Extent image) const {
  const int64_t tasks = context.pool.task_count(image.rows, image.rows * image.columns / 8);
  const std::span<DynamicQuantParams> quants = context.pool.scratch().take<DynamicQuantParams>(images);
  const std::span<float> bounds = context.pool.scratch().take<float>(2 * tasks);
  for (int64_t index = 0; index < images; ++index) {
    std::ranges::fill(bounds, 0);
    context.pool.run(tasks, [&](int64_t task, Scratch& /*scratch*/) {
      const Interval part = split_range(image.rows, tasks, task);
      const Rows rows = from(input, index * image.rows + part.begin);
      run_flat(rows, 4, rows, 4, {part.size(), image.columns}, [&](Rows in, Rows /*out*/, Extent extent) {
        isa_->vector->min_max(in, extent, &bounds[2 * task], &bounds[2 * task + 1]);
      });
    });
    const auto [min, max] = std::ranges::minmax(bounds);
    quants[index] = dynamic_quant(min, max);
  }
  return quants.data();
}

bool Gemm::reads_in_place() const { return !stages_operands() || (can_read_bytes_in_place() && input_flip_ == flip_); }

bool Gemm::can_read_bytes_in_place() const {
  const bool stays_in_row = kernel_->center != nullptr || (run_ == depth_ * kernel_->kr && weight_zero_point_ == 0);
  return types_.input.is_byte() && operand_size() == 1 && stays_in_row;
}

void Gemm::stage(Rows input, Rows operands, Extent extent, const DynamicQuantParams& quant, Scratch& scratch) const {
  if (!stages_operands()) {
    run_flat(input, 1, operands, 1, {extent.rows, extent.columns * operand_size()}, isa_->vector->copy);
    return;
  }
  const Scratch::Frame frame(scratch);
  uint8_t flip = input_flip_ ^ flip_;
  if (types_.is_dynamic()) {
    const Rows bytes = operand_size() == 1
                           ? operands
                           : Rows{scratch.take<std::byte>(extent.rows * extent.columns).data(), extent.columns};
    const QuantParams to_bytes{1 / quant.scale, static_cast<int16_t>(quant.zero_point + flip_), flip_};
    run_flat(input, sizeof(float), bytes, 1, extent,
             [&](Rows in, Rows out, Extent all) { isa_->vector->quantize(in, out, all, to_bytes); });
    if (operand_size() == 1) return;
    input = bytes;
    flip = 0;
  }
  run_flat(input, types_.weights.is_float() ? 4 : 1, operands, operand_size(), extent,
           [&](Rows in, Rows out, Extent all) { kernel_->stage(in, out, all, flip); });
}

void Gemm::stage_zeros(std::byte* operands, int64_t count, const DynamicQuantParams& quant) const {
  const int32_t zero = types_.has_float_weights() ? 0
                       : types_.is_dynamic()      ? quant.zero_point
                                                  : quant_of(types_.input).zero_point - flip_;
  if (operand_size() == 2) {
    std::fill_n(reinterpret_cast<int16_t*>(operands), count, zero);
  } else if (count > 0) {
    std::memset(operands, zero, count * operand_size());
  }
}

// After a ReLU the zero point is the least value. A centre nearer the middle makes fewer spills of the large values,
// and still none of two zeros.
int32_t Gemm::center_for(int32_t zero_point) const { return centers(*kernel_) ? std::clamp(zero_point, 48, 207) : 0; }

/// Replaces the windows with centred or capped copies, and adds their spills and the corrections for the zero points.
void Gemm::center_operands(GemmArgs& args, Scratch& scratch) const {
  const int64_t rows = args.extent.rows;
  const int64_t run_bytes = depth_ * kernel_->kr;
  const ptrdiff_t pitch = round_up(segments_ * run_bytes, max_simd_bytes);
  std::byte* const centered = scratch.take<std::byte>(rows * pitch + max_simd_bytes).data();
  const std::span<int32_t> offsets = scratch.take<int32_t>(rows);
  const std::span<DynamicQuantParams> quants = scratch.take<DynamicQuantParams>(rows);
  // A pair can add up to 414, so a step may need three further ones.
  ActivationSpills& spills = scratch.take<ActivationSpills>(1)[0];
  spills = {scratch.take<ActivationSpill>(3 * rows * segments_ * depth_).data(), scratch.take<int32_t>(rows).data(),
            rows};
  const DynamicQuantParams fixed{1, types_.is_dynamic() ? 0 : quant_of(types_.input).zero_point};
  const DynamicQuantParams* given = types_.is_dynamic() ? args.dynamic : &fixed;
  const ptrdiff_t given_step = types_.is_dynamic() ? args.dynamic_step : 0;
  const Windows& windows = args.windows;
  for (int64_t row = 0; row < rows; ++row) {
    quants[row] = given[row * given_step];
    const int32_t center = center_for(quants[row].zero_point);
    quants[row].zero_point -= center;
    spills.counts[row] = 0;
    const std::byte* window = windows.first + row * windows.step;
    if (windows.wrap != 0) window += (windows.x + row) / windows.width * windows.wrap;
    int64_t sum = 0;
    for (int64_t segment = 0; segment < segments_; ++segment) {
      const int64_t at = segment * run_bytes;
      sum += kernel_->center(window + windows.segments[segment], run_, center, centered + row * pitch + at, spills, row,
                             static_cast<int32_t>(segment * depth_));
    }
    offsets[row] = static_cast<int32_t>(-weight_zero_point_ * sum);
  }
  args.windows = {
      .first = centered, .step = pitch, .segments = &only_segment, .segment_count = 1, .depth = segments_ * depth_};
  args.row_offsets = offsets.data();
  args.dynamic = quants.data();
  args.dynamic_step = 1;
  args.activation_spills = &spills;
}

/// Gives the tiles the masks of the operands that are not zero, if enough others are.
void Gemm::find_nonzeros(GemmArgs& args, Scratch& scratch) const {
  args.masks_per_pair = segments_ * divide_up(depth_, steps_per_mask);
  uint64_t* const masks = scratch.take<uint64_t>(args.extent.rows / 2 * args.masks_per_pair).data();
  if (kernel_->find_nonzeros(args, masks)) args.nonzeros = masks;
}

inline void Gemm::aim_at(const Panel& panel, const std::byte* packed, const ColumnZero& origin, GemmArgs& args) const {
  const int64_t column = panel.columns.begin;
  const bool has_bytes = kernel_->kind == GemmKind::q8;
  const ptrdiff_t size = types_.sum_size();
  args.weights = packed + panel.offset;
  args.weight_spills = panel.spills;
  args.extent.columns = panel.columns.size();
  args.output = from(origin.output, 0, has_bytes ? column : column * size);
  args.bias = packed + column * size;
  args.scales = reinterpret_cast<const float*>(packed + array_size()) + column;
  args.column_sums = reinterpret_cast<const int32_t*>(packed + 2 * array_size()) + column;
  if (!has_bytes) args.epilogue = offset_by(origin.epilogue, 0, column);
}

/// Runs the GEMV on the widest panels, which come first, and returns how many of those there are.
int64_t Gemm::multiply_one_row(const std::byte* packed, const GemmArgs& args, Interval panels) const {
  const int widest = kernel_->tiles[kernel_->tile_count - 1].nr;
  while (panels.size() > 0 && panels_[panels.end - 1].tile.nr != widest) --panels.end;
  const ColumnZero origin{args.output, args.epilogue};
  static_assert(gemv_streams == 4);
  std::array streams{args, args, args, args};
  // Each stream goes through consecutive panels, so that the hardware's prefetcher can follow it.
  const int64_t rounds = divide_up(panels.size(), gemv_.streams);
  for (int64_t at = 0; at < gemv_.prefetch_distance; at += max_simd_bytes) {
    for (int64_t index = panels.begin; index < panels.end; index += rounds)
      __builtin_prefetch(packed + panels_[index].offset + at);
  }
  for (int64_t round = 0; round < rounds; ++round) {
    int count = 0;
    for (int64_t index = panels.begin + round; index < panels.end; index += rounds) {
      __builtin_prefetch(panels_.data() + std::min(index + 2, panels.end));
      GemmArgs& stream = streams[count++];
      aim_at(panels_[index], packed, origin, stream);
      // An 8-bit output's bias holds the correction for the zero point.
      if (!has_bias_ && kernel_->kind != GemmKind::q8) stream.bias = zeros.data();
      if (has_unit_scales_) stream.scales = ones.data();
    }
    gemv_.run(streams.data(), count);
  }
  return panels.size();
}

void Gemm::multiply(const std::byte* packed, GemmArgs&& args, Interval panels, Scratch& scratch) const {
  const Scratch::Frame frame(scratch);
  if (segments_ == 1) args.windows.segments = &only_segment;
  args.windows.segment_count = segments_;
  args.windows.depth = depth_;
  args.run = run_;
  args.compression = &types_.compression;
  if (kernel_->center != nullptr) {
    center_operands(args, scratch);
  } else if (weight_zero_point_ != 0) {
    int32_t* offsets = scratch.take<int32_t>(args.extent.rows).data();
    kernel_->sum_windows(args.windows, args.extent.rows, run_, -weight_zero_point_, offsets);
    args.row_offsets = offsets;
  } else if (expects_zeros_) {
    find_nonzeros(args, scratch);
  }
  if (gemv_.run != nullptr) panels.begin += multiply_one_row(packed, args, panels);
  const ColumnZero origin{args.output, args.epilogue};
  const std::span<const std::byte> afterwards(args.upcoming, args.upcoming_end);
  for (int64_t index = panels.begin; index < panels.end; ++index) {
    const Panel& panel = panels_[index];
    aim_at(panel, packed, origin, args);
    const bool is_last = index + 1 == panels.end;
    args.upcoming = is_last ? afterwards.data() : packed + panel_offset(index + 1);
    args.upcoming_end = is_last ? afterwards.data() + afterwards.size() : packed + panel_offset(index + 2);
    if (kernel_->expand == nullptr) {
      panel.tile.run(args);
      continue;
    }
    const Scratch::Frame panel_frame(scratch);
    // Besides the weights, a column has room for its blocks' scales, and for the three further rows that
    // `dequantize_panel` may write.
    const int64_t k = segments_ * depth_ * kernel_->kr;
    std::byte* expanded = scratch.take<std::byte>(panel.tile.nr * (k * kernel_->weight.bits / 8 + k / 8 + 12)).data();
    kernel_->expand(types_.compression, args.weights, k, panel.tile.nr, expanded);
    args.weights = expanded;
    panel.tile.run(args);
  }
}

}  // namespace junco::cpu
