// Layers: ops with weights or windows.

#include "base/fail.h"
#include "formats/tflite/operator_reader.h"
#include "ops/conv.h"
#include "ops/fourier.h"
#include "ops/lstm.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/softmax.h"

namespace junco::tflite {
namespace {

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

template <typename Options>
void use_conv(OperatorReader& in, bool depthwise) {
  const auto& conv = in.options<Options>();
  in.use(Conv(window_of(conv), depthwise, padding_of(conv.padding())));
}

template <typename Options>
void use_resize(OperatorReader& in, bool bilinear) {
  in.use(ResizeTo({bilinear, in.options<Options>().align_corners(), in.options<Options>().half_pixel_centers()}));
}

void use_pool(OperatorReader& in, ReduceKind kind) {
  const auto& pool = in.options<fb::Pool2DOptions>();
  in.use(Pool(kind, pool.filter_height(), pool.filter_width(), window_of(pool), padding_of(pool.padding())));
}

void use_lstm(OperatorReader& in) {
  const auto& lstm = in.options<fb::UnidirectionalSequenceLSTMOptions>();
  require_support(!lstm.diagonal_recurrent_tensors(), "diagonal recurrent weights");
  // This op's activation acts inside the cell.
  Lstm::Settings settings{activation_of(std::exchange(in.activation, fb::Activation::NONE), true), lstm.cell_clip(),
                          lstm.proj_clip(), lstm.time_major()};
  if (in.source.intermediates.size() > Lstm::gates) {
    const auto quantization = [&](int position) {
      return in.graph[in.source.intermediates[position]].type.quantization;
    };
    for (int gate = 0; gate < Lstm::gates; ++gate) settings.gate_scales[gate] = quantization(gate).scale();
    settings.hidden = quantization(Lstm::gates);
  }
  in.node.inputs.resize(Lstm::of_gate(Lstm::norm_weights, Lstm::gates), no_value);
  in.use(Lstm(settings));
}

}  // namespace

void read_layer(OperatorReader& in, Code code) {
  switch (code) {
    case Code::CONV_2D: return use_conv<fb::Conv2DOptions>(in, false);
    case Code::DEPTHWISE_CONV_2D: return use_conv<fb::DepthwiseConv2DOptions>(in, true);
    case Code::TRANSPOSE_CONV: {
      const auto& conv = in.options<fb::TransposeConvOptions>();
      in.reorder_inputs({2, 1, 3, 0});
      return in.use(PaddedTransposeConv(window_of(conv), padding_of(conv.padding())));
    }
    case Code::FULLY_CONNECTED:
      require_support(in.options<fb::FullyConnectedOptions>().weights_format() == 0, "shuffled weights");
      return in.use(FullyConnected(in.options<fb::FullyConnectedOptions>().keep_num_dims()));
    case Code::BATCH_MATMUL:
      return in.use(
          BatchMatMul(in.options<fb::BatchMatMulOptions>().adj_x(), in.options<fb::BatchMatMulOptions>().adj_y()));
    case Code::UNIDIRECTIONAL_SEQUENCE_LSTM: return use_lstm(in);
    case Code::AVERAGE_POOL_2D: return use_pool(in, ReduceKind::mean);
    case Code::MAX_POOL_2D: return use_pool(in, ReduceKind::maximum);
    case Code::RESIZE_BILINEAR: return use_resize<fb::ResizeBilinearOptions>(in, true);
    case Code::RESIZE_NEAREST_NEIGHBOR: return use_resize<fb::ResizeNearestNeighborOptions>(in, false);
    case Code::SOFTMAX: return in.use(Softmax(in.options<fb::SoftmaxOptions>().beta()));
    case Code::RFFT2D: return in.use(RfftOfSize());
    default: return;
  }
}

}  // namespace junco::tflite
