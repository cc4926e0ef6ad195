// Neural network layers: convolutions, matrix products, pooling, resizing, normalisation and embeddings.

#include "base/fail.h"
#include "formats/tflite/builtins.h"
#include "formats/tflite/op_table.h"
#include "ops/nn/conv.h"
#include "ops/nn/conv3d.h"
#include "ops/nn/embedding_lookup.h"
#include "ops/nn/local_response_norm.h"
#include "ops/nn/lsh_projection.h"
#include "ops/nn/matmul.h"
#include "ops/nn/normalize_rows.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"

namespace junco::tflite {
namespace {

Padding padding_of(fb::Padding padding) { return padding == fb::Padding::SAME ? Padding::same : Padding::valid; }

template <typename Table>
Window window_of(const Table& options) {
  Window window{{.stride = options.stride_h()}, {.stride = options.stride_w()}};
  if constexpr (requires { options.dilation_h_factor(); }) {
    window.y.dilation = options.dilation_h_factor();
    window.x.dilation = options.dilation_w_factor();
  }
  return window;
}

/// Whether the layer has 8-bit weights and float activations.
bool is_hybrid(const OpWriter& out) { return out.type(0).is_float() && out.type(1).is_byte(); }

template <typename Table, bool Depthwise>
void read_conv(OpReader& in) {
  const auto& conv = in.options<Table>();
  if (!Depthwise) in.make_hybrid_weights_signed();
  in.use_layer(Conv(window_of(conv), Depthwise, padding_of(conv.padding())));
}

template <bool Depthwise>
bool write_conv(OpWriter& out, const Conv& op) {
  const Shape image = out.shape(0), filter = out.shape(1);
  const Window window = op.window_for(image, filter);
  const std::optional<fb::Padding> padding = padding_mode(window, image, filter[1], filter[2]);
  if (op.depthwise != Depthwise || !padding) return false;
  const auto& [y, x] = window;
  const bool per_channel = out.type(1).quantization.per_axis();
  if (Depthwise) {
    return out.emit(fb::CreateDepthwiseConv2DOptions(out.builder, *padding, narrow(x.stride), narrow(y.stride),
                                                     narrow(filter[3] / image[3]), out.fuse_activation(),
                                                     narrow(x.dilation), narrow(y.dilation)),
                    is_hybrid(out) ? (per_channel ? 6 : 4) : (x.dilation * y.dilation > 1 ? 2 : 1));
  }
  const int version = filter[3] != image[3] ? 6 : is_hybrid(out) ? (per_channel ? 5 : 2) : 1;
  return out.emit(fb::CreateConv2DOptions(out.builder, *padding, narrow(x.stride), narrow(y.stride),
                                          out.fuse_activation(), narrow(x.dilation), narrow(y.dilation)),
                  version);
}

void read_transpose_conv(OpReader& in) {
  const auto& conv = in.options<fb::TransposeConvOptions>();
  in.reorder_inputs({2, 1, 3, 0});
  in.use_layer(PaddedTransposeConv(window_of(conv), padding_of(conv.padding())));
}

bool write_transpose_conv(OpWriter& out, const TransposeConv& op) {
  const auto& [y, x] = op.window;
  const std::optional<fb::Padding> padding = padding_mode(out.graph, out.node, op);
  if (y.dilation != 1 || x.dilation != 1 || !padding) return false;
  std::vector inputs{out.sizes(out.result().shape), out.input(1), out.input(0)};
  if (out.input(2) != no_value) inputs.push_back(out.input(2));
  const fb::Activation fused = out.fuse_activation();
  const auto options = fb::CreateTransposeConvOptions(out.builder, *padding, narrow(x.stride), narrow(y.stride), fused);
  return out.emit_with(inputs, options, fused != fb::Activation::NONE ? 4 : out.input(2) != no_value ? 3 : 1, 2);
}

Conv3d conv3d_of(OpReader& in) {
  const auto& conv = in.options<fb::Conv3DOptions>();
  return {{conv.stride_d(), conv.dilation_d_factor()}, window_of(conv), padding_of(conv.padding())};
}

void read_transpose_conv3d(OpReader& in) {
  in.reorder_inputs({2, 1, 3, 0});
  in.use_layer(TransposeConv3d(conv3d_of(in)));
}

void read_fully_connected(OpReader& in) {
  const auto& options = in.options<fb::FullyConnectedOptions>();
  const bool shuffled = options.weights_format() == 1;
  require_support(shuffled || options.weights_format() == 0, "weights in format {}", int{options.weights_format()});
  require_support(flatbuffers::VectorLength(options.quant_spec()) == 0, "a custom quantisation recipe (quant_spec)");
  // LiteRT applies it to some types and refuses it for the others.
  require_support(in.activation != fb::Activation::TANH, "a fused tanh");
  // The second output is only a scratch buffer.
  if (shuffled && in.node.outputs.size() == 2) in.node.outputs.pop_back();
  in.make_hybrid_weights_signed();
  in.use_layer(FullyConnected(options.keep_num_dims(), shuffled));
}

/// LiteRT multiplies uint8 only by uint8.
bool mixes_uint8(const OpWriter& out) {
  return (out.type(0).dtype == DType::uint8) != (out.type(1).dtype == DType::uint8);
}

bool write_fully_connected(OpWriter& out, const MatMul& /*op*/) {
  if (mixes_uint8(out) || !is_fully_connected(out.graph, out.node)) return false;
  const bool keep_dims = out.shape(0).rank() > 2;
  const int version = out.type(1).quantization.per_axis() ? 12 : is_hybrid(out) ? 9 : keep_dims ? 5 : 1;
  const auto options =
      fb::CreateFullyConnectedOptions(out.builder, out.fuse_activation(), 0, keep_dims, is_hybrid(out));
  return out.emit_with({out.input(0), out.input(1), out.input(2)}, options, version);
}

void read_batch_matmul(OpReader& in) {
  const auto& options = in.options<fb::BatchMatMulOptions>();
  in.use_layer(BatchMatMul(options.adj_x(), options.adj_y()));
}

bool write_batch_matmul(OpWriter& out, const MatMul& op) {
  if (mixes_uint8(out) || is_fully_connected(out.graph, out.node) || out.input(2) != no_value) return false;
  const auto options = fb::CreateBatchMatMulOptions(out.builder, false, op.transpose_b, is_hybrid(out));
  return out.emit_with({out.input(0), out.input(1)}, options, is_hybrid(out) ? 4 : 1);
}

Pool pool_of(OpReader& in, ReduceKind kind) {
  const auto& pool = in.options<fb::Pool2DOptions>();
  return {kind, pool.filter_height(), pool.filter_width(), window_of(pool), padding_of(pool.padding())};
}

template <ReduceKind Kind>
void read_pool(OpReader& in) {
  in.use_layer(pool_of(in, Kind));
}

bool write_pool(OpWriter& out, const Pool& op) {
  if (out.row->code != (op.kind == ReduceKind::mean ? AVERAGE_POOL_2D : MAX_POOL_2D)) return false;
  const Window window = op.window_for(out.shape(0));
  const std::optional<fb::Padding> padding = padding_mode(window, out.shape(0), op.height, op.width);
  if (window.y.dilation != 1 || window.x.dilation != 1 || !padding) return false;
  return out.emit(fb::CreatePool2DOptions(out.builder, *padding, narrow(window.x.stride), narrow(window.y.stride),
                                          narrow(op.width), narrow(op.height), out.fuse_activation()));
}

template <typename Table, bool Bilinear>
void read_resize(OpReader& in) {
  in.use_layer(ResizeTo({Bilinear, in.options<Table>().align_corners(), in.options<Table>().half_pixel_centers()}));
}

bool write_resize(OpWriter& out, const Resize& op) {
  const auto [bilinear, corners, centers] = op.sampling;
  if (bilinear != (out.row->code == RESIZE_BILINEAR)) return false;
  const Options options = bilinear ? Options(fb::CreateResizeBilinearOptions(out.builder, corners, centers))
                                   : Options(fb::CreateResizeNearestNeighborOptions(out.builder, corners, centers));
  const int version = centers || (corners && !bilinear) ? 3 : 1;
  return out.emit_with({out.input(0), out.sizes({op.height, op.width})}, options, version);
}

void read_softmax(OpReader& in) {
  const float beta = in.options<fb::SoftmaxOptions>().beta();
  beta < 0 ? in.use_layer(Softmin(beta)) : in.use_layer(Softmax(beta));
}

bool write_softmax(OpWriter& out, const Softmax& op) {
  return out.emit(fb::CreateSoftmaxOptions(out.builder, op.beta));
}

void read_l2_normalization(OpReader& in) {
  in.activation = options_of<fb::L2NormOptions>(in.op).fused_activation_function();
  in.use_layer(NormalizeRows(NormalizeRows::Kind::l2_normalize));
}

void read_local_response_norm(OpReader& in) {
  const auto& options = in.options<fb::LocalResponseNormalizationOptions>();
  in.use_layer(LocalResponseNorm(options.radius(), options.bias(), options.alpha(), options.beta()));
}

void read_embedding(OpReader& in) {
  if (!in.node.outputs.empty() && in.graph[in.node.output()].type.is_float()) in.make_signed(in.node.input(1));
  in.use(EmbeddingLookup());  // `use_layer` would widen a whole float16 table.
}

void read_sparse_embedding(OpReader& in) {
  using Divisor = SparseEmbeddingLookup::Divisor;
  const fb::CombinerType combiner = in.options<fb::EmbeddingLookupSparseOptions>().combiner();
  in.use_layer(SparseEmbeddingLookup(combiner == fb::CombinerType::MEAN    ? Divisor::sum
                                     : combiner == fb::CombinerType::SQRTN ? Divisor::length
                                                                           : Divisor::none));
}

void read_lsh_projection(OpReader& in) {
  in.use_layer(LshProjection(in.options<fb::LSHProjectionOptions>().type() == fb::LSHProjectionType::SPARSE));
}

constexpr OpRow nn_rows[] = {
    {CONV_2D, read_conv<fb::Conv2DOptions, false>, writes<write_conv<false>>, "f32 i8:3 u8 i16:4"},
    {DEPTHWISE_CONV_2D, read_conv<fb::DepthwiseConv2DOptions, true>, writes<write_conv<true>>, "f32 i8:3 u8 i16:5"},
    {TRANSPOSE_CONV, read_transpose_conv, writes<write_transpose_conv>, "f32 i8:2 u8 i16"},
    {CONV_3D, [](OpReader& in) { in.use_layer(conv3d_of(in)); }},
    {CONV_3D_TRANSPOSE, read_transpose_conv3d},
    {FULLY_CONNECTED, read_fully_connected, writes<write_fully_connected>, "f32 i8:4 u8 i16:7"},
    {BATCH_MATMUL, read_batch_matmul, writes<write_batch_matmul>, "f32 i8:2 i16:3"},
    {AVERAGE_POOL_2D, read_pool<ReduceKind::mean>, writes<write_pool>, "f32 i8:2 u8 i16:3"},
    {MAX_POOL_2D, read_pool<ReduceKind::maximum>, writes<write_pool>, "f32 i8:2 u8 i16:3"},
    {L2_POOL_2D, [](OpReader& in) { in.use_layer(L2Pool(pool_of(in, ReduceKind::mean))); }},
    {RESIZE_BILINEAR, read_resize<fb::ResizeBilinearOptions, true>, writes<write_resize>, "f32 i8:2 u8 i16:4"},
    {RESIZE_NEAREST_NEIGHBOR, read_resize<fb::ResizeNearestNeighborOptions, false>, writes<write_resize>,
     "f32 i8:2 u8 i16:4"},
    {SOFTMAX, read_softmax, writes<write_softmax>, "f32 i8:2 u8 i16:3"},
    {LOG_SOFTMAX, [](OpReader& in) { in.use_layer(NormalizeRows(NormalizeRows::Kind::log_softmax)); }},
    {L2_NORMALIZATION, read_l2_normalization},
    {LOCAL_RESPONSE_NORMALIZATION, read_local_response_norm},
    {EMBEDDING_LOOKUP, read_embedding},
    {EMBEDDING_LOOKUP_SPARSE, read_sparse_embedding},
    {LSH_PROJECTION, read_lsh_projection},
};

}  // namespace

constinit const OpFamily nn_ops{"Layers", nn_rows};

}  // namespace junco::tflite
