// Dense 1-D float convolutions by Winograd's method: 6, 7 or 8 products for four outputs of 3, 4 or 5 taps.
//
// A longer filter is cut into groups of four taps. The next group then reads the next tile, so one matrix product over
// adjacent tiles adds the groups up. With a dilation of d, each d-th sample makes a sequence of its own, a phase.

#include <cmath>

#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/winograd_filter.h"
#include "base/fail.h"
#include "ops/nn/conv.h"

namespace junco::cpu {
namespace {

// The filter is read again for each block of tiles, so a block should have at least this many.
constexpr int64_t min_tiles_in_block = 24;

struct SequenceLayer {
  int64_t points() const { return sequence_tile + last_taps - 1; }
  int64_t tiles() const { return divide_up(divide_up(output_length, axis.dilation), sequence_tile); }  ///< Of a phase.

  WindowAxis axis;
  int64_t sequences;
  int64_t input_length;
  int64_t output_length;
  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t groups = std::max<int64_t>(divide_up(taps - 1, sequence_tile), 1);
  int64_t last_taps = groups == 1 ? taps : std::max<int64_t>(taps - (groups - 1) * sequence_tile, sequence_tile);
};

/// What each tap adds to the transformed weight of its group at `point`.
std::vector<float> tap_factors(const SequenceLayer& layer, int64_t point) {
  const int64_t finite = layer.points() - 1;
  double divisor = 1;
  for (int64_t other = 0; other < finite && point < finite; ++other) {
    if (other != point) divisor *= sequence_points[point] - sequence_points[other];
  }
  std::vector<float> factors(layer.taps);
  for (int64_t tap = 0; tap < layer.taps; ++tap) {
    const int64_t power = tap - std::min(tap / sequence_tile, layer.groups - 1) * sequence_tile;
    const double value = point < finite                 ? std::pow(sequence_points[point], power)
                         : power + 1 == layer.last_taps ? 1
                                                        : 0;
    factors[tap] = static_cast<float>(value / divisor);
  }
  return factors;
}

/// A last panel of one vector would be slow.
int64_t panel_vectors(int64_t vectors, int64_t most) { return most > 2 && vectors % most == 1 ? most - 1 : most; }

class SequenceWinogradStep final : public Step {
 public:
  SequenceWinogradStep(Fusion& fusion, const SequenceLayer& layer, const VectorKernels& kernels)
      : layer_(layer),
        transforms_(kernels.conv->sequence_transforms[layer.last_taps - 3]),
        product_(kernels.conv->winograd),
        lanes_(kernels.lanes),
        panel_width_(panel_vectors(divide_up(layer.outputs, lanes_), product_.max_vectors) * lanes_),
        padded_outputs_(round_up(layer.outputs, lanes_)),
        depth_(layer.groups * layer.inputs),
        zeros_(layer.inputs),
        epilogue_(fusion, *this, true) {
    inputs.insert(inputs.begin(), fusion.node().inputs[0]);
    accepts_strided_rows = true;
    kernel = "winograd 1-D";
    if (host_cpu().splits_vector_loads && product_.multiply_in_order != nullptr)
      product_.multiply = product_.multiply_in_order;
    const int64_t tiles = layer.sequences * layer.axis.dilation * layer.tiles();
    cycles = tiles * layer.points() * depth_ * padded_outputs_ / lanes_ + epilogue_.cycles();
    const int64_t tile_bytes = layer.points() * (layer.inputs + panel_width_) * float_size;
    block_tiles_ = std::max(cache_budget().l2 / 2 / tile_bytes, 2 * min_tiles_in_block);
    packed_ = fusion.packed_weights(text("winograd 1-D {} {}", lanes_, panel_width_),
                                    panel_offset(padded_outputs_) * float_size,
                                    [&](std::byte* packed) { pack(fusion, reinterpret_cast<float*>(packed)); });
  }

  void run(const StepContext& context) const override {
    const int64_t tiles = layer_.sequences * layer_.tiles();
    const int64_t tasks =
        context.pool.task_count(std::min(tiles, most_tasks(context, tiles, min_tiles_in_block)), cycles);
    context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
      for_each_group(split_range(tiles, tasks, task), layer_.tiles(), [&](int64_t sequence, Interval part) {
        for_each_piece(part, block_tiles_, 6, [&](Interval block) { compute(context, sequence, block, scratch); });
      });
    });
  }

 private:
  static constexpr ptrdiff_t float_size = sizeof(float);

  int64_t width_at(int64_t column) const { return std::min(panel_width_, padded_outputs_ - column); }

  /// The bias comes first. Then each panel of columns is [point][group][input][column].
  int64_t panel_offset(int64_t column) const { return padded_outputs_ + column * layer_.points() * depth_; }

  void pack(const Fusion& fusion, float* floats) const {
    if (fusion.constant(2) != nullptr) std::copy_n(fusion.input(2).data<float>(), layer_.outputs, floats);
    fusion.pool().run(divide_up(layer_.outputs, panel_width_), [&](int64_t panel, Scratch& scratch) {
      const int64_t column = panel * panel_width_;
      const int64_t width = width_at(column);
      const int64_t tap_size = layer_.inputs * width;
      const Scratch::Frame frame(scratch);
      const std::span<float> taps = scratch.take<float>(layer_.taps * tap_size);
      std::ranges::fill(taps, 0.0f);
      const float* weight = fusion.input(1).data<float>() + column * layer_.taps * layer_.inputs;
      for (int64_t lane = 0; lane < std::min(width, layer_.outputs - column); ++lane) {
        for (int64_t row = 0; row < layer_.taps * layer_.inputs; ++row) taps[row * width + lane] = *weight++;
      }
      for (int64_t point = 0; point < layer_.points(); ++point) {
        const std::vector<float> factors = tap_factors(layer_, point);
        for (int64_t tap = 0; tap < layer_.taps; ++tap) {
          const int64_t group = std::min(tap / sequence_tile, layer_.groups - 1);
          float* sums = floats + panel_offset(column) + (point * layer_.groups + group) * tap_size;
          const float factor = factors[tap];
          for (int64_t i = 0; i < tap_size; ++i) sums[i] += factor * taps[tap * tap_size + i];
        }
      }
    });
  }

  Rows take_tiles(int64_t tiles, int64_t channels, Scratch& scratch) const {
    const ptrdiff_t pitch = odd_lines((tiles + winograd_spare_tiles) * channels * float_size);
    return {scratch.take<std::byte>(layer_.points() * pitch).data(), pitch};
  }

  /// The same tiles of all phases, which together make one run of samples.
  void compute(const StepContext& context, int64_t sequence, Interval tiles, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    const int64_t dilation = layer_.axis.dilation;
    const Interval samples{tiles.begin * sequence_tile * dilation,
                           std::min(tiles.end * sequence_tile * dilation, layer_.output_length)};
    const int64_t first_row = sequence * layer_.output_length;
    const Rows output = rows_of(context, outputs[0]);
    SequenceArgs in{.sequence = from(rows_of(context, inputs[0]), sequence * layer_.input_length),
                    .length = layer_.input_length,
                    .transformed = take_tiles(tiles.size() + layer_.groups - 1, layer_.inputs, scratch),
                    .tile_step = layer_.inputs * float_size,
                    .channels = layer_.inputs,
                    .dilation = dilation,
                    .zeros = reinterpret_cast<const std::byte*>(zeros_.data())};
    SequenceArgs out{.transformed = take_tiles(tiles.size(), panel_width_, scratch)};
    for (int64_t first = samples.begin; first < std::min(samples.begin + dilation, samples.end); ++first) {
      out.length = divide_up(samples.end - first, dilation);
      out.tiles = divide_up(out.length, sequence_tile);
      in.first = layer_.axis.source(first);
      in.tiles = out.tiles + layer_.groups - 1;
      transforms_.input(in);
      for (int64_t column = 0; column < layer_.outputs; column += panel_width_) {
        out.tile_step = width_at(column) * float_size;
        product_.multiply(
            {.positions = layer_.points(),
             .channels = depth_,
             .vectors = width_at(column) / lanes_,
             .tiles = out.tiles,
             .weights = constant_rows(packed_.get() + panel_offset(column) * float_size, depth_ * out.tile_step),
             .inputs = in.transformed,
             .products = out.transformed,
             .tile_step = in.tile_step});
        out.sequence = {from(output, first_row + first, column * float_size).data, output.pitch * dilation};
        out.channels = std::min(panel_width_, layer_.outputs - column);
        out.bias = reinterpret_cast<const float*>(packed_.get()) + column;
        out.epilogue = epilogue_.float_params(context, first_row + first, column);
        out.epilogue.residual.pitch *= dilation;
        transforms_.output(out);
      }
    }
    epilogue_.apply(context, output, {{first_row + samples.begin, first_row + samples.end}, {0, layer_.outputs}});
  }

  SequenceLayer layer_;
  SequenceTransforms transforms_;
  WinogradProduct product_;
  int64_t lanes_;
  int64_t panel_width_;
  int64_t padded_outputs_;
  int64_t depth_;
  std::vector<float> zeros_;
  Epilogue epilogue_;
  int64_t block_tiles_ = 0;
  PackedWeights packed_;
};

bool pays(const SequenceLayer& layer, int64_t lanes) {
  // The transformed filter is up to twice as large. That is accepted if it is small, or no larger than the output.
  constexpr int64_t small_filter = 1 << 19;
  if (layer.taps < 3 || layer.tiles() < min_tiles_in_block ||
      layer.taps * layer.inputs * layer.outputs > std::max(small_filter, layer.output_length * layer.outputs)) {
    return false;
  }
  // Vector MACs for a tile. Only the direct method can be tiled, so Winograd's must win clearly.
  const int64_t vectors = divide_up(layer.outputs, lanes);
  const int64_t transforms = 6 * (layer.inputs / lanes + vectors);
  const int64_t winograd = layer.points() * (layer.groups * layer.inputs * vectors + transforms);
  return 5 * winograd < 4 * sequence_tile * layer.taps * layer.inputs * vectors;
}

}  // namespace

std::unique_ptr<Step> make_winograd_1d(Fusion& fusion) {
  const auto* conv = fusion.node().as<Conv>();
  if (conv == nullptr || conv->depthwise || !fusion.has_constant_weights()) return nullptr;
  const auto is_float32 = [&](ValueId id) { return id == no_value || fusion[id].dtype() == DType::float32; };
  if (!std::ranges::all_of(fusion.node().inputs, is_float32) || !is_float32(fusion.node().output())) return nullptr;
  const Shape& input = fusion.input(0).shape;
  const Shape& filter = fusion.input(1).shape;
  const Shape& output = fusion.output().shape;
  const Window window = conv->window_for(input, filter);
  const VectorKernels& kernels = *fusion.isa().vector;
  if (input[1] != 1 || filter[1] != 1 || output[1] != 1 || window.y.before != 0 || window.x.stride != 1 ||
      filter[3] != input[3] || input[3] % kernels.lanes != 0) {
    return nullptr;
  }
  const SequenceLayer layer{window.x, input[0], input[2], output[2], input[3], output[3], filter[2]};
  return pays(layer, kernels.lanes) ? std::make_unique<SequenceWinogradStep>(fusion, layer, kernels) : nullptr;
}

}  // namespace junco::cpu
