#include <cstring>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/steps/depthwise.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {
namespace {

/// Interleaves groups of input lines into words, so that one dot product covers a column of the filter.
class ByteDepthwiseStep final : public DepthwiseStep {
 public:
  ByteDepthwiseStep(Fusion& fusion, const Isa& isa, const Window& window)
      : DepthwiseStep(fusion, isa, window),
        dot_(*isa.dot->conv),
        group_(dot_.depthwise_format.kr),
        word_(group_ * dot_.depthwise_format.size),
        groups_(divide_up(filter_height, group_)),
        flip_(flip_of(fusion.input(0).dtype()) ^ dot_.depthwise_format.flip),
        zero_(quant_of(fusion.input(0).type).zero_point - dot_.depthwise_format.flip),
        zeros_(source.width * channels_),
        bias_(channels_),
        scales_(channels_) {
    std::memset(zeros_.data(), fusion.input(0).type.quantization.zero_point(), zeros_.size());

    Scratch scratch;
    const std::span<int64_t> filter = read_centered(constant_ref(fusion.input(1)), scratch);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const auto [bias, scale] = requantization(fusion, filter, channel, zero_);
      bias_[channel] = bias;
      scales_[channel] = scale;
    }
    // If the groups have spare rows, the staged rows also serve the next output lines, with the weights shifted down.
    if (window_y.stride == 1 || window_y.dilation == 1) {
      lines_per_staging_ = std::min((groups_ * group_ - filter_height) / window_y.stride + 1, target.height);
      const int64_t advance = lines_per_staging_ * window_y.stride;
      if (advance % group_ == 0) kept_groups_ = std::max<int64_t>(groups_ - advance / group_, 0);
    }
    dot_.depthwise_format.size == 1 ? pack<int8_t>(filter) : pack<int16_t>(filter);
    cycles = target.pixels() * vectors() * (groups_ * (parts_ * filter_width + 2 * window_x.stride) + 4) +
             epilogue_.cycles();

    // Staged lines are split by channels, and then by width. Narrower blocks would fit L1, but measured slower.
    constexpr int64_t channel_grain = 4 * max_simd_bytes;
    const int64_t room = 2 * cache_budget().l1 / (word_ * groups_);
    const int64_t padded_width = (target.width - 1) * window_x.stride + window_x.span(filter_width);
    block_channels_ = std::max(room / padded_width / channel_grain, int64_t{1}) * channel_grain;
    block_width_ = round_up(
        std::max(room / (std::min(block_channels_, channels_) * window_x.stride), window_x.span(filter_width)), 8);
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    for (int64_t first = 0; first < channels_;) {
      // A last block of less than a vector of bytes is merged with the one before it.
      const int64_t last = channels_ - first < block_channels_ + 4 * lanes_ ? channels_ : first + block_channels_;
      for_each_piece(part.columns, block_width_, 8, [&](Interval pixels) {
        const Scratch::Frame frame(scratch);
        compute_block(from(input, source.pixel(image, 0), first), from(output, target.pixel(image, 0), first),
                      part.rows, {pixels, {first, last}}, scratch);
      });
      first = last;
    }
    epilogue_.apply(context, output, {pixels_of(image, part), {0, channels_}});
  }

 private:
  /// Weights minus their zero point need nine bits. For 8-bit operands, each is split into parts that add up to it.
  /// Few weights are that large, so most vectors need only the first part.
  template <typename Operand>
  void pack(std::span<int64_t> filter) {
    constexpr int64_t low = std::numeric_limits<Operand>::min();
    constexpr int64_t high = std::numeric_limits<Operand>::max();
    const auto [least, most] = std::ranges::minmax(filter);
    parts_ = std::max({divide_up(-least, -low), divide_up(most, high), int64_t{1}});
    weights_ = Buffer<std::byte>(lines_per_staging_ * vectors() * vector_size());
    rows_used_.assign(vectors(), static_cast<int32_t>(groups_));
    for (int64_t index = 0; index < lines_per_staging_ * vectors(); ++index) {
      const int64_t channel = first_channel(index % vectors());
      int32_t& used = rows_used_[index % vectors()];
      for (int64_t tap = 0; tap < filter_height * filter_width; ++tap) {
        const int64_t row = tap / filter_width + index / vectors() * window_y.stride;
        auto* first = reinterpret_cast<Operand*>(weights_.data() + index * vector_size()) +
                      (row / group_ * filter_width + tap % filter_width) * lanes_ * group_ + row % group_;
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          for (int64_t part = 0, rest = filter[tap * channels_ + channel + lane]; rest != 0; ++part) {
            const auto weight = static_cast<Operand>(std::clamp(rest, low, high));
            rest -= first[(part * groups_ * filter_width * lanes_ + lane) * group_] = weight;
            used = std::max(used, static_cast<int32_t>((part + 1) * groups_));
          }
        }
      }
    }
  }

  int64_t vector_size() const { return groups_ * parts_ * filter_width * lanes_ * word_; }

  void fill_with_zeros(std::byte* words, int64_t count) const {
    if (count == 0) return;
    if (dot_.depthwise_format.size == 1) {
      std::memset(words, zero_, count * word_);
    } else {
      std::fill_n(reinterpret_cast<int16_t*>(words), count * group_, zero_);
    }
  }

  /// The input columns under a block of output pixels.
  struct Strip {
    int64_t first;  // In the image; it may lie in the padding.
    int64_t width;
    Interval inside;  // Counted from `first`.
    int64_t channels;
    int64_t end_line;  // No output needs the lines from here on, which may not exist.
  };

  /// Interleaves one group of input lines, from `first` on, and pads them on the right.
  void stage(Rows input, const Strip& strip, int64_t first, Rows words) const {
    std::array<Rows, 4> sources;
    for (int64_t member = 0; member < group_; ++member) {
      const int64_t y = first + member * window_y.dilation;
      sources[member] = y < 0 || y >= strip.end_line ? Rows{zeros_.data(), strip.channels}
                                                     : from(input, y * source.width + strip.first + strip.inside.begin);
    }
    const int64_t pixels = strip.inside.size();
    const Extent extent =
        input.pitch == strip.channels ? Extent{1, pixels * strip.channels} : Extent{pixels, strip.channels};
    dot_.interleave(sources.data(), from(words, strip.inside.begin), extent, flip_);
    fill_with_zeros(from(words, strip.inside.end).data, (strip.width - strip.inside.end) * strip.channels);
  }

  /// `block` holds output pixels and channels; `input` and `output` start at its first channel.
  void compute_block(Rows input, Rows output, Interval lines, Block block, Scratch& scratch) const {
    const int64_t first = window_x.source(block.rows.begin);
    const int64_t width = (block.rows.size() - 1) * window_x.stride + window_x.span(filter_width);
    const auto column = [&](int64_t x) { return std::clamp<int64_t>(x - first, 0, width); };
    const Strip strip{first,
                      width,
                      {column(0), column(source.width)},
                      block.columns.size(),
                      block_read({lines, block.rows}).rows.end};
    const ptrdiff_t pitch = strip.channels * word_;
    const int64_t spare = depthwise_spare_pixels * std::max(window_x.stride, std::min(window_x.dilation, width));
    const ptrdiff_t line_size = round_up((width + spare) * pitch + 4 * max_simd_bytes, max_simd_bytes);
    const std::span<std::byte*> staged = scratch.take<std::byte*>(groups_);
    const std::span<const std::byte*> rows = scratch.take<const std::byte*>(groups_ * parts_);
    for (std::byte*& words : staged) {
      words = scratch.take<std::byte>(line_size).data();
      fill_with_zeros(words, strip.inside.begin * strip.channels);
    }
    DepthwiseArgs args{.rows_used = &rows_used_[block.columns.begin / lanes_],
                       .columns = width,
                       .pixel_step = pitch,
                       .extent = block.extent(),
                       .bias = &bias_[block.columns.begin],
                       .scales = &scales_[block.columns.begin],
                       .quant = epilogue_.output_quant()};
    const std::byte* weights = weights_.data() + block.columns.begin / lanes_ * vector_size();
    const int64_t weights_size = vectors() * vector_size();

    // The lines that share rows lie a dilation apart.
    const int64_t step = window_y.stride == 1 ? window_y.dilation : 1;
    for (int64_t start = lines.begin; start < std::min(lines.begin + step, lines.end); ++start) {
      for (int64_t line = start; line < lines.end;) {
        const int64_t kept = line == start ? 0 : kept_groups_;
        for (int64_t group = 0; group < kept; ++group) std::swap(staged[group], staged[groups_ - kept + group]);
        for (int64_t group = kept; group < groups_; ++group) {
          stage(input, strip, window_y.source(line, group * group_), {staged[group], pitch});
        }
        for (int64_t below = 0; below < lines_per_staging_ && line < lines.end; ++below, line += step) {
          for (int64_t part = 0; part < parts_; ++part) std::ranges::copy(staged, &rows[part * groups_]);
          args.weights = weights + below * weights_size;
          args.output = from(output, line * target.width + block.rows.begin);
          run_row(dot_.depthwise, args, rows);
        }
      }
    }
  }

  const ConvKernels& dot_;
  int64_t group_;
  ptrdiff_t word_;
  int64_t groups_;
  int64_t parts_ = 1;
  uint8_t flip_;
  int32_t zero_;  // The staged zero point.
  int64_t lines_per_staging_ = 1;
  int64_t kept_groups_ = 0;  // How many of the last groups of one staging are the first of the next.
  Buffer<std::byte> zeros_;  // A line of padding, as the input stores it.
  Buffer<std::byte> weights_;
  std::vector<int32_t> rows_used_;
  Buffer<int32_t> bias_;
  Buffer<float> scales_;
  int64_t block_channels_ = 0;
  int64_t block_width_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_byte_depthwise(Fusion& fusion, const Isa& isa, const Window& window) {
  const Shape& filter = fusion.input(1).shape;
  constexpr int64_t max_staged_window = 1 << 16;
  if (window.x.span(filter[2]) + window.x.stride > max_staged_window ||
      !GemmTypes::of(fusion).is_supported(filter[1] * filter[2], fusion.constant(2), filter[3])) {
    return nullptr;
  }
  if (std::unique_ptr<Step> step = make_depthwise_3x3(fusion, isa, window)) return step;
  if (std::unique_ptr<Step> step = make_depthwise_lines(fusion, window)) return step;
  return std::make_unique<ByteDepthwiseStep>(fusion, isa, window);
}

}  // namespace junco::cpu
