#include "backends/cpu/steps/depthwise.h"

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/steps/factories.h"
#include "ops/nn/conv.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {

DepthwiseStep::Requantization DepthwiseStep::requantization(const Fusion& layer, std::span<const int64_t> filter,
                                                            int64_t channel, int64_t zero_point) const {
  int64_t bias = layer.constant(2) == nullptr ? 0 : layer.input(2).data<int32_t>()[channel];
  for (int64_t tap = 0; tap < filter_height * filter_width; ++tap)
    bias -= zero_point * filter[tap * channels_ + channel];
  return {static_cast<int32_t>(bias),
          requantization_scale(layer.input(0).type, layer.input(1).type, layer.output().type, channel)};
}

void DepthwiseStep::run_row(Kernel kernel, DepthwiseArgs args, std::span<const std::byte*> rows) const {
  args.rows = rows.data();
  args.row_count = std::ssize(rows);
  args.taps = filter_width;
  args.stride = window_x.stride;
  const int64_t phases = phases_for(args.extent.rows);
  args.dilation = window_x.dilation / phases;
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
    part.epilogue = offset_by(args.epilogue, phase, 0);
    part.epilogue.residual.pitch *= phases;
    kernel(part);
  }
}

void DepthwiseStep::run_in_place(Kernel kernel, Kernel pair_kernel, DepthwiseArgs args, const StepContext& context,
                                 Rows input, Rows output, int64_t image, Block part, Scratch& scratch) const {
  const std::span<const std::byte*> room = scratch.take<const std::byte*>(filter_height + 1);
  const Interval read = block_read(part).columns;
  const int64_t width = part.columns.size();
  args.first_column = window_x.source(part.columns.begin) - read.begin;
  args.columns = read.size();
  args.pixel_step = input.pitch;
  args.extent = {width, channels_};
  for_each_line(part.rows, pair_kernel != nullptr, [&](int64_t line, int64_t apart) {
    const std::span<const std::byte*> rows = room.first(filter_height + (apart > 0 ? 1 : 0));
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      const int64_t y = window_y.source(line, row);
      rows[row] = y < 0 || y >= source.height ? nullptr : from(input, source.pixel(image, y) + read.begin).data;
    }
    const int64_t first = target.pixel(image, line) + part.columns.begin;
    const int64_t second = first + apart * target.width;
    args.output = from(output, first);
    args.second_line = (second - first) * output.pitch;
    args.epilogue = epilogue_.float_params(context, first);
    run_row(apart > 0 ? pair_kernel : kernel, args, rows);
    epilogue_.apply(context, output, {{first, first + width}, {0, channels_}});
    if (apart > 0) epilogue_.apply(context, output, {{second, second + width}, {0, channels_}});
  });
}

namespace {

class FloatDepthwiseStep final : public DepthwiseStep {
 public:
  FloatDepthwiseStep(Fusion& fusion, const Isa& isa, const Window& window)
      : DepthwiseStep(fusion, isa, window),
        weights_(vectors() * filter_height * filter_width * lanes_ * element_size(fusion.output())),
        bias_(target.pixel_size) {
    const ptrdiff_t size = element_size(fusion.output());
    std::byte* next = weights_.data();
    for (int64_t vector = 0; vector < vectors(); ++vector) {
      for (int64_t tap = 0; tap < filter_height * filter_width; ++tap)
        next = std::copy_n(fusion.constant(1) + (tap * channels_ + first_channel(vector)) * size, lanes_ * size, next);
    }
    if (fusion.constant(2) != nullptr) std::copy_n(fusion.constant(2), bias_.size(), bias_.data());
    if (has_unit_strides() && filter_height > 1 && (filter_width == 3 || filter_width == 5 || filter_width == 7) &&
        phases_for(target.width) == window_x.dilation && epilogue_.only_clamps_in_registers()) {
      pair_kernel_ = isa.vector->conv->depthwise_pair;
    }
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    run_in_place(isa_.vector->conv->depthwise, pair_kernel_, {.weights = weights_.data(), .bias = bias_.data()},
                 context, input, output, image, part, scratch);
  }

 private:
  Buffer<std::byte> weights_;
  Buffer<std::byte> bias_;
  Kernel pair_kernel_ = nullptr;
};

}  // namespace

std::unique_ptr<Step> make_depthwise(Fusion& fusion) {
  const auto* conv = fusion.node().as<Conv>();
  if (conv == nullptr || !conv->depthwise || !fusion.has_constant_weights()) return nullptr;
  const Shape& filter = fusion.input(1).shape;
  const int64_t channels = filter[3];
  const Isa* isa = &isa_for_columns(fusion.isa().for_type(fusion.output().dtype()), channels);
  while (isa != nullptr && isa->vector->lanes > channels) isa = isa->narrower;
  const GemmTypes types = GemmTypes::of(fusion);
  if (isa == nullptr || channels != fusion.input(0).shape[3] || types.is_dynamic()) return nullptr;
  const Window window = conv->window_for(fusion.input(0).shape, filter);
  if (is_floating(types.input.dtype)) return std::make_unique<FloatDepthwiseStep>(fusion, *isa, window);
  return make_byte_depthwise(fusion, *isa, window);
}

}  // namespace junco::cpu
