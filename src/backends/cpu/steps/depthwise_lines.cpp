// 3 x 3 depthwise convolutions of bytes, for instruction sets that have `ConvKernels::depthwise_lines`.

#include <cstring>
#include <numeric>

#include "backends/cpu/steps/depthwise.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {
namespace {

constexpr int64_t block_size = DepthwiseBlock::size;

/// How many blocks the flat kernel goes through before one starts at channel 0 again.
int64_t flat_period(int64_t channels) { return channels / std::gcd(channels, block_size); }

/// The flat kernel takes about a fifth longer for each vector, so it pays only where the other would leave more lanes
/// than that idle. Its blocks must stay in the L1 cache.
bool suits_flat_kernel(int64_t channels, const Window& window) {
  return window.x.stride == 1 && 6 * channels < 5 * round_up(channels, block_size) && flat_period(channels) <= 9;
}

class DepthwiseLinesStep final : public DepthwiseStep {
 public:
  DepthwiseLinesStep(Fusion& fusion, const Window& window, std::span<const int64_t> filter)
      : DepthwiseStep(fusion, fusion.isa(), window),
        flip_(flip_of(fusion.input(0).dtype())),
        is_flat_(suits_flat_kernel(channels_, window)),
        blocks_(is_flat_ ? flat_period(channels_) : divide_up(channels_, block_size)),
        padding_(block_size) {
    std::memset(padding_.data(), fusion.input(0).type.quantization.zero_point(), padding_.size());
    for (int64_t channel = 0; channel < channels_; ++channel) {
      std::array<int64_t, 9> weights{};
      for (int tap = 0; tap < 9; ++tap) weights[tap] = filter[tap * channels_ + channel];
      const auto [bias, scale] = requantization(fusion, filter, channel, quant_of(fusion.input(0).type).zero_point);
      for (int64_t byte = channel; byte < std::ssize(blocks_) * block_size; byte += channels_)
        pack(blocks_[byte / block_size], byte % block_size, weights, bias, scale);
    }
    if (has_unit_strides()) min_pixels = 2 * target.width;
    cycles = target.pixels() * vectors() * 6 + epilogue_.cycles();
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    const Interval lines = part.rows;
    const Scratch::Frame frame(scratch);
    const Interval read = block_read(part).rows;
    const Rows first_read = from(input, source.pixel(image, read.begin));
    const Rows first_written = from(output, target.pixel(image, lines.begin));
    const auto without_gaps = [&](Rows rows, int64_t pixels) {
      return is_flat_ && rows.pitch != channels_ ? Rows{scratch.take<std::byte>(pixels * channels_).data(), channels_}
                                                 : rows;
    };
    const auto copy = [&](Rows from, Rows to, int64_t pixels) {
      if (from.data != to.data) isa_.vector->copy(from, to, {pixels, channels_});
    };
    const Rows dense_input = without_gaps(first_read, read.size() * source.width);
    const Rows dense_output = without_gaps(first_written, lines.size() * target.width);
    copy(first_read, dense_input, read.size() * source.width);
    convolve(dense_input, read, dense_output, lines, scratch);
    copy(dense_output, first_written, lines.size() * target.width);
    epilogue_.apply(context, output, {pixels_of(image, part), {0, channels_}});
  }

 private:
  void pack(DepthwiseBlock& block, int64_t byte, const std::array<int64_t, 9>& weights, int32_t bias, float scale) {
    const int64_t place = (byte & 3) | (byte & 12) << 2 | byte >> 4 << 2;
    block.bias[place] = bias;
    block.scales[place] = scale;
    const auto set = [&](DepthwiseBlock::Weights& part, int tap, int64_t weight) {
      part.values[0][tap % 3][place][tap / 3] = part.values[1][tap % 3][place][tap / 3 + 1] =
          static_cast<int8_t>(weight);
    };
    for (int tap = 0; tap < 9; ++tap) {
      const int64_t narrow = std::clamp<int64_t>(weights[tap], INT8_MIN, INT8_MAX);
      set(block.weights, tap, narrow);
      if (narrow == weights[tap]) continue;
      block.excess_columns |= 1 << tap % 3;
      if (block.excess == nullptr)
        block.excess = excess_.emplace_back(std::make_unique<DepthwiseBlock::Weights>()).get();
      set(*block.excess, tap, weights[tap] - narrow);
    }
  }

  /// `input` starts at the first of the lines `read`, and `output` at the first of `lines`.
  void convolve(Rows input, Interval read, Rows output, Interval lines, Scratch& scratch) const {
    const bool is_padded = window_y.source(lines.begin) < 0 || window_y.source(lines.end - 1, 2) >= source.height;
    const std::span<std::byte> zeros = scratch.take<std::byte>(is_padded ? source.width * input.pitch : 0);
    std::ranges::fill(zeros, padding_[0]);
    std::array<const std::byte*, 4> rows{};
    DepthwiseArgs args{.rows = rows.data(),
                       .padding = padding_.data(),
                       .stride = window_x.stride,
                       .dilation = window_x.dilation,
                       .first_column = -window_x.before,
                       .columns = source.width,
                       .pixel_step = input.pitch,
                       .weights = reinterpret_cast<const std::byte*>(blocks_.data()),
                       .extent = {target.width, channels_},
                       .quant = epilogue_.output_quant(),
                       .input_flip = flip_,
                       .block_count = std::ssize(blocks_)};
    const ConvKernels& kernels = *isa_.dot->conv;
    for_each_line(lines, has_unit_strides(), [&](int64_t line, int64_t apart) {
      for (int64_t row = 0; row < 4; ++row) {
        const int64_t y = window_y.source(line, apart > 0 ? row : std::min<int64_t>(row, 2));
        rows[row] = y >= read.begin && y < read.end ? from(input, (y - read.begin) * source.width).data : zeros.data();
      }
      args.output = from(output, (line - lines.begin) * target.width);
      args.second_line = apart * target.width * output.pitch;
      (is_flat_ ? kernels.depthwise_flat_lines : kernels.depthwise_lines)(args);
    });
  }

  uint8_t flip_;
  bool is_flat_;
  std::vector<DepthwiseBlock> blocks_;
  std::vector<std::unique_ptr<DepthwiseBlock::Weights>> excess_;
  Buffer<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Step> make_depthwise_lines(Fusion& fusion, const Window& window) {
  const Shape& shape = fusion.input(1).shape;
  const bool slides = window.x.stride == 1 || (window.x.stride == 2 && window.x.dilation == 1);
  if (fusion.isa().dot->conv->depthwise_lines == nullptr || shape[1] != 3 || shape[2] != 3 || !slides ||
      (shape[3] < block_size / 2 && !suits_flat_kernel(shape[3], window))) {
    return nullptr;
  }
  Scratch scratch;
  const std::span<int64_t> filter = read_centered(constant_ref(fusion.input(1)), scratch);
  // A block holds each weight as the sum of two int8 numbers.
  if (std::ranges::max(filter) > 2 * INT8_MAX) return nullptr;
  return std::make_unique<DepthwiseLinesStep>(fusion, window, filter);
}

}  // namespace junco::cpu
