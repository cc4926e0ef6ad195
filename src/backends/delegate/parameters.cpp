#include "backends/delegate/parameters.h"

#include <cstring>

#include "formats/tflite/abi.h"

namespace junco::delegate {
namespace {

namespace fb = tflite::fb;
using tflite::Code;
using tflite::options_of;

/// The ops that have no struct.
constexpr std::array plain_ops{Code::ABS,
                               Code::ADD_N,
                               Code::ATAN2,
                               Code::BATCH_TO_SPACE_ND,
                               Code::BITCAST,
                               Code::BITWISE_XOR,
                               Code::BROADCAST_TO,
                               Code::CEIL,
                               Code::COMPLEX_ABS,
                               Code::COS,
                               Code::CUSTOM,
                               Code::DEQUANTIZE,
                               Code::DYNAMIC_UPDATE_SLICE,
                               Code::ELU,
                               Code::EMBEDDING_LOOKUP,
                               Code::EQUAL,
                               Code::EXP,
                               Code::EXPAND_DIMS,
                               Code::FILL,
                               Code::FLOOR,
                               Code::FLOOR_DIV,
                               Code::FLOOR_MOD,
                               Code::GATHER_ND,
                               Code::GREATER,
                               Code::GREATER_EQUAL,
                               Code::HARD_SWISH,
                               Code::IMAG,
                               Code::LESS,
                               Code::LESS_EQUAL,
                               Code::LOG,
                               Code::LOGICAL_AND,
                               Code::LOGICAL_NOT,
                               Code::LOGICAL_OR,
                               Code::LOGISTIC,
                               Code::LOG_SOFTMAX,
                               Code::MATRIX_DIAG,
                               Code::MATRIX_SET_DIAG,
                               Code::MAXIMUM,
                               Code::MINIMUM,
                               Code::NEG,
                               Code::NOT_EQUAL,
                               Code::PAD,
                               Code::PADV2,
                               Code::POW,
                               Code::PRELU,
                               Code::QUANTIZE,
                               Code::REAL,
                               Code::RELU,
                               Code::RELU6,
                               Code::RELU_0_TO_1,
                               Code::RELU_N1_TO_1,
                               Code::REVERSE_V2,
                               Code::RFFT2D,
                               Code::RIGHT_SHIFT,
                               Code::ROUND,
                               Code::RSQRT,
                               Code::SCATTER_ND,
                               Code::SELECT,
                               Code::SELECT_V2,
                               Code::SIGN,
                               Code::SIN,
                               Code::SLICE,
                               Code::SPACE_TO_BATCH_ND,
                               Code::SQRT,
                               Code::SQUARE,
                               Code::SQUARED_DIFFERENCE,
                               Code::TANH,
                               Code::TILE,
                               Code::TOPK_V2,
                               Code::TRANSPOSE,
                               Code::ZEROS_LIKE};

/// As `quantized_bias_type`, it says that the bias has whatever type its tensor has.
constexpr int any_bias = tflite::c_type_of(DType::float32);

/// A list of up to eight numbers, and then its length.
struct ShortList {
  std::array<int32_t, 8> numbers{};
  int32_t count = 0;
};

// C's enumerations are ints. Those of padding start with "unknown".
int32_t field(fb::Padding padding) { return padding == fb::Padding::SAME ? 1 : 2; }
int32_t field(fb::MirrorPadMode mode) { return mode == fb::MirrorPadMode::REFLECT ? 1 : 2; }
int32_t field(fb::Activation activation) { return static_cast<int32_t>(activation); }
int32_t field(DType dtype) { return tflite::c_type_of(dtype); }
int32_t field(int32_t number) { return number; }
float field(float number) { return number; }
bool field(bool flag) { return flag; }

template <typename T>
void append(Parameters& parameters, const T& value) {
  parameters.size += -parameters.size % alignof(T);
  std::memcpy(&parameters.bytes[parameters.size], &value, sizeof value);
  parameters.size += sizeof value;
}

/// A C struct of these fields.
template <typename... Fields>
Parameters pack(Fields... fields) {
  Parameters parameters;
  (append(parameters, field(fields)), ...);
  return parameters;
}

template <typename Numbers>
std::optional<Parameters> pack_list(const Numbers& numbers) {
  ShortList list{.count = static_cast<int32_t>(numbers.end() - numbers.begin())};
  if (list.count > std::ssize(list.numbers)) return std::nullopt;
  std::ranges::copy(numbers, list.numbers.begin());
  Parameters parameters;
  append(parameters, list);
  return parameters;
}

std::optional<Parameters> layer_parameters(Code code, const fb::Operator& op, const Graph& graph, const Node& node) {
  switch (code) {
    case Code::CONV_2D: {
      const auto& conv = options_of<fb::Conv2DOptions>(op);
      return pack(conv.padding(), conv.stride_w(), conv.stride_h(), conv.fused_activation_function(),
                  conv.dilation_w_factor(), conv.dilation_h_factor(), any_bias);
    }
    case Code::DEPTHWISE_CONV_2D: {
      const auto& conv = options_of<fb::DepthwiseConv2DOptions>(op);
      // The file's own multiplier is unchecked, and some converters wrote 0.
      const auto multiplier = static_cast<int32_t>(graph[node.output()].shape.back() /
                                                   std::max<int64_t>(graph[node.inputs[0]].shape.back(), 1));
      return pack(conv.padding(), conv.stride_w(), conv.stride_h(), multiplier, conv.fused_activation_function(),
                  conv.dilation_w_factor(), conv.dilation_h_factor());
    }
    case Code::TRANSPOSE_CONV: {
      const auto& conv = options_of<fb::TransposeConvOptions>(op);
      return pack(conv.padding(), conv.stride_w(), conv.stride_h(), conv.fused_activation_function(), any_bias);
    }
    case Code::CONV_3D:
    case Code::CONV_3D_TRANSPOSE: {
      const auto& conv = options_of<fb::Conv3DOptions>(op);
      return pack(conv.padding(), conv.stride_w(), conv.stride_h(), conv.stride_d(), conv.dilation_w_factor(),
                  conv.dilation_h_factor(), conv.dilation_d_factor(), conv.fused_activation_function());
    }
    case Code::AVERAGE_POOL_2D:
    case Code::L2_POOL_2D:
    case Code::MAX_POOL_2D: {
      const auto& pool = options_of<fb::Pool2DOptions>(op);
      return pack(pool.padding(), pool.stride_w(), pool.stride_h(), pool.filter_width(), pool.filter_height(),
                  pool.fused_activation_function());
    }
    case Code::FULLY_CONNECTED: {
      const auto& layer = options_of<fb::FullyConnectedOptions>(op);
      return pack(layer.fused_activation_function(), int32_t{layer.weights_format()}, layer.keep_num_dims(),
                  layer.asymmetric_quantize_inputs(), any_bias);
    }
    case Code::BATCH_MATMUL: {
      const auto& product = options_of<fb::BatchMatMulOptions>(op);
      return pack(product.adj_x(), product.adj_y(), product.asymmetric_quantize_inputs());
    }
    case Code::RESIZE_BILINEAR: {
      const auto& resize = options_of<fb::ResizeBilinearOptions>(op);
      return pack(resize.align_corners(), resize.half_pixel_centers());
    }
    case Code::RESIZE_NEAREST_NEIGHBOR: {
      const auto& resize = options_of<fb::ResizeNearestNeighborOptions>(op);
      return pack(resize.align_corners(), resize.half_pixel_centers());
    }
    case Code::LOCAL_RESPONSE_NORMALIZATION: {
      const auto& norm = options_of<fb::LocalResponseNormalizationOptions>(op);
      return pack(norm.radius(), norm.bias(), norm.alpha(), norm.beta());
    }
    case Code::L2_NORMALIZATION: return pack(options_of<fb::L2NormOptions>(op).fused_activation_function());
    case Code::SOFTMAX: return pack(options_of<fb::SoftmaxOptions>(op).beta());
    default: return std::nullopt;
  }
}

std::optional<Parameters> recurrent_parameters(Code code, const fb::Operator& op) {
  switch (code) {
    case Code::LSTM: {
      const auto& cell = options_of<fb::LSTMOptions>(op);
      return pack(cell.fused_activation_function(), cell.cell_clip(), cell.proj_clip(),
                  int32_t{cell.kernel_type() == fb::LSTMKernelType::BASIC}, cell.asymmetric_quantize_inputs());
    }
    case Code::UNIDIRECTIONAL_SEQUENCE_LSTM: {
      const auto& layer = options_of<fb::UnidirectionalSequenceLSTMOptions>(op);
      return pack(layer.fused_activation_function(), layer.cell_clip(), layer.proj_clip(), layer.time_major(),
                  layer.asymmetric_quantize_inputs(), layer.diagonal_recurrent_tensors());
    }
    case Code::BIDIRECTIONAL_SEQUENCE_LSTM: {
      const auto& layer = options_of<fb::BidirectionalSequenceLSTMOptions>(op);
      return pack(layer.fused_activation_function(), layer.cell_clip(), layer.proj_clip(), layer.merge_outputs(),
                  layer.time_major(), layer.asymmetric_quantize_inputs());
    }
    case Code::RNN: {
      const auto& cell = options_of<fb::RNNOptions>(op);
      return pack(cell.fused_activation_function(), cell.asymmetric_quantize_inputs());
    }
    case Code::UNIDIRECTIONAL_SEQUENCE_RNN: {
      const auto& layer = options_of<fb::SequenceRNNOptions>(op);
      return pack(layer.time_major(), layer.fused_activation_function(), layer.asymmetric_quantize_inputs());
    }
    case Code::BIDIRECTIONAL_SEQUENCE_RNN: {
      const auto& layer = options_of<fb::BidirectionalSequenceRNNOptions>(op);
      return pack(layer.time_major(), layer.fused_activation_function(), layer.merge_outputs(),
                  layer.asymmetric_quantize_inputs());
    }
    case Code::SVDF: {
      const auto& filter = options_of<fb::SVDFOptions>(op);
      return pack(filter.rank(), filter.fused_activation_function(), filter.asymmetric_quantize_inputs());
    }
    default: return std::nullopt;
  }
}

std::optional<Parameters> arithmetic_parameters(Code code, const fb::Operator& op, const Graph& graph,
                                                const Node& node) {
  switch (code) {
    case Code::ADD: {
      const auto& sum = options_of<fb::AddOptions>(op);
      return pack(sum.fused_activation_function(), op.builtin_options() != nullptr && sum.pot_scale_int16());
    }
    case Code::SUB: {
      const auto& difference = options_of<fb::SubOptions>(op);
      return pack(difference.fused_activation_function(),
                  op.builtin_options() != nullptr && difference.pot_scale_int16());
    }
    case Code::MUL: return pack(options_of<fb::MulOptions>(op).fused_activation_function());
    case Code::DIV: return pack(options_of<fb::DivOptions>(op).fused_activation_function());
    case Code::LEAKY_RELU: return pack(options_of<fb::LeakyReluOptions>(op).alpha());
    case Code::GELU: return pack(options_of<fb::GeluOptions>(op).approximate());
    case Code::CAST: return pack(graph[node.inputs[0]].dtype(), graph[node.output()].dtype());
    case Code::FAKE_QUANT: {
      const auto& range = options_of<fb::FakeQuantOptions>(op);
      return pack(range.min(), range.max(), range.num_bits(), range.narrow_range());
    }
    case Code::MEAN:
    case Code::REDUCE_ALL:
    case Code::REDUCE_ANY:
    case Code::REDUCE_MAX:
    case Code::REDUCE_MIN:
    case Code::REDUCE_PROD:
    case Code::SUM: return pack(options_of<fb::ReducerOptions>(op).keep_dims());
    case Code::ARG_MAX:
    case Code::ARG_MIN: return pack(graph[node.output()].dtype());
    case Code::CUMSUM: {
      const auto& sum = options_of<fb::CumsumOptions>(op);
      return pack(sum.exclusive(), sum.reverse());
    }
    default: return std::nullopt;
  }
}

/// Counts and shapes come from the operands, which have been checked, and not from the file's options.
std::optional<Parameters> movement_parameters(Code code, const fb::Operator& op, const Graph& graph, const Node& node) {
  const auto inputs = static_cast<int32_t>(node.inputs.size());
  const auto outputs = static_cast<int32_t>(node.outputs.size());
  switch (code) {
    case Code::RESHAPE: return pack_list(graph[node.output()].shape);
    case Code::SQUEEZE: return pack_list(copy_of<int32_t>(options_of<fb::SqueezeOptions>(op).squeeze_dims()));
    case Code::CONCATENATION: {
      const auto& join = options_of<fb::ConcatenationOptions>(op);
      return pack(join.axis(), join.fused_activation_function());
    }
    case Code::PACK: return pack(inputs, options_of<fb::PackOptions>(op).axis());
    case Code::UNPACK: return pack(outputs, options_of<fb::UnpackOptions>(op).axis());
    case Code::SPLIT:
    case Code::SPLIT_V: return pack(outputs);
    case Code::STRIDED_SLICE: {
      const auto& slice = options_of<fb::StridedSliceOptions>(op);
      return pack(slice.begin_mask(), slice.end_mask(), slice.ellipsis_mask(), slice.new_axis_mask(),
                  slice.shrink_axis_mask(), slice.offset());
    }
    case Code::GATHER: {
      const auto& gather = options_of<fb::GatherOptions>(op);
      return pack(gather.axis(), gather.batch_dims());
    }
    case Code::REVERSE_SEQUENCE: {
      const auto& reverse = options_of<fb::ReverseSequenceOptions>(op);
      return pack(reverse.seq_dim(), reverse.batch_dim());
    }
    case Code::MIRROR_PAD: return pack(options_of<fb::MirrorPadOptions>(op).mode());
    case Code::SPACE_TO_DEPTH: return pack(options_of<fb::SpaceToDepthOptions>(op).block_size());
    case Code::DEPTH_TO_SPACE: return pack(options_of<fb::DepthToSpaceOptions>(op).block_size());
    case Code::ONE_HOT: return pack(options_of<fb::OneHotOptions>(op).axis());
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Parameters> parameters_of(Code code, const fb::Operator& op, const Graph& graph, const Node& node) {
  if (std::ranges::count(plain_ops, code) > 0) return Parameters();
  for (const auto family : {layer_parameters, arithmetic_parameters, movement_parameters}) {
    if (std::optional<Parameters> found = family(code, op, graph, node)) return found;
  }
  return recurrent_parameters(code, op);
}

}  // namespace junco::delegate
