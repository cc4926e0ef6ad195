// Dense 3 x 3 convolutions by Winograd's method: 36 products for 16 outputs in place of 144, or 16 for 4.

#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/im2col.h"
#include "backends/cpu/steps/winograd_filter.h"
#include "ops/nn/conv.h"

namespace junco::cpu {
namespace {

GemmTypes transformed_types(const Fusion& fusion) {
  return fusion.input(1).type.is_float() ? GemmTypes{} : GemmTypes{{DType::int16}, {DType::int16}, {DType::int32}};
}

WinogradKernels kernels_for(const Isa& widest, const Gemm& gemm, int64_t tile) {
  if (gemm.types().weights.is_float())
    return tile == 2 ? widest.vector->conv->winograd2 : widest.vector->conv->winograd4;
  return tile == 2 ? gemm.isa().dot->conv->winograd2 : gemm.isa().dot->conv->winograd4;
}

/// This is not a `LineStep`, since its tiles would not line up with the strips of depth-first tiling.
class WinogradStep final : public Step {
 public:
  WinogradStep(Fusion& fusion, const Window& window, int64_t tile, int64_t estimate)
      : source_(ImageLayout::of(fusion.input(0))),
        target_(ImageLayout::of(fusion.output())),
        window_y_(window.y),
        tile_(tile),
        positions_((tile + 2) * (tile + 2)),
        tiles_x_(divide_up(target_.width, tile)),
        inputs_(fusion.input(0).shape[3]),
        outputs_(fusion.output().shape[3]),
        im2col_{inputs_, window.x.before, tiles_x_ * tile + 2},
        direct_(fusion.isa(), GemmTypes::of(fusion), outputs_, 3, 3 * inputs_),
        gemm_(fusion.isa(), transformed_types(fusion), outputs_, 1, inputs_),
        kernels_(kernels_for(fusion.isa(), gemm_, tile)),
        epilogue_(fusion, *this, true) {
    inputs.insert(inputs.begin(), fusion.node().inputs[0]);
    accepts_strided_rows = true;
    kernel = tile == 2 ? "winograd 2x2" : "winograd 4x4";
    if (direct_.types().is_dynamic()) {
      kernel += " (dynamic)";
      kernels_.output = kernels_.dequantized_output;
    }
    cycles = estimate + epilogue_.cycles();
    packed_ = fusion.cache_weights(transform_filter(fusion.input(1), fusion.constant(2), tile, direct_, gemm_));
  }

  void run(const StepContext& context) const override {
    const int64_t tiles_y = divide_up(target_.height, tile_);
    const int64_t tile_lines = target_.images * tiles_y;
    const Rows input = rows_of(context, inputs[0]);
    const Rows output = rows_of(context, outputs[0]);
    const Scratch::Frame frame(context.pool.scratch());
    const DynamicQuantParams* quants =
        direct_.types().is_dynamic()
            ? direct_.image_quants(context, input, source_.images, {source_.height * source_.width, inputs_})
            : nullptr;
    const auto quant_of = [&](int64_t image) { return quants != nullptr ? quants[image] : DynamicQuantParams{}; };
    // With few tiles, reading weights that do not fit the cache is the bottleneck, so each thread reads only some.
    if (positions_ * gemm_.packed_size() > 2 * cache_budget().l2 && tile_lines * tiles_x_ <= max_tiles &&
        target_.images == 1) {
      const TileBlock work = make_block(0, {0, tile_lines}, quant_of(0), context.pool.scratch());
      parallel_for(context, tile_lines, cycles / 8,
                   [&](Interval part, Scratch& scratch) { transform_input(work, input, part, scratch); });
      parallel_for(context, positions_, cycles,
                   [&](Interval part, Scratch& scratch) { multiply(work, part, scratch); });
      parallel_for(context, tile_lines, cycles / 8,
                   [&](Interval part, Scratch& /*scratch*/) { transform_output(context, work, output, part); });
      return;
    }
    const int64_t tasks = task_count(
        context, std::min(tile_lines, std::max<int64_t>(tile_lines * tiles_x_ / max_tiles, context.pool.threads())),
        cycles);
    context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
      for_each_group(split_range(tile_lines, tasks, task), tiles_y, [&](int64_t image, Interval part) {
        for_each_piece(part, divide_up(max_tiles, tiles_x_), 1, [&](Interval block) {
          const Scratch::Frame block_frame(scratch);
          const TileBlock work = make_block(image, block, quant_of(image), scratch);
          transform_input(work, input, block, scratch);
          multiply(work, {0, positions_}, scratch);
          transform_output(context, work, output, block);
        });
      });
    });
  }

 private:
  // Enough tiles to amortise each read of the weights, and few enough to stay in the L2 cache.
  static constexpr int64_t max_tiles = 32;

  /// [position][tile][channel]
  struct Transformed {
    std::byte* data;
    ptrdiff_t position_step;
    ptrdiff_t tile_step;

    Rows tiles(int64_t position, int64_t first = 0) const {
      return {data + position * position_step + first * tile_step, tile_step};
    }
  };

  struct TileBlock {
    int64_t image;
    Interval tile_lines;
    DynamicQuantParams quant;
    Transformed inputs;
    Transformed products;
  };

  TileBlock make_block(int64_t image, Interval tile_lines, const DynamicQuantParams& quant, Scratch& scratch) const {
    const auto take = [&](int64_t size) {
      const ptrdiff_t tile_step = round_up(size, max_simd_bytes);
      // An odd number of cache lines, since otherwise all positions of a tile would map to one cache set.
      const ptrdiff_t position_step = (tile_lines.size() * tiles_x_ * tile_step) | max_simd_bytes;
      return Transformed{scratch.take<std::byte>(positions_ * position_step).data(), position_step, tile_step};
    };
    return {image, tile_lines, quant, take(inputs_ * gemm_.operand_size()), take(outputs_ * 4)};
  }

  WinogradArgs args_for(const TileBlock& work, const Transformed& side, int64_t tile_line, int64_t channels) const {
    return {.transformed = side.tiles(0, (tile_line - work.tile_lines.begin) * tiles_x_).data,
            .position_step = side.position_step,
            .tile_step = side.tile_step,
            .tiles = tiles_x_,
            .channels = channels};
  }

  void transform_input(const TileBlock& work, Rows input, Interval tile_lines, Scratch& scratch) const {
    std::byte* staged = im2col_.stage(direct_, from(input, source_.pixel(work.image, 0)), source_,
                                      window_y_.source(tile_lines.begin * tile_), tile_lines.size() * tile_ + 2, 1,
                                      work.quant, scratch);
    for (int64_t line = tile_lines.begin; line < tile_lines.end; ++line) {
      WinogradArgs args = args_for(work, work.inputs, line, inputs_);
      args.row_step = im2col_.line_size(direct_);
      args.pixel_step = inputs_ * direct_.operand_size();
      args.image = staged + (line - tile_lines.begin) * tile_ * args.row_step;
      kernels_.input(args);
    }
  }

  void multiply(const TileBlock& work, Interval positions, Scratch& scratch) const {
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      gemm_.multiply(packed_.get() + direct_.arrays_size() + position * gemm_.packed_size(),
                     {.windows = {.first = work.inputs.tiles(position).data, .step = work.inputs.tile_step},
                      .extent = {work.tile_lines.size() * tiles_x_},
                      .output = work.products.tiles(position)},
                     {0, gemm_.panel_count()}, scratch);
    }
  }

  void transform_output(const StepContext& context, const TileBlock& work, Rows output, Interval tile_lines) const {
    for (int64_t line = tile_lines.begin; line < tile_lines.end; ++line) {
      const int64_t first = target_.pixel(work.image, line * tile_);
      WinogradArgs args = args_for(work, work.products, line, outputs_);
      args.image = from(output, first).data;
      args.pixel_step = output.pitch;
      args.pixels = {std::min(tile_, target_.height - line * tile_), target_.width};
      args.bias = packed_.get();
      args.scales = reinterpret_cast<const float*>(packed_.get() + direct_.array_size());
      args.column_sums = reinterpret_cast<const int32_t*>(packed_.get() + 2 * direct_.array_size());
      args.quant = epilogue_.output_quant();
      args.dynamic = work.quant;
      args.epilogue = epilogue_.float_params(context, first);
      kernels_.output(args);
      epilogue_.apply(context, output, {{first, first + args.pixels.rows * target_.width}, {0, outputs_}});
    }
  }

  ImageLayout source_;
  ImageLayout target_;
  WindowAxis window_y_;
  int64_t tile_;
  int64_t positions_;
  int64_t tiles_x_;
  int64_t inputs_;
  int64_t outputs_;
  ImplicitIm2col im2col_;
  Gemm direct_;  // Stages the input and lays out the per-column arrays, as for a direct convolution.
  Gemm gemm_;
  WinogradKernels kernels_;
  Epilogue epilogue_;
  PackedWeights packed_;
};

/// Estimates the cycles for output tiles of `tile`, at one vector MAC a cycle. A `tile` of 1 is the direct method.
int64_t estimate_cycles(int64_t tile, const Shape& output, int64_t inputs, const GemmMicrokernel& kernel) {
  const int64_t lanes = kernel.tiles[0].nr;
  const int64_t tiles = output[0] * divide_up(output[1], tile) * divide_up(output[2], tile);
  const int64_t positions = (tile + 2) * (tile + 2);
  const int64_t output_vectors = divide_up(output[3], lanes);
  const int64_t weight_vectors = divide_up(positions * inputs, kernel.kr) * output_vectors;
  const int64_t transforms =
      tile == 1 ? 0 : tiles * positions * 7 * (divide_up(inputs * kernel.operand.bits, lanes * 32) + output_vectors);
  // Weights come from beyond the level 2 cache at about 16 bytes a cycle.
  return weight_vectors * tiles + weight_vectors * lanes * kernel.weight.bits / 8 * kernel.kr / 16 + transforms;
}

}  // namespace

std::unique_ptr<Step> make_winograd(Fusion& fusion) {
  const auto* conv = fusion.node().as<Conv>();
  if (conv == nullptr || conv->depthwise || !fusion.has_constant_weights()) return nullptr;
  const Shape& filter = fusion.input(1).shape;
  const Shape& output = fusion.output().shape;
  const Window window = conv->window_for(fusion.input(0).shape, filter);
  const auto has_unit_steps = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (filter[1] != 3 || filter[2] != 3 || filter[3] != fusion.input(0).shape[3] || !has_unit_steps(window.y) ||
      !has_unit_steps(window.x)) {
    return nullptr;
  }
  const bool is_float = fusion.input(1).type.is_float();
  const GemmTypes types = GemmTypes::of(fusion);
  const GemmMicrokernel* transformed = choose_microkernel(fusion.isa(), transformed_types(fusion));
  if (transformed == nullptr || !(is_float || types.weights.is_byte()) ||
      !types.is_supported(9 * filter[3], fusion.constant(2), output[3])) {
    return nullptr;
  }
  const auto cycles = [&](int64_t tile) {
    return estimate_cycles(tile, output, filter[3],
                           tile == 1 ? *choose_microkernel(fusion.isa(), types) : *transformed);
  };
  // Larger tiles cost memory and loading time, so each must win clearly.
  int64_t best = 1;
  for (const int64_t tile : {2, 4}) {
    if (cycles(tile) * 6 < cycles(best) * 5 && (is_float || winograd_is_exact(fusion.input(1), tile))) best = tile;
  }
  return best == 1 ? nullptr : std::make_unique<WinogradStep>(fusion, window, best, cycles(best));
}

}  // namespace junco::cpu
