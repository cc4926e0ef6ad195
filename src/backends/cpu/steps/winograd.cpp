// Dense 3 x 3 float convolutions by Winograd's method: 36 products for 16 outputs in place of 144, or 16 for 4.

#include "backends/cpu/steps/makers.h"
#include "backends/cpu/steps/padded_lines.h"
#include "ops/conv.h"

namespace junco::cpu {
namespace {

using FilterRow = std::array<float, 3>;

// The filter's transforms, for the points in kernels/winograd.h.
constexpr std::array<FilterRow, 4> small_transform{{{1, 0, 0}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}}};
constexpr std::array<FilterRow, 6> large_transform{{{1.0f / 4, 0, 0},
                                                    {-1.0f / 6, -1.0f / 6, -1.0f / 6},
                                                    {-1.0f / 6, 1.0f / 6, -1.0f / 6},
                                                    {1.0f / 24, 1.0f / 12, 1.0f / 6},
                                                    {1.0f / 24, -1.0f / 12, 1.0f / 6},
                                                    {0, 0, 1}}};

/// The weighted sum of three arrays that lie `step` apart.
void mix(const FilterRow& weights, const float* __restrict values, int64_t step, float* __restrict sums,
         int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] = weights[0] * values[i] + weights[1] * values[step + i] + weights[2] * values[2 * step + i];
  }
}

class WinogradStep final : public LineStep {
 public:
  WinogradStep(Claim& claim, const Window& window, int64_t tile, int64_t estimate)
      : LineStep(claim, tile == 2 ? "winograd 2x2" : "winograd 4x4"),
        kernels_(tile == 2 ? claim.isa().vector->winograd2 : claim.isa().vector->winograd4),
        tile_(tile),
        positions_((tile + 2) * (tile + 2)),
        tiles_across_(divide_up(target.width, tile)),
        inputs_(claim.input(0).shape[3]),
        outputs_(claim.output().shape[3]),
        lines_{inputs_, window.x.before, tiles_across_ * tile + 2},
        gemm_(claim.isa(), {}, outputs_, 1, inputs_),
        bias_(outputs_ + vector_room),
        tail_(claim, *this, true) {
    slide = window.y;
    filter_height = 3;
    // Tiles would not line up with the bands, and results would depend on where those are cut.
    joins_bands = false;
    cycles = estimate + tail_.cycles();
    if (claim.constant(2) != nullptr) std::copy_n(claim.input(2).data<float>(), outputs_, bias_.data());
    packed_ = claim.share(transform_filter(claim.input(1).data<float>()));
  }

  void run(const Context& context) const override {
    const int64_t tiles_down = divide_up(target.height, tile_);
    const int64_t tile_lines = target.images * tiles_down;
    const Rows input = rows_of(context, inputs[0]);
    const Rows output = rows_of(context, outputs[0]);
    // Weights that outgrow the cache set the pace when tiles are few; then each thread should read only some of them.
    if (positions_ * gemm_.packed_size() > 2 * level2_bytes && tile_lines * tiles_across_ <= most_tiles &&
        target.images == 1) {
      const Scratch::Frame frame(context.pool.scratch());
      const Work work = make_work(0, {0, tile_lines}, context.pool.scratch());
      in_parallel(context, tile_lines, cycles / 8,
                  [&](Range part, Scratch& scratch) { spread(work, input, part, scratch); });
      in_parallel(context, positions_, cycles, [&](Range part, Scratch& scratch) { multiply(work, part, scratch); });
      in_parallel(context, tile_lines, cycles / 8,
                  [&](Range part, Scratch& /*scratch*/) { gather(context, work, output, part); });
      return;
    }
    const int64_t tasks = task_count(
        context,
        std::min(tile_lines, std::max<int64_t>(tile_lines * tiles_across_ / most_tiles, context.pool.threads())),
        cycles);
    context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
      for_each_group(piece_of(tile_lines, tasks, task), tiles_down, [&](int64_t image, Range part) {
        compute(context, input, output, image, {part.begin * tile_, part.end * tile_}, scratch);
      });
    });
  }

  /// `lines` must start at a tile.
  void compute(const Context& context, Rows input, Rows output, int64_t image, Range lines,
               Scratch& scratch) const override {
    for_each_piece({lines.begin / tile_, divide_up(lines.end, tile_)}, divide_up(most_tiles, tiles_across_), 1,
                   [&](Range block) {
                     const Scratch::Frame frame(scratch);
                     const Work work = make_work(image, block, scratch);
                     spread(work, input, block, scratch);
                     multiply(work, {0, positions_}, scratch);
                     gather(context, work, output, block);
                   });
  }

 private:
  // Enough for each fetch of the weights to be well used, few enough for the tiles to stay in the level 2 cache.
  static constexpr int64_t most_tiles = 32;

  /// [position][tile][channel]
  struct Transformed {
    std::byte* data;
    ptrdiff_t position_step;
    ptrdiff_t tile_step;

    Rows tiles(int64_t position, int64_t first = 0) const {
      return {data + position * position_step + first * tile_step, tile_step};
    }
  };

  struct Work {
    int64_t image;
    Range tile_lines;
    Transformed inputs;
    Transformed products;
  };

  Buffer<std::byte> transform_filter(const float* filter) const {
    const std::span<const FilterRow> rows = tile_ == 2 ? std::span<const FilterRow>(small_transform) : large_transform;
    Buffer<std::byte> packed(positions_ * gemm_.packed_size());
    std::vector<float> down(outputs_ * 3 * inputs_);
    std::vector<float> across(outputs_ * inputs_);
    Scratch scratch;
    std::byte* next = packed.data();
    for (const FilterRow& row : rows) {
      for (int64_t o = 0; o < outputs_; ++o)
        mix(row, filter + o * 9 * inputs_, 3 * inputs_, &down[o * 3 * inputs_], 3 * inputs_);
      for (const FilterRow& column : rows) {
        for (int64_t o = 0; o < outputs_; ++o)
          mix(column, &down[o * 3 * inputs_], inputs_, &across[o * inputs_], inputs_);
        gemm_.pack({reinterpret_cast<const std::byte*>(across.data()), inputs_ * 4}, next, scratch);
        next += gemm_.packed_size();
      }
    }
    return packed;
  }

  Work make_work(int64_t image, Range tile_lines, Scratch& scratch) const {
    const auto take = [&](int64_t channels) {
      const ptrdiff_t tile_step = round_up(channels * 4, vector_room);
      // An odd number of cache lines, or all positions of a tile would fall in one set of the cache.
      const ptrdiff_t position_step = (tile_lines.size() * tiles_across_ * tile_step) | vector_room;
      return Transformed{scratch.take<std::byte>(positions_ * position_step).data(), position_step, tile_step};
    };
    return {image, tile_lines, take(inputs_), take(outputs_)};
  }

  WinogradArgs args_for(const Work& work, const Transformed& side, int64_t tile_line, int64_t channels) const {
    return {.transformed =
                reinterpret_cast<float*>(side.tiles(0, (tile_line - work.tile_lines.begin) * tiles_across_).data),
            .position_step = side.position_step,
            .tile_step = side.tile_step,
            .tiles = tiles_across_,
            .channels = channels};
  }

  void spread(const Work& work, Rows input, Range tile_lines, Scratch& scratch) const {
    std::byte* staged =
        lines_.stage(gemm_, from(input, source.pixel(work.image, 0)), source, slide.source(tile_lines.begin * tile_),
                     tile_lines.size() * tile_ + 2, 1, {}, scratch);
    for (int64_t line = tile_lines.begin; line < tile_lines.end; ++line) {
      WinogradArgs args = args_for(work, work.inputs, line, inputs_);
      args.row_step = lines_.line_size(gemm_);
      args.pixel_step = inputs_ * 4;
      args.image = staged + (line - tile_lines.begin) * tile_ * args.row_step;
      kernels_.input(args);
    }
  }

  void multiply(const Work& work, Range positions, Scratch& scratch) const {
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      gemm_.multiply(packed_.get() + position * gemm_.packed_size(),
                     {.windows = {.first = work.inputs.tiles(position).data, .step = work.inputs.tile_step},
                      .extent = {work.tile_lines.size() * tiles_across_},
                      .output = work.products.tiles(position)},
                     {0, gemm_.panel_count()}, scratch);
    }
  }

  void gather(const Context& context, const Work& work, Rows output, Range tile_lines) const {
    for (int64_t line = tile_lines.begin; line < tile_lines.end; ++line) {
      const int64_t first = target.pixel(work.image, line * tile_);
      WinogradArgs args = args_for(work, work.products, line, outputs_);
      args.image = from(output, first).data;
      args.pixel_step = output.pitch;
      args.pixels = {std::min(tile_, target.height - line * tile_), target.width};
      args.bias = bias_.data();
      args.finish = tail_.float_finish(context, first);
      kernels_.output(args);
      tail_.apply(context, output, {{first, first + args.pixels.rows * target.width}, {0, outputs_}});
    }
  }

  WinogradKernels kernels_;
  int64_t tile_;
  int64_t positions_;
  int64_t tiles_across_;
  int64_t inputs_;
  int64_t outputs_;
  PaddedLines lines_;
  Gemm gemm_;
  Buffer<float> bias_;
  Tail tail_;
  PackedWeights packed_;
};

/// Roughly the cycles for tiles of `tile`, where 1 stands for the direct method, at one vector product in each.
int64_t estimate_cycles(int64_t tile, const Shape& output, int64_t inputs, int64_t lanes) {
  const int64_t tiles = output[0] * divide_up(output[1], tile) * divide_up(output[2], tile);
  const int64_t positions = (tile + 2) * (tile + 2);
  const int64_t weight_vectors = positions * inputs * divide_up(output[3], lanes);
  const int64_t transforms =
      tile == 1 ? 0 : tiles * positions * 7 * (divide_up(inputs, lanes) + divide_up(output[3], lanes));
  // Weights come from beyond the level 2 cache at about 16 bytes a cycle.
  return weight_vectors * tiles + weight_vectors * lanes / 4 + transforms;
}

}  // namespace

std::unique_ptr<Step> make_winograd(Claim& claim) {
  const auto* conv = claim.node().as<Conv>();
  if (conv == nullptr || conv->depthwise || !claim.input(1).type.is_float() || claim.constant(1) == nullptr ||
      !claim.is_absent_or_constant(2)) {
    return nullptr;
  }
  const Shape& filter = claim.input(1).shape;
  const Shape& output = claim.output().shape;
  const Window window = conv->window_for(claim.input(0).shape, filter);
  const auto is_plain = [](const Slide& slide) { return slide.stride == 1 && slide.dilation == 1; };
  if (filter[1] != 3 || filter[2] != 3 || filter[3] != claim.input(0).shape[3] || !is_plain(window.y) ||
      !is_plain(window.x)) {
    return nullptr;
  }
  const auto cycles = [&](int64_t tile) { return estimate_cycles(tile, output, filter[3], claim.isa().vector->lanes); };
  // Larger tiles cost memory and loading time, so each must win clearly.
  int64_t best = 1;
  for (const int64_t tile : {2, 4}) {
    if (cycles(tile) * 6 < cycles(best) * 5) best = tile;
  }
  return best == 1 ? nullptr : std::make_unique<WinogradStep>(claim, window, best, cycles(best));
}

}  // namespace junco::cpu
