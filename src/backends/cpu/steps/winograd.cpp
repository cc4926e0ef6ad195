// Dense 3 x 3 convolutions by Winograd's method: 36 products for 16 outputs in place of 144, or 16 for 4.

#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/im2col.h"
#include "backends/cpu/steps/layer_weights.h"
#include "backends/cpu/steps/winograd_filter.h"
#include "ops/nn/conv.h"

namespace junco::cpu {
namespace {

// The filter is read, and perhaps transformed, again for each block of tiles, so a block should have at least this
// many.
constexpr int64_t min_block_tiles = 32;

WinogradKernels winograd_kernels(const Gemm& direct, int64_t tile) {
  const ConvKernels& floats = *direct.isa().vector->conv;
  const int size = tile == 2 ? 0 : 1;
  if (direct.types().has_float_weights()) {
    WinogradKernels kernels{floats.float_transforms[size], floats.winograd};
    if (host_cpu().splits_vector_loads && kernels.multiply_in_order != nullptr)
      kernels.multiply = kernels.multiply_in_order;
    return kernels;
  }
  return {floats.integer_transforms[size], direct.isa().dot->conv->winograd};
}

/// This is not a `LineStep`, since its tiles would not line up with the strips of depth-first tiling.
class WinogradStep final : public Step {
 public:
  WinogradStep(Fusion& fusion, const Value& filter, const Window& window, const Gemm& direct, int64_t tile,
               int64_t estimate)
      : source_(ImageLayout::of(fusion.input(0))),
        target_(ImageLayout::of(fusion.output())),
        window_y_(window.y),
        tile_(tile),
        positions_((tile + 2) * (tile + 2)),
        tiles_x_(divide_up(target_.width, tile)),
        tiles_y_(divide_up(target_.height, tile)),
        im2col_{fusion.input(0).shape[3], window.x.source(0), tiles_x_ * tile + 2},
        direct_(direct),
        kernels_(winograd_kernels(direct, tile)),
        filter_(fusion, filter, direct, winograd_kernels(direct, tile), tile, target_.images * tiles_y_ * tiles_x_),
        output_size_(element_size(fusion.output())),
        epilogue_(fusion, *this, true) {
    inputs.insert(inputs.begin(), fusion.node().inputs[0]);
    accepts_strided_rows = true;
    kernel = tile == 2 ? "winograd 2x2" : "winograd 4x4";
    if (direct.operand_size() == 1) kernels_.input = kernels_.byte_input;
    if (direct.types().is_dynamic()) {
      kernel += " (dynamic)";
      kernels_.output = kernels_.dequantized_output;
    }
    cycles = estimate + epilogue_.cycles();
    const int64_t tile_bytes =
        positions_ * (im2col_.channels * filter_.operand_size() + filter_.widest_panel() * sum_size());
    block_lines_ = divide_up(std::max(cache_budget().l2 / tile_bytes, min_block_tiles), tiles_x_);
  }

  void run(const StepContext& context) const override {
    const int64_t lines = target_.images * tiles_y_;
    const int64_t threads = context.pool.threads();
    const int64_t least_tasks = context.pool.least_tasks();
    const Scratch::Frame frame(context.pool.scratch());
    const DynamicQuantParams* quants = direct_.types().is_dynamic()
                                           ? direct_.image_quants(context, rows_of(context, inputs[0]), source_.images,
                                                                  {source_.height * source_.width, im2col_.channels})
                                           : nullptr;
    const auto compute_block = [&](Interval block_lines, Interval panels, Scratch& scratch) {
      const Scratch::Frame block_frame(scratch);
      const ptrdiff_t tile_step = filter_.slice_size() * filter_.operand_size();
      const TileBlock block{context, quants, block_lines,
                            take_tiles(block_lines, filter_.slices(), tile_step, scratch)};
      transform_input(block, scratch);
      compute_panels(block, panels, scratch);
    };
    // With few tiles and a large filter, threads split the filter. Each then transforms all of the input, which is
    // quicker than fetching it from another core's cache.
    constexpr int64_t columns_per_tile = 24;  // Where the two ways of splitting took equally long.
    if (lines * tiles_x_ * columns_per_tile < threads * filter_.outputs() && lines <= block_lines_ &&
        !epilogue_.needs_whole_rows()) {
      const int64_t tasks = context.pool.task_count(std::min(filter_.panels(), least_tasks), cycles);
      context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
        // Rounding up gives more panels to the first task, whose panels are the narrower ones.
        const auto cut = [&](int64_t index) { return divide_up(index * filter_.panels(), tasks); };
        compute_block({0, lines}, {cut(task), cut(task + 1)}, scratch);
      });
      return;
    }
    const int64_t blocks_for_each = divide_up(lines, block_lines_ * threads);
    const int64_t tasks =
        context.pool.task_count(std::min(lines, std::max(blocks_for_each * threads, least_tasks)), cycles);
    context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
      for_each_piece(split_range(lines, tasks, task), block_lines_, 1, [&](Interval part) {
        compute_block(part, {0, filter_.panels()}, scratch);
      });
    });
  }

 private:
  /// [position][tile][channel]
  struct Transformed {
    std::byte* data;
    ptrdiff_t position_step;
    ptrdiff_t tile_step;
  };

  /// Lines of tiles, which are counted through all images.
  struct TileBlock {
    const StepContext& context;
    const DynamicQuantParams* quants;
    Interval lines;
    Transformed inputs;  // Of the first slice of channels; the others follow.

    DynamicQuantParams quant(int64_t image) const { return quants != nullptr ? quants[image] : DynamicQuantParams{}; }
  };

  ptrdiff_t sum_size() const { return direct_.types().sum_size(); }

  Transformed take_tiles(Interval lines, int64_t slices, ptrdiff_t tile_step, Scratch& scratch) const {
    const ptrdiff_t position_step = odd_lines((lines.size() * tiles_x_ + winograd_spare_tiles) * tile_step);
    return {scratch.take<std::byte>(slices * positions_ * position_step).data(), position_step, tile_step};
  }

  Transformed input_slice(const TileBlock& block, int64_t slice) const {
    Transformed inputs = block.inputs;
    inputs.data += slice * positions_ * inputs.position_step;
    return inputs;
  }

  WinogradArgs args_for(const TileBlock& block, const Transformed& side, int64_t line, int64_t channels) const {
    return {.transformed = side.data + (line - block.lines.begin) * tiles_x_ * side.tile_step,
            .position_step = side.position_step,
            .tile_step = side.tile_step,
            .tiles = tiles_x_,
            .channels = channels};
  }

  void transform_input(const TileBlock& block, Scratch& scratch) const {
    for_each_group(block.lines, tiles_y_, [&](int64_t image, Interval part) {
      const Scratch::Frame frame(scratch);
      const Rows input = from(rows_of(block.context, inputs[0]), source_.pixel(image, 0));
      const Rows staged{im2col_.stage(direct_, input, source_, window_y_.source(part.begin * tile_),
                                      part.size() * tile_ + 2, 1, block.quant(image), scratch),
                        im2col_.line_size(direct_)};
      for (int64_t line = part.begin; line < part.end; ++line) {
        for (int64_t slice = 0; slice < filter_.slices(); ++slice) {
          const Interval channels = filter_.channels(slice);
          WinogradArgs args = args_for(block, input_slice(block, slice), image * tiles_y_ + line, channels.size());
          args.image = from(staged, (line - part.begin) * tile_, channels.begin * direct_.operand_size()).data;
          args.row_step = staged.pitch;
          args.pixel_step = im2col_.channels * direct_.operand_size();
          kernels_.input(args);
        }
      }
    });
  }

  /// Each panel goes all the way to the output before the next starts, so that its products stay in the cache.
  void compute_panels(const TileBlock& block, Interval panels, Scratch& scratch) const {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Scratch::Frame frame(scratch);
      const int64_t width = filter_.vectors(panel) * direct_.isa().vector->lanes;
      const Transformed products = take_tiles(block.lines, 1, width * sum_size(), scratch);
      for (int64_t slice = 0; slice < filter_.slices(); ++slice) {
        const Transformed tiles = input_slice(block, slice);
        filter_.multiply(panel, slice,
                         {.tiles = block.lines.size() * tiles_x_,
                          .inputs = {tiles.data, tiles.position_step},
                          .products = {products.data, products.position_step},
                          .tile_step = tiles.tile_step},
                         scratch);
      }
      transform_output(block, products, filter_.columns(panel));
    }
    epilogue_.apply(block.context, rows_of(block.context, outputs[0]),
                    {{first_pixel(block.lines.begin), first_pixel(block.lines.end)},
                     {filter_.columns(panels.begin).begin, filter_.columns(panels.end - 1).end}});
  }

  int64_t first_pixel(int64_t line) const { return target_.pixel(line / tiles_y_, line % tiles_y_ * tile_); }

  void transform_output(const TileBlock& block, const Transformed& products, Interval columns) const {
    const Rows output = rows_of(block.context, outputs[0]);
    const std::byte* arrays = filter_.arrays() + columns.begin * sum_size();
    for (int64_t line = block.lines.begin; line < block.lines.end; ++line) {
      const int64_t first = first_pixel(line);
      WinogradArgs args = args_for(block, products, line, columns.size());
      args.image = from(output, first, columns.begin * output_size_).data;
      args.pixel_step = output.pitch;
      args.pixels = {std::min(tile_, target_.height - line % tiles_y_ * tile_), target_.width};
      args.bias = arrays;
      args.scales = reinterpret_cast<const float*>(arrays + direct_.array_size());
      args.column_sums = reinterpret_cast<const int32_t*>(arrays + 2 * direct_.array_size());
      args.quant = epilogue_.output_quant();
      args.dynamic = block.quant(line / tiles_y_);
      args.epilogue = epilogue_.float_params(block.context, first, columns.begin);
      kernels_.output(args);
    }
  }

  ImageLayout source_;
  ImageLayout target_;
  WindowAxis window_y_;
  int64_t tile_;
  int64_t positions_;
  int64_t tiles_x_;
  int64_t tiles_y_;
  ImplicitIm2col im2col_;
  Gemm direct_;  // Stages the input and lays out the per-column arrays, as for a direct convolution.
  WinogradKernels kernels_;
  WinogradFilter filter_;
  ptrdiff_t output_size_;
  Epilogue epilogue_;
  int64_t block_lines_ = 0;
};

// The estimates below count float or 16-bit vector MACs.

double direct_cycles(const Fusion& layer, const Isa& isa, const LayerWeights& weights) {
  const GemmShape shape{row_count(layer.output()), layer.output().shape[3], 3, 3 * layer.input(1).shape[3]};
  // On x86, the weights would only choose among kernels whose speed depends on the data.
  const Gemm gemm = plan_gemm(isa, weights.types, shape, isa.narrower == nullptr ? &weights.matrix : nullptr);
  const int64_t steps = gemm.segments() * gemm.depth() * divide_up(shape.columns, gemm.kernel().tiles[0].nr);
  return static_cast<double>(shape.rows) * static_cast<double>(steps) * gemm.kernel().cost;
}

double winograd_cycles(int64_t tile, const Fusion& layer, const Gemm& direct) {
  const Shape& output = layer.output().shape;
  const int64_t inputs = layer.input(1).shape[3];
  const auto tiles = static_cast<double>(output[0] * divide_up(output[1], tile) * divide_up(output[2], tile));
  const int64_t lanes = direct.isa().vector->lanes;
  const int64_t output_vectors = divide_up(output[3], lanes);
  const int64_t input_vectors = divide_up(inputs, direct.types().has_float_weights() ? lanes : 2 * lanes);
  const auto steps = static_cast<double>(divide_up(inputs, winograd_kernels(direct, tile).kr) * output_vectors);
  // For each block, fetching the filter takes as long as multiplying one tile by it, and transforming it three tiles.
  const double overhead = WinogradFilter::is_transformed_in_advance(layer, static_cast<int64_t>(tiles)) ? 1 : 3;
  const double products =
      steps * (std::max<double>(tiles, winograd_spare_tiles + 1) + overhead * std::max(tiles / min_block_tiles, 1.0));
  const double transforms = tiles * static_cast<double>(7 * (input_vectors + output_vectors));
  return static_cast<double>((tile + 2) * (tile + 2)) * (products + transforms);
}

}  // namespace

std::unique_ptr<Step> make_winograd(Fusion& fusion) {
  const auto* conv = fusion.node().as<Conv>();
  if (conv == nullptr || conv->depthwise) return nullptr;
  const Shape& filter = fusion.input(1).shape;
  const Shape& output = fusion.output().shape;
  const Window window = conv->window_for(fusion.input(0).shape, filter);
  const auto has_unit_steps = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (filter[1] != 3 || filter[2] != 3 || filter[3] != fusion.input(0).shape[3] || !has_unit_steps(window.y) ||
      !has_unit_steps(window.x)) {
    return nullptr;
  }
  const std::optional<LayerWeights> weights = find_layer_weights(fusion);
  const GemmTypes types = GemmTypes::of(fusion);
  if (!weights || !(types.has_float_weights() || types.weights.is_byte()) ||
      !types.is_supported(9 * filter[3], fusion.constant(2), output[3])) {
    return nullptr;
  }
  const Isa& isa = fusion.isa().for_type(types.output.dtype);
  const Gemm direct(isa, types, output[3], 3, 3 * filter[3]);
  if (winograd_kernels(direct, 4).multiply == nullptr || direct.flip() != 0) return nullptr;

  // The estimates are rough, and only the direct method can be tiled, so Winograd's must win clearly.
  const double limit = direct_cycles(fusion, isa, *weights) / 1.15;
  const auto cycles = [&](int64_t tile) { return winograd_cycles(tile, fusion, direct); };
  int64_t tile = cycles(2) < cycles(4) || winograd_kernels(direct, 4).input == nullptr ? 2 : 4;
  if (cycles(tile) > limit) return nullptr;
  const Value unpacked = unpacked_filter(fusion);
  if (types.weights.is_byte()) tile = std::min(tile, largest_exact_tile(unpacked));
  if (tile == 1 || cycles(tile) > limit) return nullptr;
  return std::make_unique<WinogradStep>(fusion, unpacked, window, direct, tile, static_cast<int64_t>(cycles(tile)));
}

}  // namespace junco::cpu
