#include <numeric>

#include "base/arithmetic.h"
#include "base/strings.h"
#include "formats/onnx/op_table.h"
#include "ops/elements.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/reverse.h"
#include "ops/shape/tile.h"

namespace junco::onnx {
namespace {

void read_constant(NodeReader& in) {
  require(in.attributes.list.size() == 1, "it must have exactly one attribute");
  const Attribute& given = in.attributes.list[0];
  const auto shape = [&](const auto& list) {
    require(given.name.ends_with('s') || list.size() == 1, "its attribute '{}' has no value", given.name);
    return given.name.ends_with('s') ? Shape{std::ssize(list)} : Shape();
  };
  TensorDef tensor;
  if (given.tensor) {
    tensor = *given.tensor;
  } else if (given.name.starts_with("value_int")) {
    tensor.value = constant_of({DType::int64}, shape(given.integers), given.integers.data());
  } else if (given.name.starts_with("value_float")) {
    tensor.value = constant_of({}, shape(given.floats), given.floats.data());
  } else {
    require(given.name.starts_with("value_string"), "its attribute '{}' has no value", given.name);
    tensor.value = {{DType::string}, shape(given.strings), string_constant(given.strings)};
  }
  in.outputs = {in.scope.add_constant(tensor)};
}

void read_constant_of_shape(NodeReader& in) {
  const Attribute* given = in.attributes.find("value");
  const ValueId value = given != nullptr && given->tensor ? in.scope.add_constant(*given->tensor)
                                                          : scalar_constant(in.graph, 0, DType::float32);
  require_support(is_number(in.graph.dtype(value)) && !in.graph.narrow_bits.contains(value),
                  "only numbers of 8 bits or more are supported");
  in.inputs = {in.input(0), value};
  in.defer();
}

Array shape_of(Expansion& in) {
  const Shape shape = in[0].shape();
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t axis = in.attributes.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank());
  };
  const int64_t first = bound("start", 0);
  const Shape count{std::max<int64_t>(bound("end", shape.rank()) - first, 0)};
  return {&in.editor, in.editor.add_value(constant_of({DType::int64}, count, shape.begin() + first))};
}

Array reshape(Expansion& in) {
  Shape shape(in.integers(1));
  int inferred = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0 && !in.attributes.flag("allowzero")) shape[axis] = in[0].size(axis);
    if (shape[axis] == -1 && inferred < 0) shape[inferred = axis] = 1;
  }
  check_shape(shape, ErrorCategory::invalid_model);
  if (inferred >= 0 && shape.elements() > 0) shape[inferred] = in[0].elements() / shape.elements();
  if (inferred >= 0 && shape.elements() == 0 && in[0].elements() == 0 && std::ranges::count(shape, 0) > 0) {
    // As in ONNX Runtime, the empty axes on both sides are left out of the count.
    const auto nonzero = [](const Shape& sizes) {
      return std::accumulate(sizes.begin(), sizes.end(), int64_t{1},
                             [](int64_t product, int64_t size) { return product * std::max<int64_t>(size, 1); });
    };
    if (shape[inferred] != 0) shape[inferred] = nonzero(in[0].shape()) / nonzero(shape);
  }
  return in[0].reshape(shape);
}

Array flatten(Expansion& in) {
  const Shape shape = in[0].shape();
  const int axis = in.attributes.integer("axis", 1) == shape.rank() ? shape.rank() : in.axis(1);
  return in[0].reshape({shape.product(0, axis), shape.product(axis, shape.rank())});
}

Array squeeze(Expansion& in) { return {&in.editor, in.editor.emit(Squeeze(in.list("axes", 1)), {in[0].id})}; }

Array unsqueeze(Expansion& in) {
  std::vector<int64_t> axes = in.list("axes", 1);
  require(axes.size() <= Shape::max_rank, "it adds too many axes");
  for (int64_t& axis : axes) axis = resolve_axis(axis, in[0].rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "it lists an axis twice");
  Shape shape = in[0].shape();
  for (const int64_t axis : axes) shape.insert(static_cast<int>(axis), 1);
  return in[0].reshape(shape);
}

std::vector<int> permutation(const Attributes& attributes, int rank) {
  std::vector<int> order;
  for (const int64_t axis : attributes.integers("perm")) order.push_back(resolve_axis(axis, rank));
  for (int axis = order.empty() ? rank : 0; axis-- > 0;) order.push_back(axis);
  return order;
}

void read_transpose(NodeReader& in) {
  const ValueId stored = in.graph.stored_constant(in.input(0));
  if (stored == no_value) return in.defer();
  in.outputs = {in.graph.transposed_weights(in.input(0), permutation(in.attributes, in.graph[stored].shape.rank()))};
}

Array concat(Expansion& in) {
  std::vector<Array> parts;
  for (size_t position = 0; position < in.count(); ++position) {
    // PyTorch joins a tensor of shape [0] to one of any shape.
    if (in[position].shape() != Shape{0} || (parts.empty() && position + 1 == in.count()))
      parts.push_back(in[position]);
  }
  const int64_t axis = in.attributes.integer("axis");
  if (!in.is_quantized()) return concatenate(parts, axis);
  std::vector<ValueId> ids(parts.size());
  std::ranges::transform(parts, ids.begin(), &Array::id);
  return {&in.editor, in.editor.emit(ConcatOrStack(axis, false), ids, in.result())};
}

Array split(Expansion& in) {
  const int axis = in.axis(0);
  const int64_t whole = in[0].size(axis);
  std::vector<int64_t> sizes = in.list("split", 1);
  const auto parts = static_cast<int64_t>(in.output_count());
  if (sizes.empty()) {
    const int64_t count = in.attributes.integer("num_outputs", parts);
    require(count == parts, "it has {} outputs, but num_outputs is {}", parts, count);
    sizes.assign(parts, divide_up(whole, parts));
    sizes.back() = whole - sizes[0] * (parts - 1);
  }
  require(std::ssize(sizes) >= parts && std::reduce(sizes.begin(), sizes.end()) == whole,
          "axis {} of shape {} cannot be split into those {} parts", axis, in[0].shape(), sizes.size());
  for (int64_t part = 1, first = sizes[0]; part < parts; first += sizes[part++])
    in.set(part, in[0].slice(axis, first, sizes[part]));
  return in[0].slice(axis, 0, sizes[0]);
}

/// The axes in input or attribute `position`, or by default the first `count`.
std::vector<int64_t> listed_axes(Expansion& in, size_t position, size_t count) {
  std::vector<int64_t> axes = in.list("axes", position);
  for (size_t axis = axes.empty() ? 0 : count; axis < count; ++axis) axes.push_back(static_cast<int64_t>(axis));
  require(axes.size() == count && count <= Shape::max_rank, "it lists {} axes, but has numbers for {}", axes.size(),
          count);
  return axes;
}

Array slice(Expansion& in) {
  const std::vector<int64_t> starts = in.list("starts", 1);
  const std::vector<int64_t> ends = in.list("ends", 2);
  const std::vector<int64_t> axes = listed_axes(in, 3, starts.size());
  const std::vector<int64_t> steps = in.has(4) ? in.integers(4) : std::vector<int64_t>(starts.size(), 1);
  require(ends.size() == starts.size() && steps.size() == starts.size(), "it needs as many ends and steps as starts");
  Array x = in[0];
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t size = x.size(axes[i]);
    const int64_t step = steps[i];
    require(step != 0, "the step along axis {} is zero", axes[i]);
    const int64_t highest = step > 0 ? size : size - 1;
    const auto position = [&](int64_t at, int64_t lowest) {
      return std::min(std::max(at < 0 ? at + size : at, lowest), highest);
    };
    const int64_t first = position(starts[i], 0);
    // As in ONNX Runtime, the largest integer means "to the end" in either direction.
    const bool is_open = step < 0 && ends[i] >= INT32_MAX;
    const int64_t length = ((is_open ? -1 : position(ends[i], step > 0 ? 0 : -1)) - first) * (step > 0 ? 1 : -1);
    x = x.slice(axes[i], first, divide_up(std::max<int64_t>(length, 0), std::abs(step)), step);
  }
  return x;
}

enum class Border { constant, reflect, edge, wrap };

Array pad_axis(Array x, int axis, int64_t before, int64_t after, Border border) {
  x = x.pad(axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  const int64_t size = x.size(axis);
  if (before + after == 0) return x;
  require(size > 0, "axis {} of shape {} has no elements to pad with", axis, x.shape());
  if (border == Border::reflect && std::max(before, after) < size) {
    Pad mirror(PadMode::reflect);
    mirror.before[axis] = before;
    mirror.after[axis] = after;
    return {x.editor, x.editor->emit(mirror, {x.id})};
  }
  const int64_t period = border == Border::wrap ? size : std::max<int64_t>(2 * size - 2, 1);
  return x.gather(axis, tabulate(*x.editor, DType::int32, {before + size + after}, [&](int64_t i) {
                    if (border == Border::edge)
                      return static_cast<double>(std::clamp<int64_t>(i - before, 0, size - 1));
                    const int64_t phase = ((i - before) % period + period) % period;
                    return static_cast<double>(phase < size ? phase : period - phase);
                  }));
}

Array pad(Expansion& in) {
  const std::vector<int64_t> amounts = in.list("pads", 1);
  const std::vector<int64_t> axes = listed_axes(in, 3, amounts.size() / 2);
  require(amounts.size() == 2 * (in.has(3) ? axes.size() : in[0].rank()), "it needs two amounts for each axis");
  const auto border = static_cast<Border>(in.attributes.choice("mode", "constant reflect edge wrap"));
  Array x = in[0];
  Array value = in.has(2) && in[2].elements() > 0 ? in[2] : Array();
  if (const float number = in.attributes.real("value", 0); number != 0) value = x.scalar(number);
  if (value && value.is_constant() && in.has(2) && in.number(2) == 0) value = {};
  // One op for all axes, so that a convolution can take it in.
  Pad grow(PadMode::constant);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = resolve_axis(axes[i], x.rank());
    const int64_t before = amounts[i];
    const int64_t after = amounts[i + axes.size()];
    if (border != Border::constant) {
      x = pad_axis(x, axis, before, after, border);
    } else if (std::min(before, after) < 0) {
      x = x.pad(axis, before, after, value);
    } else {
      grow.before[axis] = before;
      grow.after[axis] = after;
    }
  }
  return {&in.editor, in.editor.emit(grow, {value ? x.real().id : x.id, value.id})};
}

Array center_crop_pad(Expansion& in) {
  const std::vector<int64_t> sizes = in.integers(1);
  Array x = in[0];
  for (size_t i = 0; const int64_t axis : listed_axes(in, 2, sizes.size())) {
    const int64_t added = sizes[i++] - x.size(axis);
    x = x.pad(axis, added / 2, added - added / 2);
  }
  return x;
}

Array depth_to_space(Expansion& in) {
  const int64_t block = in.attributes.integer("blocksize");
  const Array x = in[0].of_rank(4, "input").move_axis(1, 3);
  // The channels become [block row, block column, depth].
  const Array cells = in.attributes.choice("mode", "DCR CRD") == 0
                          ? x.unflatten(3, block)
                          : x.unflatten(3, x.size(3) / std::max<int64_t>(block * block, 1))
                                .move_axis(3, 4)
                                .flatten(3, 5)
                                .unflatten(3, block);
  require(cells.size(4) % block == 0, "shape {} does not divide into blocks of {}", in[0].shape(), block);
  const Shape result{x.size(0), x.size(1) * block, x.size(2) * block, cells.size(4) / block};
  return cells.flatten(0, 2).move_axis(1, 2).reshape(result).move_axis(3, 1);
}

Array space_to_depth(Expansion& in) {
  const int64_t block = in.attributes.integer("blocksize");
  const Array x = in[0].of_rank(4, "input").move_axis(1, 3);
  require(block > 0 && x.size(1) % block == 0 && x.size(2) % block == 0, "shape {} does not divide into blocks of {}",
          in[0].shape(), block);
  const int64_t rows = x.size(1) / block;
  const int64_t columns = x.size(2) / block;
  Array cells = x.reshape({x.size(0) * rows, block, columns, block * x.size(3)}).move_axis(1, 2);
  cells = cells.reshape({x.size(0), rows, columns, block * block, x.size(3)});
  if (in.attributes.choice("mode", "DCR CRD") == 1) cells = cells.move_axis(3, 4);
  return cells.flatten(3, 5).move_axis(3, 1);
}

Array range(Expansion& in) {
  const double start = in.number(0);
  const double step = in.number(2);
  double length = in.number(1) - start;
  if (in[0].dtype() == DType::int64 && in[1].dtype() == DType::int64) {
    const auto exact = [&](size_t position) {
      return static_cast<__int128>(*in.editor[in[position].id].data<int64_t>());
    };
    length = static_cast<double>(exact(1) - exact(0));
  }
  const double count = std::max(std::ceil(length / step), 0.0);
  require(count <= max_elements, "steps of {} do not lead from {} to {}", step, start, in.number(1));
  // In the tensor's own type, since float64 does not hold every int64.
  return iota(in.editor, static_cast<int64_t>(count)).cast(in[0].dtype()) * in[2].reshape({}) + in[0].reshape({});
}

/// For each element of the last two axes of `x`, its column minus its row.
Array diagonal_numbers(Array x) { return iota(*x.editor, x.size(-1)) - iota(*x.editor, x.size(-2)).unsqueeze(1); }

Array triangle(Expansion& in) {
  const Array offsets = diagonal_numbers(in[0]);
  const Array k = in.has(1) ? in[1].reshape({}) : offsets.scalar(0);
  return (in.attributes.flag("upper", true) ? offsets >= k : offsets <= k).where(in[0], in[0].scalar(0));
}

Array eye_like(Expansion& in) {
  const auto k = static_cast<double>(in.attributes.integer("k", 0));
  return diagonal_numbers(in[0].of_rank(2, "input")).equals(k).cast(in.result().dtype);
}

void read_eye_like(NodeReader& in) {
  in.defer(in.attributes.has("dtype") ? std::optional(dtype_from(in.attributes.integer("dtype"))) : std::nullopt);
  in.outputs[0] = in.graph.widened(in.outputs[0]);
}

Array reverse_sequence(Expansion& in) {
  return in.emit(ReverseSequence(in.attributes.integer("time_axis", 0), in.attributes.integer("batch_axis", 1)),
                 {in[0], in[1]});
}

}  // namespace

constinit const OpTable shape_ops{
    {"Constant", nullptr, read_constant},
    {"Identity", nullptr, [](NodeReader& in) { in.outputs = {in.input(0)}; }},
    {"ConstantOfShape", [](Expansion& in) { return in[1].reshape({}).broadcast_to(Shape(in.integers(0))); },
     read_constant_of_shape, Type::of_input_1},
    {"Shape", shape_of, nullptr, Type::int64},
    {"Size", [](Expansion& in) { return iota(in.editor, 0).scalar(static_cast<double>(in[0].elements())); }, nullptr,
     Type::int64},
    {.names = "Reshape", .expand = reshape, .takes_quantized = true},
    {.names = "Flatten", .expand = flatten, .takes_quantized = true},
    {.names = "Squeeze", .expand = squeeze, .takes_quantized = true},
    {.names = "Unsqueeze", .expand = unsqueeze, .takes_quantized = true},
    {.names = "Transpose",
     .expand = [](Expansion& in) { return in[0].transpose(permutation(in.attributes, in[0].rank())); },
     .read = read_transpose,
     .takes_quantized = true},
    {.names = "Concat", .expand = concat, .takes_quantized = true},
    {.names = "Split", .expand = split, .takes_quantized = true},
    {.names = "Slice", .expand = slice, .takes_quantized = true},
    {.names = "Pad", .expand = pad, .takes_quantized = true},
    {.names = "DepthToSpace", .expand = depth_to_space, .takes_quantized = true},
    {.names = "SpaceToDepth", .expand = space_to_depth, .takes_quantized = true},
    {"CenterCropPad", center_crop_pad},
    {"Expand", [](Expansion& in) { return in[0].broadcast_to(broadcast(in[0].shape(), Shape(in.integers(1)))); }},
    {"Tile",
     [](Expansion& in) {
       return in.emit(Tile(), {in[0], in[1]});
     }},
    {"Range", range},
    {"Trilu", triangle},
    {"EyeLike", eye_like, read_eye_like},
    {"ReverseSequence", reverse_sequence},
};

}  // namespace junco::onnx
