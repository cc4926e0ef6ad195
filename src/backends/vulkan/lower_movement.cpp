#include "backends/vulkan/lowering.h"
#include "ops/elements.h"
#include "ops/nn/resize.h"
#include "ops/shape/concat.h"
#include "ops/shape/gather.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"

namespace junco::vulkan {
namespace {

// A float represents every index up to this exactly.
constexpr int64_t longest_axis = 1 << 24;

/// Runs shaders/resample.comp from an NHWC image to one of `height` x `width`.
TensorId resample(Lowering& to, TensorId image, const Shape& shape, int64_t height, int64_t width, TensorId table,
                  bool blends = false, float filler = 0) {
  require_gpu_support(std::max(shape[1], shape[2]) <= longest_axis);
  const int64_t pixels = shape[0] * height * width;
  const int64_t channels = shape[3];
  return to.emit(Kernel{"resample",
                        divide_up(pixels * divide_up(channels, 4), to.traits.threads),
                        {{channels}, {channels}, {1}},
                        {blends ? 1 : 0, shape[0], shape[1], shape[2], height, width, channels},
                        {filler}},
                 {image, table}, pixels * channels);
}

/// Builds the shader's table of source positions from `source(axis, position)`; axis 0 is the height, 1 the width.
TensorId table_of(Lowering& to, int64_t height, int64_t width, std::function<float(int, int64_t)> source) {
  return to.constant(width + height, [=, source = std::move(source)](float* table) {
    for (int64_t x = 0; x < width; ++x) table[x] = source(1, x);
    for (int64_t y = 0; y < height; ++y) table[width + y] = source(0, y);
  });
}

TensorId lower_resize(const Resize& op, Lowering& to) {
  const Value& image = to.input(0);
  require_gpu_support(!op.sampling.bilinear || is_real(image.type));
  const bool blends_steps = op.sampling.bilinear && !image.type.is_float();
  const TensorId table = table_of(to, op.height, op.width, [=, shape = image.shape](int axis, int64_t position) {
    const Sample sample = sample_at(op.sampling, position, shape[1 + axis], axis == 0 ? op.height : op.width);
    return static_cast<float>(sample.low) +
           (blends_steps ? static_cast<float>(sample.fixed_weight) / (1 << Sample::weight_bits) : sample.weight);
  });
  const TensorId result = resample(to, to.tensor(0), image.shape, op.height, op.width, table, op.sampling.bilinear);
  if (!blends_steps) return result;
  // Ties are common here, and the reference kernel rounds them up.
  return to.fake_quantize(to.pointwise({op_affine, 1, image.type.quantization.scale() * 0x1p-13f}, {result}),
                          image.type);
}

/// Pads two neighbouring axes at a time.
TensorId lower_pad(const Pad& op, const Node& node, Lowering& to) {
  // The padding is a quantised value, which is dequantised with the input's parameters.
  Value stored = zeros_of(to.input(0).type, {});
  float filler = (static_cast<float>(to.output().type.quantization.zero_point()) * stored.type.quantization.scale()) +
                 dequantized(stored)[0];
  if (node.input(1) != no_value) {
    require_gpu_support((stored.constant = to.input(1).constant) != nullptr);
    filler = dequantized(stored)[0];
  }
  const Shape& padded = to.output().shape;
  Shape shape = to.input(0).shape;
  TensorId result = to.tensor(0);
  for (int last = shape.rank() - 1; last >= 0; --last) {
    if (shape[last] == padded[last]) continue;
    const int first = last > 0 && shape[last - 1] != padded[last - 1] ? last - 1 : last;
    const Shape image{shape.product(0, first), shape.product(first, last), shape[last],
                      shape.product(last + 1, shape.rank())};
    const int64_t height = padded.product(first, last);
    const TensorId table = table_of(to, height, padded[last], [=](int axis, int64_t position) {
      return static_cast<float>(op.source(axis == 0 ? first : last, position, image[1 + axis]));
    });
    result = resample(to, result, image, height, padded[last], table, false, filler);
    shape[first] = padded[first];
    shape[last] = padded[last];
  }
  return result;
}

/// Gathers at `positions` along the axes from `first` up to `last`, flattened into one.
TensorId gather(Lowering& to, TensorId positions, int first, int last) {
  const Shape& shape = to.input(0).shape;
  return resample(to, to.tensor(0),
                  {shape.product(0, first), 1, shape.product(first, last), shape.product(last, shape.rank())}, 1,
                  to.elements(positions), positions);
}

TensorId lower_gather(const Gather& op, Lowering& to) {
  require_gpu_support(op.batch_axes == 0 && (op.outside == Gather::Outside::error || to.input(1).constant));
  const int axis = resolve_axis(op.axis, to.input(0).shape.rank());
  to.check_indices(1, {to.input(0).shape[axis]});
  return gather(to, to.tensor(1), axis, axis + 1);
}

TensorId lower_gather_nd(Lowering& to) {
  const Shape& shape = to.input(0).shape;
  const auto depth = static_cast<int>(to.input(1).shape.back());
  to.check_indices(1, Shape(std::span(shape.begin(), depth)));
  const auto coordinate = [&](int axis) {
    return to.view(to.tensor(1), {{to.input(1).shape.elements() / depth}, {depth}, axis});
  };
  TensorId positions = coordinate(0);
  for (int axis = 1; axis < depth; ++axis) {
    positions = to.pointwise({op_multiply, static_cast<float>(shape[axis])}, {positions, immediate});
    positions = to.pointwise({op_add}, {positions, coordinate(axis)});
  }
  return gather(to, positions, 0, depth);
}

std::optional<TensorId> lower_copy(const Node& node, Lowering& to) {
  if (node.as<Reshape>() != nullptr) return to.tensor(0);
  if (const auto* op = node.as<StridedCopy>()) {
    const StridedCopy::Source source = op->source(dense_strides(to.input(0).shape));
    return to.view(to.tensor(0), {to.output().shape, source.strides, source.first});
  }
  if (const auto* op = node.as<Resize>()) return lower_resize(*op, to);
  if (const auto* op = node.as<Pad>()) return lower_pad(*op, node, to);
  if (const auto* op = node.as<Gather>()) return lower_gather(*op, to);
  if (node.as<GatherNd>() != nullptr) return lower_gather_nd(to);
  return {};
}

}  // namespace

std::optional<TensorId> lower_movement(const Node& node, Lowering& to) {
  if (const auto* op = node.as<Concat>()) {
    std::vector<TensorId> parts(node.inputs.size());
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = to.reinterpret(to.tensor(i), to.input(i).type);
    return to.emit(Concatenation{to.output().shape.product(0, op->axis)}, parts, to.output().shape.elements());
  }
  const std::optional<TensorId> moved = lower_copy(node, to);
  return moved ? std::optional(to.reinterpret(*moved, to.input(0).type)) : std::nullopt;
}

}  // namespace junco::vulkan
