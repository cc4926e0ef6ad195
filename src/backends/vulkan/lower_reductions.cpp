// Reductions, pooling, softmax and layer normalisation.

#include <algorithm>
#include <bit>

#include "backends/vulkan/lowering.h"
#include "ops/elements.h"
#include "ops/nn/layer_norm.h"
#include "ops/nn/pool.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"

namespace junco::vulkan {
namespace {

static_assert(static_cast<int>(ReduceKind::product) == reduce_product);

/// Runs shaders/reduce.comp over the axes of input 0 from `first` up to `last`.
TensorId reduce(Lowering& to, int reduction, int first, int last, bool gives_position = false, float number = 0) {
  const Shape& shape = to.input(0).shape;
  require_gpu_support(is_real(to.input(0).type));
  const int64_t outer = shape.product(0, first);
  const int64_t count = shape.product(first, last);
  const int64_t inner = shape.product(last, shape.rank());
  const int64_t results = outer * divide_up(inner, 4);
  const int64_t iterations = inner == 1 ? divide_up(count, 4) : count;
  // More threads for one result keep every core busy, and along rows they coalesce the reads. Each doubling costs two
  // barriers.
  const int64_t threads = to.traits.threads;
  const int64_t filling = std::min(iterations, divide_up(4 * to.traits.cores * threads, results));
  const int64_t coalescing = inner == 1 ? std::min<int64_t>(iterations / 4, 32) : 1;
  const int64_t wanted = std::max({filling, coalescing, 2 * divide_up(iterations, max_iterations) - 1});
  const auto split = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(wanted, threads)));
  require_gpu_support(iterations <= split * max_iterations);
  const bool maps_rows = reduction == reduce_softmax || reduction == reduce_layer_norm;
  return to.emit(Kernel{"reduce",
                        divide_up(results, threads / split),
                        {{maps_rows ? count : inner}, {inner == 1 ? count : inner}},
                        {reduction, gives_position ? 1 : 0, outer, count, inner, split},
                        {number}},
                 {to.tensor(0)}, to.output().shape.elements());
}

TensorId lower_pool(const Pool& op, Lowering& to) {
  const Value& image = to.input(0);
  const Window window = op.window_for(image.shape);
  const auto covers = [&](const WindowAxis& along, int64_t taps, int axis) {
    return to.output().shape[axis] == 1 && along.taps_inside(0, taps, image.shape[axis]).size() == image.shape[axis];
  };
  const auto reduction = static_cast<int>(op.kind);
  const TensorId result = covers(window.y, op.height, 1) && covers(window.x, op.width, 2)
                              ? reduce(to, reduction, 1, 3)
                              : reduce_windows(to, reduction, {to.tensor(0)}, window, op.height, op.width);
  return to.reinterpret(op.kind == ReduceKind::mean ? to.fake_quantize(result, image.type) : result, image.type);
}

}  // namespace

std::vector<int64_t> window_constants(const Window& window, const Shape& input, const Shape& output, int64_t height,
                                      int64_t width) {
  std::vector<int64_t> constants;
  for (const int axis : {1, 2}) {
    const WindowAxis& along = axis == 1 ? window.y : window.x;
    const int64_t taps = axis == 1 ? height : width;
    require_gpu_support(std::max(along.before, output[axis] * along.stride + along.span(taps)) <= INT32_MAX);
    constants.insert(constants.end(), {input[axis], output[axis], taps, along.stride, along.dilation, along.before});
  }
  return constants;
}

TensorId reduce_windows(Lowering& to, int reduction, std::vector<TensorId> inputs, const Window& window, int64_t height,
                        int64_t width) {
  // The loop over a row's taps is unrolled.
  constexpr int64_t widest = 128;
  require_gpu_support(width <= widest && height * width <= max_iterations);
  const Shape& output = to.output().shape;
  const int64_t lines = output.product(0, 2);
  const int64_t channels = output[3];
  const auto workgroups = [&](int64_t run) {
    return divide_up(lines * divide_up(output[2], run) * divide_up(channels, 4), to.traits.threads);
  };
  // Several pixels for each thread save loads where windows overlap, but not at the price of idle cores.
  int64_t run = window.x.dilation == 1 && window.x.stride < width && width <= 7 ? to.traits.max_accumulators / 2 : 1;
  while (run > 1 && (run > 4 || run > output[2] || workgroups(run) < 4 * to.traits.cores)) run /= 2;
  // With all rows unrolled, a thread waits for memory once. That takes many registers.
  const bool unrolls = height * width <= 25 && to.traits.max_accumulators >= 16;

  Kernel kernel{"window",
                workgroups(run),
                {{channels}, {channels, true}},
                window_constants(window, to.input(0).shape, output, height, width)};
  if (inputs.size() > 1) kernel.accesses.push_back({channels, true});
  kernel.constants.insert(kernel.constants.end(), {reduction, lines, channels, run, unrolls ? height : 1});
  return to.emit(std::move(kernel), std::move(inputs), output.elements());
}

std::optional<TensorId> lower_reduction(const Node& node, Lowering& to) {
  const auto map_rows = [&](int reduction, float number) {
    const int rank = to.output().shape.rank();
    return to.fake_quantize(reduce(to, reduction, std::max(rank - 1, 0), rank, false, number), to.output().type);
  };
  if (const auto* op = node.as<Softmax>()) return map_rows(reduce_softmax, op->beta);
  if (const auto* op = node.as<LayerNorm>()) return map_rows(reduce_layer_norm, op->epsilon);
  if (const auto* op = node.as<Pool>()) return lower_pool(*op, to);
  if (const auto* op = node.as<ArgReduce>()) {
    return reduce(to, op->largest ? reduce_maximum : reduce_minimum, op->axis, op->axis + 1, true);
  }
  if (const auto* op = node.as<Reduce>()) {
    const TensorId result = reduce(to, static_cast<int>(op->kind), op->first, op->last);
    const bool picks = op->kind == ReduceKind::maximum || op->kind == ReduceKind::minimum;
    return picks ? to.reinterpret(result, to.input(0).type) : to.fake_quantize(result, to.output().type);
  }
  return {};
}

}  // namespace junco::vulkan
