#include "formats/onnx/ops/conv.h"

#include "formats/onnx/op_table.h"
#include "formats/onnx/ops/window.h"
#include "ops/nn/conv3d.h"

namespace junco::onnx {
namespace {

/// The sizes of a filter in Junco's layout, between its first axis and its last.
std::vector<int64_t> taps_of(Array filter) {
  const Shape shape = filter.shape();
  require_support(shape.rank() >= 3 && shape.rank() <= 5, "a filter must have 1 to 3 spatial axes, but has shape {}",
                  shape);
  return {shape.begin() + 1, shape.end() - 1};
}

std::vector<int> transposed_filter_order(const Shape& filter, const Attributes& /*attributes*/) {
  return order_moving(0, filter.rank() - 1, filter.rank());
}

using FilterOrder = std::vector<int> (*)(const Shape& filter, const Attributes& attributes);

/// Gives input 1 Junco's layout: now if it is constant, and otherwise in each run.
template <FilterOrder Order>
void read_conv(NodeReader& in) {
  const ValueId filter = in.input(1);
  if (const ValueId stored = in.graph.stored_constant(filter);
      stored != no_value && in.graph[stored].shape.rank() >= 3) {
    in.inputs[1] = in.graph.transposed_weights(filter, Order(in.graph[stored].shape, in.attributes));
  } else {
    const Expand lay_out = [](Expansion& part) {
      taps_of(part[0]);
      return part[0].transpose(Order(part[0].shape(), part.attributes));
    };
    in.inputs[1] = in.apply(lay_out, {filter}, in.graph.dtype(filter));
  }
  in.defer();
}

/// Each tap along the depth adds a 2-D convolution of the frames, so that the channels stay together.
Array convolve_frames(Expansion& in, Array x, Array filter, const WindowAxis& depth, const Window& window) {
  const int64_t frames = depth.output_size(x.size(1), filter.size(1));
  const Array padded = x.pad(1, depth.before, depth.after);
  const auto of_tap = [&](int64_t tap) {
    return in.emit_as({}, std::make_shared<Conv>(window, false),
                      {padded.slice(1, tap * depth.dilation, frames, depth.stride).flatten(0, 2),
                       filter.slice(1, tap, 1).squeeze(1)});
  };
  Array sum = of_tap(0);
  for (int64_t tap = 1; tap < filter.size(1); ++tap) sum = sum.plus(of_tap(tap));
  return sum.reshape({x.size(0), frames, sum.size(1), sum.size(2), sum.size(3)});
}

/// `x` has its channels last, and the filter is [outputs, taps..., inputs / groups].
Array convolve_volume(Expansion& in, Array x, Array filter, std::span<const WindowAxis> axes, int64_t groups) {
  constexpr int64_t min_depthwise_groups = 8;
  const Window window{axes[1], axes[2]};
  if (groups >= min_depthwise_groups && x.size(4) == groups && filter.size(4) == 1)
    return convolve_frames(in, x.real(), filter.real(), axes[0], window);
  x = x.real().unflatten(4, groups);
  filter = filter.real().unflatten(0, groups);
  std::vector<Array> parts;
  parts.reserve(groups);
  for (int64_t group = 0; group < groups; ++group) {
    parts.push_back(
        in.emit_as({}, std::make_shared<Conv3d>(axes[0], window, Padding::valid),
                   {x.slice(4, group, 1).squeeze(4), filter.slice(0, group, 1).squeeze(0).move_axis(0, 4)}));
  }
  return concatenate(parts, 4);
}

Array conv(Expansion& in) { return convolve(in, in[0], in[1], in.optional(2), in.result()); }

/// The windows of the convolution whose gradient a ConvTranspose node is. It sets the output's spatial `sizes`.
std::vector<WindowAxis> transposed_windows(Expansion& in, std::span<const int64_t> taps, std::vector<int64_t>& sizes) {
  std::vector<WindowAxis> axes = stated_windows(in.attributes, taps);
  const std::vector<int64_t> extra = in.attributes.integers("output_padding", taps.size(), 0);
  const std::vector<int64_t> given = in.attributes.integers("output_shape");
  require(given.empty() || given.size() >= taps.size(), "its output_shape has too few sizes");
  const AutoPad mode = auto_pad_of(in.attributes);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t input = in[0].size(i + 2);
    const int64_t full = axes[i].stride * (input - 1) + axes[i].span(taps[i]) + extra[i];
    int64_t size = full - axes[i].before - axes[i].after;
    if (!given.empty() || mode >= AutoPad::same_upper) {
      size = given.empty() ? input * axes[i].stride : given[given.size() - taps.size() + i];
      spread_padding(axes[i], std::max<int64_t>(full - size, 0), mode == AutoPad::same_upper);
    }
    require(size >= 0 && size <= max_elements, "its output would have a size of {}", size);
    sizes.push_back(size);
  }
  return axes;
}

Array conv_transpose(Expansion& in) {
  const std::vector<int64_t> taps = taps_of(in[1]);
  const int rank = in[0].of_rank(in[1].rank(), "input").rank();
  const int64_t groups = in.attributes.integer("group", 1);
  std::vector<int64_t> sizes;
  std::vector<WindowAxis> axes = transposed_windows(in, taps, sizes);
  Array x = in[0].move_axis(1, -1);
  const auto is_dilated = [](const WindowAxis& axis) { return axis.dilation > 1; };
  if (groups == 1 && rank < 5 && std::ranges::none_of(axes, is_dilated)) {
    const TransposeConv op(as_window(axes), sizes[0], rank == 4 ? sizes[1] : 1);
    return from_image(in.emit(op, {as_image(x), as_image(in[1]), in.optional(2)}), rank);
  }
  // It is also an ordinary convolution, with the filter reversed, of the input with zeros between its elements.
  require_support(!in.is_quantized(), "a quantised one must be 1-D or 2-D, without groups or dilation");
  Array filter = in[1].unflatten(-1, groups).move_axis(-2, 0).flatten(0, 2);
  for (int axis = 1; axis < rank - 1; ++axis) {
    WindowAxis& window = axes[axis - 1];
    const int64_t count = taps[axis - 1];
    filter = filter.slice(axis, count - 1, count, -1);
    const int64_t before = window.span(count) - 1 - window.before;
    x = x.unsqueeze(axis + 1).pad(axis + 1, 0, window.stride - 1).flatten(axis, axis + 2);
    x = x.pad(axis, before, sizes[axis - 1] + window.before - x.size(axis));
    window = {.dilation = window.dilation};
  }
  if (rank == 5) return convolve_volume(in, x, filter, axes, groups).plus(in.optional(2)).move_axis(4, 1);
  return from_image(in.emit(Conv(as_window(axes), false), {as_image(x), as_image(filter), in.optional(2)}), rank);
}

Array causal_conv(Expansion& in) {
  const Array x = in[0].of_rank(3, "input");
  const WindowAxis window{.dilation = in.attributes.integer("dilation", 1)};
  const int64_t taps = in[1].of_rank(3, "filter").size(2);
  window.check(taps);
  const int64_t history = window.span(taps) - 1;
  require(!in.has(3) || in[3].size(2) == history, "its past state must hold {} samples", history);
  const Array padded = in.has(3) ? concatenate(in[3], x, 2) : x.pad(2, history, 0);
  in.set(1, padded.slice(2, x.size(2), history));
  const Array filter = as_image(in[1].transpose({1, 2, 0}));
  const Array y = in.emit(Conv({window, {}}, true), {as_image(padded.move_axis(1, 2)), filter, in.optional(2)});
  return from_image(in.attributes.choice("activation", "none silu swish") == 0 ? y : y.apply(UnaryKind::silu), 3);
}

}  // namespace

std::vector<int> filter_order(const Shape& filter, const Attributes& attributes) {
  const int last = filter.rank() - 1;
  const bool is_depthwise = last < 4 && filter[1] == 1 && attributes.integer("group", 1) > 1;
  return order_moving(is_depthwise ? 0 : 1, last, last + 1);
}

Array convolve(Expansion& in, Array x, Array filter, Array bias, const ElementType& type) {
  const std::vector<int64_t> taps = taps_of(filter);
  const std::vector<WindowAxis> axes = windows_over(x, in.attributes, taps);
  const int64_t groups = in.attributes.integer("group", 1);
  const int rank = x.rank();
  x = x.move_axis(1, -1);
  if (rank == 5) return convolve_volume(in, x, filter, axes, groups).plus(bias).move_axis(4, 1);
  // Any other filter has at least as many outputs as groups.
  const bool is_depthwise = groups > 1 && filter.size(0) == 1;
  require(x.size(-1) == groups * (is_depthwise ? 1 : filter.size(-1)),
          "its filter, in {} groups, does not match {} input channels", groups, x.size(-1));
  return from_image(
      in.emit_as(type, std::make_shared<Conv>(as_window(axes), is_depthwise), {as_image(x), as_image(filter), bias}),
      rank);
}

constinit const OpTable conv_ops{
    {.names = "Conv", .expand = conv, .read = read_conv<filter_order>, .takes_quantized = true},
    {.names = "ConvTranspose",
     .expand = conv_transpose,
     .read = read_conv<transposed_filter_order>,
     .takes_quantized = true},
    {"CausalConvWithState", causal_conv},
};

}  // namespace junco::onnx
