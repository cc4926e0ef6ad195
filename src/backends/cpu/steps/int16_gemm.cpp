#include "backends/cpu/steps/int16_gemm.h"

#include <cstring>
#include <vector>

namespace junco::cpu {
namespace {

/// Arm's instruction sets with `sdot` have no such row, and borrow that of plain NEON.
const GemmMicrokernel* int16_microkernel(const Isa& isa) {
  std::vector<const Isa*> candidates(supported_isas().rbegin(), supported_isas().rend());
  candidates.insert(candidates.begin(), &isa);
  for (const Isa* candidate : candidates) {
    const std::span rows(candidate->dot->gemm.rows, candidate->dot->gemm.size);
    const auto found = std::ranges::find(rows, GemmKind::s16_s32, &GemmMicrokernel::kind);
    if (found != rows.end()) return &*found;
  }
  fail(ErrorCategory::unsupported, "this build has no kernel for 16-bit products");
}

}  // namespace

Int16Gemm::Int16Gemm(const Isa& isa, DType weights, int64_t columns, int64_t depth)
    : vector_(isa.vector),
      kernel_(int16_microkernel(isa)),
      weight_size_(static_cast<ptrdiff_t>(size_of(weights))),
      columns_(columns),
      depth_(depth),
      padded_depth_(round_up(depth, kernel_->kr)) {}

int64_t Int16Gemm::cycles_per_row() const {
  return divide_up(columns_, kernel_->tiles[0].nr) * weight_size_ * (padded_depth_ / kernel_->kr + 8);
}

std::string Int16Gemm::layout() const { return text("s16_s32 {}", kernel_->isa); }

int64_t Int16Gemm::packed_size() const {
  return round_up(columns_, kernel_->tiles[0].nr) * padded_depth_ * weight_size_ + max_simd_bytes;
}

const GemmTile& Int16Gemm::tile_at(int64_t column) const {
  return kernel_->tiles[divide_up(std::min(columns_ - column, panel_width()), kernel_->tiles[0].nr) - 1];
}

// A panel is [K / KR][NR][KR], which is a transpose of groups of KR weights.
void Int16Gemm::pack(const std::byte* weights, bool k_major, std::byte* packed, Scratch& scratch) const {
  const Scratch::Frame frame(scratch);
  const ptrdiff_t group = kernel_->kr * weight_size_;
  const Rows source = constant_rows(weights, (k_major ? columns_ : depth_) * weight_size_);
  const ptrdiff_t pitch = padded_depth_ * weight_size_;
  const bool is_staged = k_major || padded_depth_ != depth_;
  const std::span<std::byte> room = scratch.take<std::byte>(is_staged ? panel_width() * pitch : 0);
  if (padded_depth_ != depth_) std::ranges::fill(room, std::byte());
  for (int64_t column = 0; column < columns_; column += panel_width()) {
    const int64_t nr = tile_at(column).nr;
    const int64_t count = std::min(columns_ - column, nr);
    const Rows by_column = is_staged ? Rows{room.data(), pitch} : from(source, column);
    if (k_major) {
      vector_->transpose(weight_size_)(from(source, 0, column * weight_size_), by_column, {depth_, count});
    } else if (is_staged) {
      vector_->copy(from(source, column), by_column, {count, source.pitch});
    }
    if (count < nr) std::memset(packed + column * pitch, 0, nr * pitch);
    vector_->transpose(group)(by_column, {packed + column * pitch, nr * group}, {count, pitch / group});
  }
}

void Int16Gemm::multiply(const Args& args, Interval columns, Scratch& scratch) const {
  static constexpr std::array<int32_t, max_simd_bytes> no_bias{};
  const Scratch::Frame frame(scratch);
  // An int32 holds 511 products of 2^15 and 2^7, or 256 of 2^15 and an unsigned byte.
  const int64_t max_depth = weight_size_ == 1 ? 496 : 256;
  int16_t* unpacked = scratch.take<int16_t>(max_depth * panel_width() + max_simd_bytes).data();
  const int64_t width = round_up(panel_width(), vector_->lanes);
  const Rows sums{scratch.take<std::byte>(args.rows * width * 4).data(), width * 4};
  const Rows totals{scratch.take<std::byte>(args.rows * width * 8).data(), width * 8};
  for (int64_t column = columns.begin; column < columns.end; column += panel_width()) {
    const GemmTile& tile = tile_at(column);
    const Extent extent{args.rows, std::min<int64_t>(columns_ - column, tile.nr)};
    Rows earlier = constant_rows(args.biases + column);
    const auto add_piece = [&](Interval piece, WeightPart part) {
      vector_->unpack_weights(args.packed + (column * padded_depth_ + piece.begin * tile.nr) * weight_size_, unpacked,
                              piece.size() * tile.nr, part);
      tile.run({.windows = {.first = args.input.data + 2 * piece.begin,
                            .step = args.input.pitch,
                            .segments = &only_segment,
                            .segment_count = 1,
                            .depth = piece.size() / kernel_->kr},
                .weights = reinterpret_cast<const std::byte*>(unpacked),
                .extent = extent,
                .output = sums,
                .bias = no_bias.data()});
      const bool is_last = piece.end == padded_depth_ && part != WeightPart::low_byte;
      vector_->add_sums({sums, earlier, part == WeightPart::high_byte ? 256.0 : 1.0, extent,
                         is_last ? from(args.output, 0, 2 * column) : totals,
                         is_last ? args.scales + column : nullptr});
      earlier = totals;
    };
    for_each_piece({0, padded_depth_}, max_depth, 16, [&](Interval piece) {
      if (weight_size_ == 2) add_piece(piece, WeightPart::low_byte);
      add_piece(piece, weight_size_ == 2 ? WeightPart::high_byte : WeightPart::int8);
    });
  }
}

}  // namespace junco::cpu
