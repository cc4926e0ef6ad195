#include "formats/tflite/operators.h"

#include <cmath>

#include "base/fail.h"
#include "formats/tflite/custom_operators.h"
#include "ops/binary.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/fourier.h"
#include "ops/gather.h"
#include "ops/lstm.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/unary.h"

namespace junco::tflite {
namespace {

using Code = fb::BuiltinOperator;

Code builtin_code(const fb::OperatorCode& code) {
  return std::max(code.builtin_code(), static_cast<Code>(code.deprecated_builtin_code()));
}

std::optional<Unary> activation_of(fb::Activation activation, bool in_cell = false) {
  switch (activation) {
    case fb::Activation::NONE: return std::nullopt;
    case fb::Activation::RELU: return Unary(UnaryKind::clamp, 0, INFINITY);
    case fb::Activation::RELU_N1_TO_1: return Unary(UnaryKind::clamp, -1, 1);
    case fb::Activation::RELU6: return Unary(UnaryKind::clamp, 0, 6);
    // Outside a recurrent cell, LiteRT's kernels ignore a fused tanh.
    case fb::Activation::TANH: return in_cell ? std::optional(Unary(UnaryKind::tanh)) : std::nullopt;
    default: fail(ErrorCategory::unsupported, "activation {}", static_cast<int>(activation));
  }
}

Padding padding_of(fb::Padding padding) { return padding == fb::Padding::SAME ? Padding::same : Padding::valid; }

template <typename Options>
Window window_of(const Options& options) {
  Window window{{.stride = options.stride_h()}, {.stride = options.stride_w()}};
  if constexpr (requires { options.dilation_h_factor(); }) {
    window.y.dilation = options.dilation_h_factor();
    window.x.dilation = options.dilation_w_factor();
  }
  return window;
}

/// Gives a node the op that a builtin op of the file stands for.
class BuiltinReader {
 public:
  BuiltinReader(const FileOperator& source, const Graph& graph, Node& node)
      : source_(source), graph_(graph), node_(node) {}

  /// Leaves the node without an op if the code is unknown. Returns the activation that is fused into the file's op.
  std::optional<Unary> read(Code code) {
    read_elementwise(code);
    read_layer(code);
    read_movement(code);
    return activation_of(activation_);
  }

 private:
  template <typename T>
  void use(T op) {
    node_.op = std::make_shared<const T>(std::move(op));
  }

  /// The op's options; all defaults if it has none.
  template <typename Options>
  const Options& options() {
    // A vtable of no fields, then a table that points back at it.
    alignas(4) static constexpr std::array<uint8_t, 8> empty{4, 0, 4, 0, 4, 0, 0, 0};
    const bool present = source_.op.builtin_options_type() == fb::BuiltinOptionsTraits<Options>::enum_value &&
                         source_.op.builtin_options() != nullptr;
    const auto& found = *static_cast<const Options*>(present ? source_.op.builtin_options() : &empty[4]);
    if constexpr (requires { found.fused_activation_function(); }) activation_ = found.fused_activation_function();
    return found;
  }

  template <typename Options>
  void use_arithmetic(BinaryKind kind) {
    options<Options>();
    use(Binary(kind));
  }

  template <typename Options>
  void use_conv(bool depthwise) {
    const auto& conv = options<Options>();
    use(Conv(window_of(conv), depthwise, padding_of(conv.padding())));
  }

  template <typename Options>
  void use_resize(bool bilinear) {
    use(ResizeTo({bilinear, options<Options>().align_corners(), options<Options>().half_pixel_centers()}));
  }

  void use_pool(ReduceKind kind) {
    const auto& pool = options<fb::Pool2DOptions>();
    use(Pool(kind, pool.filter_height(), pool.filter_width(), window_of(pool), padding_of(pool.padding())));
  }

  void use_reduce(ReduceKind kind) { use(ReduceAxes(kind, options<fb::ReducerOptions>().keep_dims())); }

  void reorder_inputs(std::initializer_list<size_t> positions) {
    std::vector<ValueId> inputs;
    for (const size_t position : positions) inputs.push_back(node_.input(position));
    node_.inputs = inputs;
  }

  void use_lstm() {
    const auto& lstm = options<fb::UnidirectionalSequenceLSTMOptions>();
    require_support(!lstm.diagonal_recurrent_tensors(), "diagonal recurrent weights");
    // This op's activation acts inside the cell.
    Lstm::Settings settings{activation_of(std::exchange(activation_, fb::Activation::NONE), true), lstm.cell_clip(),
                            lstm.proj_clip(), lstm.time_major()};
    if (source_.intermediates.size() > Lstm::gates) {
      const auto quantization = [&](int position) { return graph_[source_.intermediates[position]].type.quantization; };
      for (int gate = 0; gate < Lstm::gates; ++gate) settings.gate_scales[gate] = quantization(gate).scale();
      settings.hidden = quantization(Lstm::gates);
    }
    node_.inputs.resize(Lstm::of_gate(Lstm::norm_weights, Lstm::gates), no_value);
    use(Lstm(settings));
  }

  void read_elementwise(Code code) {
    switch (code) {
      case Code::ABS: return use(Unary(UnaryKind::abs));
      case Code::CEIL: return use(Unary(UnaryKind::ceil));
      case Code::COS: return use(Unary(UnaryKind::cos));
      case Code::ELU: return use(Unary(UnaryKind::elu));
      case Code::EXP: return use(Unary(UnaryKind::exp));
      case Code::FLOOR: return use(Unary(UnaryKind::floor));
      case Code::GELU:
        return use(Unary(options<fb::GeluOptions>().approximate() ? UnaryKind::gelu_tanh : UnaryKind::gelu));
      case Code::HARD_SWISH: return use(Unary(UnaryKind::hard_swish));
      case Code::LEAKY_RELU: return use(Unary(UnaryKind::leaky_relu, options<fb::LeakyReluOptions>().alpha()));
      case Code::LOG: return use(Unary(UnaryKind::log));
      case Code::LOGICAL_NOT: return use(Unary(UnaryKind::logical_not));
      case Code::LOGISTIC: return use(Unary(UnaryKind::logistic));
      case Code::NEG: return use(Unary(UnaryKind::negate));
      case Code::RELU: return use(Unary(UnaryKind::clamp, 0, INFINITY));
      case Code::RELU6: return use(Unary(UnaryKind::clamp, 0, 6));
      case Code::RELU_0_TO_1: return use(Unary(UnaryKind::clamp, 0, 1));
      case Code::RELU_N1_TO_1: return use(Unary(UnaryKind::clamp, -1, 1));
      case Code::ROUND: return use(Unary(UnaryKind::round));
      case Code::RSQRT: return use(Unary(UnaryKind::rsqrt));
      case Code::SIN: return use(Unary(UnaryKind::sin));
      case Code::SQRT: return use(Unary(UnaryKind::sqrt));
      case Code::SQUARE: return use(Unary(UnaryKind::square));
      case Code::TANH: return use(Unary(UnaryKind::tanh));

      case Code::ADD: return use_arithmetic<fb::AddOptions>(BinaryKind::add);
      case Code::SUB: return use_arithmetic<fb::SubOptions>(BinaryKind::subtract);
      case Code::MUL: return use_arithmetic<fb::MulOptions>(BinaryKind::multiply);
      case Code::DIV: return use_arithmetic<fb::DivOptions>(BinaryKind::divide);
      case Code::EQUAL: return use(Binary(BinaryKind::equal));
      case Code::FLOOR_DIV: return use(Binary(BinaryKind::floor_divide));
      case Code::FLOOR_MOD: return use(Binary(BinaryKind::floor_modulo));
      case Code::GREATER: return use(Binary(BinaryKind::greater));
      case Code::GREATER_EQUAL: return use(Binary(BinaryKind::greater_equal));
      case Code::LESS: return use(Binary(BinaryKind::less));
      case Code::LESS_EQUAL: return use(Binary(BinaryKind::less_equal));
      case Code::LOGICAL_AND: return use(Binary(BinaryKind::logical_and));
      case Code::LOGICAL_OR: return use(Binary(BinaryKind::logical_or));
      case Code::MAXIMUM: return use(Binary(BinaryKind::maximum));
      case Code::MINIMUM: return use(Binary(BinaryKind::minimum));
      case Code::NOT_EQUAL: return use(Binary(BinaryKind::not_equal));
      case Code::POW: return use(Binary(BinaryKind::power));
      case Code::PRELU: return use(Binary(BinaryKind::prelu));
      case Code::SQUARED_DIFFERENCE: return use(Binary(BinaryKind::squared_difference));
      case Code::SELECT: return use(Select(true));
      case Code::SELECT_V2: return use(Select());

      case Code::CAST: return use(Cast());
      case Code::DEQUANTIZE:
      case Code::QUANTIZE: return use(Convert());
      case Code::COMPLEX_ABS: return use(ComplexPart(ComplexPart::Kind::magnitude));
      case Code::IMAG: return use(ComplexPart(ComplexPart::Kind::imaginary));
      case Code::REAL: return use(ComplexPart(ComplexPart::Kind::real));
      default: return;
    }
  }

  void read_layer(Code code) {
    switch (code) {
      case Code::CONV_2D: return use_conv<fb::Conv2DOptions>(false);
      case Code::DEPTHWISE_CONV_2D: return use_conv<fb::DepthwiseConv2DOptions>(true);
      case Code::TRANSPOSE_CONV: {
        const auto& conv = options<fb::TransposeConvOptions>();
        reorder_inputs({2, 1, 3, 0});
        return use(PaddedTransposeConv(window_of(conv), padding_of(conv.padding())));
      }
      case Code::FULLY_CONNECTED:
        require_support(options<fb::FullyConnectedOptions>().weights_format() == 0, "shuffled weights");
        return use(FullyConnected(options<fb::FullyConnectedOptions>().keep_num_dims()));
      case Code::BATCH_MATMUL:
        return use(BatchMatMul(options<fb::BatchMatMulOptions>().adj_x(), options<fb::BatchMatMulOptions>().adj_y()));
      case Code::UNIDIRECTIONAL_SEQUENCE_LSTM: return use_lstm();
      case Code::AVERAGE_POOL_2D: return use_pool(ReduceKind::mean);
      case Code::MAX_POOL_2D: return use_pool(ReduceKind::maximum);
      case Code::RESIZE_BILINEAR: return use_resize<fb::ResizeBilinearOptions>(true);
      case Code::RESIZE_NEAREST_NEIGHBOR: return use_resize<fb::ResizeNearestNeighborOptions>(false);
      case Code::SOFTMAX: return use(Softmax(options<fb::SoftmaxOptions>().beta()));
      case Code::RFFT2D: return use(RfftOfSize());

      case Code::MEAN: return use_reduce(ReduceKind::mean);
      case Code::SUM: return use_reduce(ReduceKind::sum);
      case Code::REDUCE_PROD: return use_reduce(ReduceKind::product);
      case Code::REDUCE_MAX: return use_reduce(ReduceKind::maximum);
      case Code::REDUCE_MIN: return use_reduce(ReduceKind::minimum);
      case Code::ARG_MAX: return use(ArgReduceAxis(true));
      case Code::ARG_MIN: return use(ArgReduceAxis(false));
      default: return;
    }
  }

  void read_movement(Code code) {
    switch (code) {
      case Code::RESHAPE: return use(ReshapeTo(copy_of<int64_t>(options<fb::ReshapeOptions>().new_shape())));
      case Code::SQUEEZE: return use(Squeeze(copy_of<int64_t>(options<fb::SqueezeOptions>().squeeze_dims())));
      case Code::EXPAND_DIMS: return use(ExpandDims());
      case Code::SHAPE: return use(ShapeOf());
      case Code::DENSIFY: return use(Identity());  // Sparse constants are dense once imported.
      case Code::TRANSPOSE: return use(TransposeTo());
      case Code::DEPTH_TO_SPACE: return use(ShuffleBlocks(true, options<fb::DepthToSpaceOptions>().block_size()));
      case Code::SPACE_TO_DEPTH: return use(ShuffleBlocks(false, options<fb::SpaceToDepthOptions>().block_size()));
      case Code::SLICE: return use(SliceBox());
      case Code::STRIDED_SLICE: {
        const auto& slice = options<fb::StridedSliceOptions>();
        const auto bits = [](int32_t mask) { return static_cast<uint32_t>(mask); };
        return use(StridedSlice({bits(slice.begin_mask()), bits(slice.end_mask()), bits(slice.ellipsis_mask()),
                                 bits(slice.new_axis_mask()), bits(slice.shrink_axis_mask())},
                                slice.offset()));
      }
      case Code::SPLIT: reorder_inputs({1, 0}); return use(Split());
      case Code::SPLIT_V: reorder_inputs({0, 2, 1}); return use(Split());
      case Code::UNPACK: return use(Unpack(options<fb::UnpackOptions>().axis()));
      case Code::CONCATENATION: return use(Join(options<fb::ConcatenationOptions>().axis(), false));
      case Code::PACK: return use(Join(options<fb::PackOptions>().axis(), true));
      case Code::PAD:
      case Code::PADV2: return use(PadBy(PadMode::constant));
      case Code::MIRROR_PAD:
        return use(PadBy(options<fb::MirrorPadOptions>().mode() == fb::MirrorPadMode::REFLECT ? PadMode::reflect
                                                                                              : PadMode::symmetric));
      case Code::GATHER:
        return use(Gather(options<fb::GatherOptions>().axis(), options<fb::GatherOptions>().batch_dims()));
      case Code::GATHER_ND: return use(GatherNd());
      default: return;
    }
  }

  const FileOperator& source_;
  const Graph& graph_;
  Node& node_;
  fb::Activation activation_ = fb::Activation::NONE;
};

/// Old converters labelled the signed 8-bit weights of float layers UINT8, and LiteRT reads them as signed.
void correct_weight_types(Node& node, Graph& graph) {
  const bool has_weights =
      node.as<Conv>() != nullptr || node.as<FullyConnected>() != nullptr || node.as<Lstm>() != nullptr;
  if (!has_weights || node.input(0) == no_value || !graph[node.inputs[0]].type.is_float()) return;
  for (ValueId& id : node.inputs) {
    if (id == no_value || graph[id].dtype() != DType::uint8 || !graph[id].constant) continue;
    Value weights = graph[id];
    weights.type.dtype = DType::int8;
    std::ranges::fill(weights.type.quantization.zero_points, 0);
    id = graph.add(std::move(weights));
  }
}

void require_usable(const FileOperator& source, const std::vector<ValueId>& ids) {
  for (const ValueId id : ids) {
    if (id != no_value) require_support(source.obstacles[id].empty(), "{}", source.obstacles[id]);
  }
}

}  // namespace

std::string op_name(const fb::OperatorCode& code) {
  const Code builtin = builtin_code(code);
  const std::string name =
      builtin == Code::CUSTOM ? flatbuffers::GetString(code.custom_code()) : fb::EnumNameBuiltinOperator(builtin);
  return name.empty() ? text("op {}", static_cast<int>(builtin)) : name;
}

void import_operator(const FileOperator& source, Node node, Graph& graph) {
  std::optional<Unary> activation;
  try {
    const Code code = builtin_code(source.code);
    if (code == Code::CUSTOM) {
      node.op = import_custom_operator(node.origin.name, copy_of<uint8_t>(source.op.custom_options()));
    } else {
      activation = BuiltinReader(source, graph, node).read(code);
    }
    if (node.op) {
      require_usable(source, node.inputs);
      require_usable(source, node.outputs);
      correct_weight_types(node, graph);
    } else {
      node.op = std::make_shared<Opaque>(node.origin.name);
    }
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::unsupported) throw;
    node.op = std::make_shared<Opaque>(text("{} with {}", node.origin.name, error.what()));
  }
  graph.nodes.push_back(node);
  if (activation && node.outputs.size() == 1) {
    // Clamping commutes with rounding, so a node of its own gives the same numbers; back ends fuse it again.
    const ValueId raw = graph.add({graph[node.output()].type, graph[node.output()].shape});
    graph.nodes.back().outputs = {raw};
    graph.nodes.push_back({std::make_shared<Unary>(*activation), {raw}, node.outputs, node.origin});
  }
}

}  // namespace junco::tflite
