#include <cstring>

#include "backends/cpu/steps/gemm.h"
#include "backends/cpu/steps/line_step.h"
#include "backends/cpu/steps/makers.h"
#include "ops/conv.h"
#include "ops/weighted.h"

namespace junco::cpu {
namespace {

/// What float and 8-bit depthwise convolutions share.
class DepthwiseStep : public LineStep {
 protected:
  DepthwiseStep(Claim& claim, const Isa& isa, const Window& window)
      : LineStep(claim, "depthwise"),
        isa_(isa),
        lanes_(isa.vector->lanes),
        channels_(claim.output().shape[3]),
        taps_(claim.input(1).shape[2]),
        across_(window.x),
        tail_(claim, *this, true) {
    slide = window.y;
    filter_height = claim.input(1).shape[1];
    cycles = target.pixels() * vectors() * (filter_height * taps_ + 4) + tail_.cycles();
  }

  int64_t vectors() const { return divide_up(channels_, lanes_); }

  /// The last vector steps back to end at the last channel.
  int64_t first_channel(int64_t vector) const { return std::min(vector * lanes_, channels_ - lanes_); }

  /// Runs `kernel` on one row. With dilation, the pixels of each phase make an undilated row of their own.
  void run_row(void (*kernel)(const DepthwiseArgs&), DepthwiseArgs args, std::span<const std::byte*> rows) const {
    args.rows = rows.data();
    args.row_count = std::ssize(rows);
    args.taps = taps_;
    args.stride = across_.stride;
    const int64_t phases = across_.stride == 1 && args.extent.rows >= 4 * across_.dilation ? across_.dilation : 1;
    args.dilation = across_.dilation / phases;
    if (phases == 1) return kernel(args);
    int64_t shift = 0;
    for (int64_t phase = 0; phase < phases; ++phase) {
      DepthwiseArgs part = args;
      const int64_t first = args.first_column + phase;
      const int64_t offset = (first % phases + phases) % phases;
      for (const std::byte*& row : rows) row = row == nullptr ? nullptr : row + (offset - shift) * args.pixel_step;
      shift = offset;
      part.first_column = (first - offset) / phases;
      part.columns = divide_up(args.columns - offset, phases);
      part.pixel_step *= phases;
      part.extent.rows = divide_up(args.extent.rows - phase, phases);
      part.output = {from(args.output, phase).data, args.output.pitch * phases};
      part.finish = shifted(args.finish, phase, 0);
      part.finish.residual.pitch *= phases;
      kernel(part);
    }
  }

  const Isa& isa_;
  int64_t lanes_;
  int64_t channels_;
  int64_t taps_;
  Slide across_;
  Tail tail_;
};

class FloatDepthwiseStep final : public DepthwiseStep {
 public:
  FloatDepthwiseStep(Claim& claim, const Isa& isa, const Window& window)
      : DepthwiseStep(claim, isa, window), weights_(vectors() * filter_height * taps_ * lanes_), bias_(channels_) {
    float* next = weights_.data();
    for (int64_t vector = 0; vector < vectors(); ++vector) {
      for (int64_t tap = 0; tap < filter_height * taps_; ++tap) {
        next = std::copy_n(claim.input(1).data<float>() + tap * channels_ + first_channel(vector), lanes_, next);
      }
    }
    if (claim.constant(2) != nullptr) std::copy_n(claim.input(2).data<float>(), channels_, bias_.data());
  }

  void compute(const Context& context, Rows input, Rows output, int64_t image, Range lines,
               Scratch& scratch) const override {
    const std::span<const std::byte*> rows = scratch.take<const std::byte*>(filter_height);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for (int64_t row = 0; row < filter_height; ++row) {
        const int64_t y = slide.source(line, row);
        rows[row] = y < 0 || y >= source.height ? nullptr : from(input, source.pixel(image, y)).data;
      }
      const int64_t first = target.pixel(image, line);
      run_row(isa_.vector->depthwise,
              {.first_column = -across_.before,
               .columns = source.width,
               .pixel_step = input.pitch,
               .weights = weights_.bytes().get(),
               .extent = {target.width, channels_},
               .output = from(output, first),
               .bias = bias_.data(),
               .finish = tail_.float_finish(context, first)},
              rows);
      tail_.apply(context, output, {{first, first + target.width}, {0, channels_}});
    }
  }

 private:
  Buffer<float> weights_;
  Buffer<float> bias_;
};

/// Interleaves groups of input lines into words, so that one dot product covers a column of the filter.
class ByteDepthwiseStep final : public DepthwiseStep {
 public:
  ByteDepthwiseStep(Claim& claim, const Isa& isa, const Window& window)
      : DepthwiseStep(claim, isa, window),
        dot_(*isa.dot),
        group_(dot_.depthwise_format.group),
        word_(group_ * dot_.depthwise_format.size),
        groups_(divide_up(filter_height, group_)),
        flip_(flip_of(claim.input(0).dtype()) ^ dot_.flip),
        zero_(input_code(claim.input(0).type).zero_point - dot_.flip),
        zeros_(source.width * channels_),
        bias_(channels_),
        scales_(channels_) {
    const ProductTypes types = ProductTypes::of(claim);
    std::memset(zeros_.data(), types.input.quantization.zero_point(), zeros_.size());

    Scratch scratch;
    const std::span<int64_t> filter =
        read_centered({&claim.input(1), const_cast<std::byte*>(claim.constant(1))}, scratch);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      int64_t bias = claim.constant(2) == nullptr ? 0 : claim.input(2).data<int32_t>()[channel];
      for (int64_t tap = 0; tap < filter_height * taps_; ++tap) bias -= zero_ * filter[tap * channels_ + channel];
      bias_[channel] = static_cast<int32_t>(bias);
      scales_[channel] = requantization_scale(types.input, types.weights, types.output, channel);
    }
    // Where the groups have a row to spare, the staged rows also serve the line below, with the weights moved down.
    lines_per_staging_ = slide.stride == 1 && groups_ * group_ > filter_height ? 2 : 1;
    dot_.depthwise_format.size == 1 ? pack<int8_t>(filter) : pack<int16_t>(filter);
    cycles = target.pixels() * vectors() * (groups_ * (parts_ * taps_ + 2 * across_.stride) + 4) + tail_.cycles();

    // A staged line is cut until it fits the level 1 cache: by channels while whole vectors of bytes are left, then
    // across.
    const int64_t room = level1_bytes * 2 / 3 / (word_ * groups_);
    const int64_t padded_width = (target.width - 1) * across_.stride + across_.span(taps_);
    block_channels_ =
        channels_ < 2 * vector_room ? channels_ : std::max(room / padded_width / vector_room, int64_t{1}) * vector_room;
    block_width_ =
        round_up(std::max(room / (std::min(block_channels_, channels_) * across_.stride), across_.span(taps_)), 8);
  }

  void compute(const Context& context, Rows input, Rows output, int64_t image, Range lines,
               Scratch& scratch) const override {
    for (int64_t first = 0; first < channels_;) {
      // A last block of less than a vector would have to step back past its start.
      const int64_t last = channels_ - first < block_channels_ + lanes_ ? channels_ : first + block_channels_;
      for_each_piece({0, target.width}, block_width_, 8, [&](Range pixels) {
        const Scratch::Frame frame(scratch);
        compute_block(from(input, source.pixel(image, 0), first), from(output, target.pixel(image, 0), first), lines,
                      {pixels, {first, last}}, scratch);
      });
      first = last;
    }
    tail_.apply(context, output, {{target.pixel(image, lines.begin), target.pixel(image, lines.end)}, {0, channels_}});
  }

 private:
  /// Weights less their zero point need nine bits. Where operands have eight, each is split into parts that add up to
  /// it.
  template <typename Operand>
  void pack(std::span<int64_t> filter) {
    constexpr int64_t low = std::numeric_limits<Operand>::min();
    constexpr int64_t high = std::numeric_limits<Operand>::max();
    const auto [least, most] = std::ranges::minmax(filter);
    parts_ = std::max({divide_up(-least, -low), divide_up(most, high), int64_t{1}});
    weights_ = Buffer<std::byte>(lines_per_staging_ * vectors() * vector_size());
    for (int64_t index = 0; index < lines_per_staging_ * vectors(); ++index) {
      const int64_t channel = first_channel(index % vectors());
      for (int64_t tap = 0; tap < filter_height * taps_; ++tap) {
        const int64_t row = tap / taps_ + index / vectors();
        auto* first = reinterpret_cast<Operand*>(weights_.data() + index * vector_size()) +
                      (row / group_ * parts_ * taps_ + tap % taps_) * lanes_ * group_ + row % group_;
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          int64_t rest = filter[tap * channels_ + channel + lane];
          for (int64_t part = 0; part < parts_; ++part) {
            rest -= first[(part * taps_ * lanes_ + lane) * group_] = static_cast<Operand>(std::clamp(rest, low, high));
          }
        }
      }
    }
  }

  int64_t vector_size() const { return groups_ * parts_ * taps_ * lanes_ * word_; }

  void fill_with_zeros(std::byte* words, int64_t count) const {
    if (count == 0) return;
    if (dot_.depthwise_format.size == 1) {
      std::memset(words, zero_, count * word_);
    } else {
      std::fill_n(reinterpret_cast<int16_t*>(words), count * group_, zero_);
    }
  }

  /// `block` holds output pixels and channels; `input` and `output` start at its first channel.
  void compute_block(Rows input, Rows output, Range lines, Block block, Scratch& scratch) const {
    const int64_t channels = block.columns.size();
    const int64_t first = across_.source(block.rows.begin);
    const int64_t width = (block.rows.size() - 1) * across_.stride + across_.span(taps_);
    const Range inside{std::clamp<int64_t>(-first, 0, width), std::clamp<int64_t>(source.width - first, 0, width)};
    const int64_t copied = std::max<int64_t>(inside.size(), 0);
    const ptrdiff_t pitch = channels * word_;
    const ptrdiff_t line_size = round_up(width * pitch + 4 * vector_room, vector_room);
    std::byte* const staged = scratch.take<std::byte>(groups_ * line_size).data();
    const std::span<const std::byte*> rows = scratch.take<const std::byte*>(groups_ * parts_);
    for (int64_t group = 0; group < groups_; ++group)
      fill_with_zeros(staged + group * line_size, inside.begin * channels);

    for (int64_t line = lines.begin; line < lines.end; ++line) {
      // The line that shares staged rows with this one lies a dilation below.
      if ((line - lines.begin) / slide.dilation % lines_per_staging_ != 0) continue;
      const int64_t served = line + slide.dilation < lines.end ? lines_per_staging_ : 1;
      for (int64_t group = 0; group < groups_; ++group) {
        std::array<Rows, 4> sources;
        for (int64_t member = 0; member < group_; ++member) {
          const int64_t row = group * group_ + member;
          const int64_t y = slide.source(line, row);
          // A row past the filter's last has weights of zero, so any will do, and the first is in the cache.
          sources[member] = row >= filter_height + served - 1 ? sources[0]
                            : y < 0 || y >= source.height     ? Rows{zeros_.data(), channels}
                                                              : from(input, y * source.width + first + inside.begin);
        }
        const Rows words{staged + group * line_size, pitch};
        const bool dense = input.pitch == channels;
        dot_.interleave(sources.data(), from(words, inside.begin),
                        dense ? Extent{1, copied * channels} : Extent{copied, channels}, flip_);
        fill_with_zeros(from(words, inside.begin + copied).data, (width - inside.begin - copied) * channels);
      }
      for (int64_t below = 0; below < served; ++below) {
        for (int64_t group = 0; group < groups_; ++group)
          std::fill_n(&rows[group * parts_], parts_, staged + group * line_size);
        run_row(dot_.depthwise,
                {.columns = width,
                 .pixel_step = pitch,
                 .weights = weights_.data() + (below * vectors() + block.columns.begin / lanes_) * vector_size(),
                 .extent = block.extent(),
                 .output = from(output, (line + below * slide.dilation) * target.width + block.rows.begin),
                 .bias = &bias_[block.columns.begin],
                 .scales = &scales_[block.columns.begin],
                 .code = tail_.byte_code()},
                rows);
      }
    }
  }

  const DotKernels& dot_;
  int64_t group_;
  ptrdiff_t word_;
  int64_t groups_;
  int64_t parts_ = 1;
  uint8_t flip_;
  int32_t zero_;  // The operand that stands for zero.
  int64_t lines_per_staging_ = 1;
  Buffer<std::byte> zeros_;  // A line of padding, as the input stores it.
  Buffer<std::byte> weights_;
  Buffer<int32_t> bias_;
  Buffer<float> scales_;
  int64_t block_channels_ = 0;
  int64_t block_width_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_depthwise(Claim& claim) {
  const auto* conv = claim.node().as<Conv>();
  if (conv == nullptr || !conv->depthwise || claim.constant(1) == nullptr || !claim.is_absent_or_constant(2))
    return nullptr;
  const Shape& filter = claim.input(1).shape;
  const int64_t channels = filter[3];
  const Isa* isa = &isa_for_columns(claim.isa(), channels);
  while (isa != nullptr && isa->vector->lanes > channels) isa = isa->narrower;
  const ProductTypes types = ProductTypes::of(claim);
  if (isa == nullptr || channels != claim.input(0).shape[3] || types.is_dynamic()) return nullptr;
  const Window window = conv->window_for(claim.input(0).shape, filter);
  if (types.input.is_float()) return std::make_unique<FloatDepthwiseStep>(claim, *isa, window);
  constexpr int64_t widest_staged_window = 1 << 16;
  if (window.x.span(filter[2]) + window.x.stride > widest_staged_window ||
      !types.suits_kernels(filter[1] * filter[2], claim.constant(2), channels)) {
    return nullptr;
  }
  return std::make_unique<ByteDepthwiseStep>(claim, *isa, window);
}

}  // namespace junco::cpu
