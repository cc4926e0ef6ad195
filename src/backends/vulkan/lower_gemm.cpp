// Convolutions, matrix products and the real FFT, all as GEMMs.

#include <cmath>
#include <numbers>

#include "backends/vulkan/lowering.h"
#include "backends/vulkan/tiling.h"
#include "ops/audio/rfft.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/weighted.h"

namespace junco::vulkan {
namespace {

/// A GEMM's right-hand matrix, [batch, taps, depth, columns].
struct GemmRight {
  TensorId tensor = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

/// How the rows and batches of an implicit GEMM map to a convolution's pixels.
struct ConvGeometry {
  std::vector<int64_t> geometry;
  int64_t groups = 1;
  std::array<int64_t, 6> phases{};  ///< For each axis: the stride's phases, the leading crop and the output size.
};

/// Whether the op's accumulator is an integer, which can be recovered from its float approximation.
bool has_integer_accumulator(const Lowering& to) {
  return !to.input(0).type.is_float() && to.input(1).constant != nullptr;
}

/// The constant weights. With an integer accumulator `requantized` applies their scales, so float16 holds them exactly.
Value weights_of(const Lowering& to) {
  Value weights = to.input(1);
  if (has_integer_accumulator(to)) std::ranges::fill(weights.type.quantization.scales, 1.0f);
  return weights;
}

/// Packs constant weights, padded with zeros to whole vectors. `make_source` is called at upload time, and returns a
/// function `weight(layer, tap, depth, column)`.
template <typename MakeSource>
GemmRight packed(Lowering& to, const GemmSize& size, const MakeSource& make_source, bool allows_float16 = true) {
  const int64_t depth = round_up(size.depth, 4);
  const int64_t columns = round_up(size.columns, 4);
  const auto fill = [=](float* weights) {
    const auto weight = make_source();
    for (int64_t row = 0; row < size.layers * size.taps; ++row) {
      for (int64_t k = 0; k < size.depth; ++k) {
        float* line = weights + (row * depth + k) * columns;
        for (int64_t n = 0; n < size.columns; ++n) line[n] = weight(row / size.taps, row % size.taps, k, n);
      }
    }
  };
  return {to.constant(size.layers * size.taps * depth * columns, fill, allows_float16), depth, columns};
}

/// Input 1 as the right-hand matrix, whose four axes have these strides in it.
GemmRight arranged(Lowering& to, const GemmSize& size, const Strides& strides) {
  if (!to.input(1).constant) {
    return {to.view(to.tensor(1), {{size.layers, size.taps, size.depth, size.columns}, strides}), size.depth,
            size.columns};
  }
  return packed(to, size, [value = weights_of(to), strides] {
    return [reals = dequantized(value), strides](int64_t layer, int64_t tap, int64_t k, int64_t n) {
      return reals[layer * strides[0] + tap * strides[1] + k * strides[2] + n * strides[3]];
    };
  });
}

TensorId emit_gemm(Lowering& to, TensorId left, const GemmRight& right, const GemmSize& size, int64_t elements,
                   const std::optional<ConvGeometry>& images = {}) {
  const Tiling tiling = choose_tiling(size, to.traits);
  require_gpu_support(size.taps * divide_up(size.depth, 4 * tiling.split) <= max_iterations);
  const ConvGeometry plain{std::vector<int64_t>(12, 1), 1, {1, 0, 1, 1, 0, 1}};
  const ConvGeometry& shape = images ? *images : plain;
  // More columns or rows than this span several workgroups.
  constexpr int64_t many = 256;
  Kernel kernel{"gemm",
                tiling.workgroups,
                {{size.columns}, {size.depth, size.taps > 1 || size.columns > many}, {right.columns, size.rows > many}},
                shape.geometry};
  std::vector<int64_t>& constants = kernel.constants;
  constants.insert(constants.end(),
                   {size.rows, size.columns, size.depth, right.columns, right.depth, images ? 1 : 0, shape.groups});
  constants.insert(constants.end(), shape.phases.begin(), shape.phases.end());
  kernel.gemm = {size, tiling};
  return to.emit(std::move(kernel), {left, right.tensor}, elements);
}

TensorId lower_depthwise(const Window& window, Lowering& to) {
  const Shape& input = to.input(0).shape;
  const Value& filter = to.input(1);
  const TensorId image = to.view(to.tensor(0), {{input.elements(), filter.shape[3] / input[3]}, {1, 0}});
  const TensorId taps = filter.constant ? to.constant(weights_of(to)) : to.tensor(1);
  return reduce_windows(to, reduce_weighted_sum, {image, taps}, window, filter.shape[1], filter.shape[2]);
}

TensorId lower_conv(const Conv& op, Lowering& to) {
  const Shape& input = to.input(0).shape;
  const Shape& filter = to.input(1).shape;
  const Shape& output = to.output().shape;
  const Window window = op.window_for(input, filter);
  if (op.depthwise) return lower_depthwise(window, to);
  const int64_t groups = input[3] / filter[3];
  const GemmSize size{groups, output.product(0, 3), filter[0] / groups, filter[3], filter[1] * filter[2]};
  const GemmRight right = arranged(to, size, {filter.elements() / groups, size.depth, 1, size.taps * size.depth});
  if (groups == 1 && size.taps == 1 && window == Window()) {
    return emit_gemm(to, to.tensor(0), right, size, output.elements());
  }
  return emit_gemm(
      to, to.tensor(0), right, size, output.elements(),
      ConvGeometry{
          window_constants(window, input, output, filter[1], filter[2]), groups, {1, 0, output[1], 1, 0, output[2]}});
}

/// The output pixels at one phase of the stride are an ordinary convolution, by every stride-th tap in reverse.
TensorId lower_transposed(const TransposeConv& op, Lowering& to) {
  const Shape& input = to.input(0).shape;
  const Shape filter = to.input(1).shape;
  const WindowAxis y = op.window.y;
  const WindowAxis x = op.window.x;
  require_gpu_support(to.input(1).constant && y.dilation == 1 && x.dilation == 1);
  // A stride much larger than the filter would make weights that are mostly zeros.
  require_gpu_support(y.stride <= 2 * filter[1] && x.stride <= 2 * filter[2]);
  const int64_t height = divide_up(filter[1], y.stride);
  const int64_t width = divide_up(filter[2], x.stride);
  const Shape phase{input[0], divide_up(op.height + y.before, y.stride), divide_up(op.width + x.before, x.stride)};
  require_gpu_support(phase.elements() <= INT32_MAX);
  const GemmSize size{y.stride * x.stride, phase.elements(), filter[0], filter[3], height * width};
  const GemmRight right = packed(to, size, [=, value = weights_of(to)] {
    return [=, reals = dequantized(value)](int64_t layer, int64_t tap, int64_t k, int64_t n) {
      const int64_t row = layer / x.stride + (height - 1 - tap / width) * y.stride;
      const int64_t column = layer % x.stride + (width - 1 - tap % width) * x.stride;
      const bool is_inside = row < filter[1] && column < filter[2];
      return is_inside ? reals[((n * filter[1] + row) * filter[2] + column) * filter[3] + k] : 0;
    };
  });
  const Window window{{.before = height - 1}, {.before = width - 1}};
  return emit_gemm(to, to.tensor(0), right, size, to.output().shape.elements(),
                   ConvGeometry{window_constants(window, input, phase, height, width),
                                1,
                                {y.stride, y.before, op.height, x.stride, x.before, op.width}});
}

TensorId lower_matmul(const MatMul& op, Lowering& to) {
  const Shape& output = to.output().shape;
  const Shape batch = batch_axes(output);
  const int64_t depth = to.input(0).shape.back();
  const int64_t columns = output.back();
  const int64_t matrices = batch_axes(to.input(1).shape).elements();
  // With a single right-hand matrix, all rows belong to one GEMM.
  const int64_t layers = matrices == 1 ? 1 : batch.elements();
  const GemmSize size{layers, output.elements() / (layers * columns), columns, depth};
  GemmRight right = arranged(to, {matrices, size.rows, columns, depth},
                             {depth * columns, 0, op.transpose_b ? 1 : columns, op.transpose_b ? depth : 1});
  const auto for_each_layer = [&](TensorId id, const Shape& shape) {
    Shape from = batch_axes(shape);
    Shape all = batch;
    all.push_back(to.elements(id) / from.elements());
    from.push_back(all.back());
    return layers == 1 ? id : to.broadcast_to(id, from, all);
  };
  right.tensor = for_each_layer(right.tensor, to.input(1).shape);
  return emit_gemm(to, for_each_layer(to.tensor(0), to.input(0).shape), right, size, output.elements());
}

/// At the sizes that audio models use, a product with the DFT matrix is one short dispatch.
TensorId lower_rfft(const Rfft& op, Lowering& to) {
  constexpr int64_t widest = 1024;
  const Shape& input = to.input(0).shape;
  require_gpu_support(op.height == 1 && input[input.rank() - 2] == 1 && op.width <= widest);
  const GemmSize size{1, input.elements() / input.back(), 2 * (op.width / 2 + 1), std::min(input.back(), op.width)};
  const TensorId signals = to.view(to.tensor(0), {{size.rows, size.depth}, {input.back(), 1}});
  const auto dft_matrix = [width = op.width] {
    return [=](int64_t /*layer*/, int64_t /*tap*/, int64_t k, int64_t n) {
      const int64_t position = k * (n / 2) % width;
      const double angle = -2 * std::numbers::pi * static_cast<double>(position) / static_cast<double>(width);
      return static_cast<float>(n % 2 == 0 ? std::cos(angle) : std::sin(angle));
    };
  };
  return emit_gemm(to, signals, packed(to, size, dft_matrix, false), size, size.rows * size.columns);
}

TensorId add_bias(TensorId sums, Lowering& to) {
  const int64_t channels = to.output().shape.back();
  TensorId bias = to.tensor(2);
  if (!to.input(0).type.is_float()) {
    require_gpu_support(to.input(2).constant != nullptr);
    bias = to.constant(channels, [=, stored = to.input(2), scale = to.input(0).type.quantization.scale(),
                                  weights = weights_of(to).type.quantization](float* reals) {
      cast_numbers(stored.dtype(), stored.constant.get(), DType::float32, reals, channels);
      for (int64_t i = 0; i < channels; ++i) reals[i] *= scale * weights.scale(i);
    });
  }
  return to.pointwise({op_add}, {sums, to.broadcast_to(bias, {channels}, to.output().shape)});
}

/// Requantises the integer accumulator exactly as the CPU does. A network can magnify one different rounding until a
/// close arg max changes.
TensorId requantized(TensorId sums, Lowering& to) {
  const Shape& shape = to.output().shape;
  const ElementType& input = to.input(0).type;
  const ElementType& output = to.output().type;
  const int64_t count = to.input(1).type.quantization.per_axis() ? shape.back() : 1;
  const TensorId whole = to.quantize_dequantize(sums, {1 / input.quantization.scale(), 1, -INFINITY, INFINITY});
  const TensorId factors = to.constant(count, [=, weights = to.input(1).type](float* reals) {
    for (int64_t i = 0; i < count; ++i) reals[i] = requantization_scale(input, weights, output, i);
  });
  FakeQuant quant = fake_quant_of(output);
  quant.inverse_scale = 1;
  return to.quantize_dequantize(to.pointwise({op_multiply}, {whole, to.broadcast_to(factors, {count}, shape)}), quant);
}

}  // namespace

std::optional<TensorId> lower_gemm(const Node& node, Lowering& to) {
  const auto finish = [&](TensorId sums) {
    if (node.input(2) != no_value) sums = add_bias(sums, to);
    return has_integer_accumulator(to) ? requantized(sums, to) : to.fake_quantize(sums, to.output().type);
  };
  if (const auto* op = node.as<Conv>()) return finish(lower_conv(*op, to));
  if (const auto* op = node.as<TransposeConv>()) return finish(lower_transposed(*op, to));
  if (const auto* op = node.as<MatMul>()) return finish(lower_matmul(*op, to));
  if (const auto* op = node.as<Rfft>()) return lower_rfft(*op, to);
  return {};
}

}  // namespace junco::vulkan
