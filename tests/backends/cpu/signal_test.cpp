// Convolutions and pools over 1-D signals, which threads and tiling divide by samples.

#include <gtest/gtest.h>

#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "support/random_graph.h"

namespace junco {
namespace {

/// TensorFlow Lite stores a signal as one row of pixels, and Junco's ONNX importer as one column.
struct Signals {
  Shape shape(int64_t first, int64_t length, int64_t last) const {
    return {first, is_column ? length : 1, is_column ? 1 : length, last};
  }
  Window window(const WindowAxis& axis) const { return is_column ? Window{axis, {}} : Window{{}, axis}; }

  /// Depthwise if `outputs` is 0.
  ValueId conv(ValueId signal, int64_t outputs, int64_t taps, const WindowAxis& axis,
               std::optional<DType> weights = {}) const {
    const int64_t inputs = g[signal].shape[3];
    const auto [operands, type] =
        g.weighted(signal, weights.value_or(g[signal].dtype()), shape(std::max<int64_t>(outputs, 1), taps, inputs),
                   outputs == 0 ? 3 : 0, outputs == 0 ? taps : taps * inputs);
    return g.add(Conv(window(axis), outputs == 0), operands, type);
  }

  ValueId pool(ValueId signal, int64_t taps, int64_t stride) const {
    const ReduceKind kind = g.pick({ReduceKind::maximum, ReduceKind::mean});
    return g.add(Pool(kind, is_column ? taps : 1, is_column ? 1 : taps, window({stride}), Padding::same), {signal});
  }

  RandomGraph& g;
  bool is_column = g.chance();
};

/// Some paddings are so long that a thread's whole share lies in them.
WindowAxis random_axis(RandomGraph& g) {
  return {g.pick({1, 1, 2, 5}), g.pick({1, 1, 2, 16}), g.pick({0, 1, 7, 900}), g.pick({0, 3, 900})};
}

TEST(Signal, ConvolutionsOfAnyGeometry) {
  for_seeds(80, [](RandomGraph& g) {
    const Signals signals{g};
    const WindowAxis axis = random_axis(g);
    const int64_t taps = g.pick({1, 2, 3, 8, 17});
    const bool is_depthwise = g.chance();
    const int64_t channels = is_depthwise ? g.number(8, 70) : g.pick({1, 3, 16});
    const Shape shape = signals.shape(g.pick({1, 1, 2}), axis.span(taps) + g.number(0, 700), channels);
    const ValueId result =
        signals.conv(g.input(g.type(g.dtype()), shape), is_depthwise ? 0 : g.number(1, 40), taps, axis);
    g.expect_agreement({g.add_epilogue(result)}, {.kernel = is_depthwise ? "depthwise" : "", .tolerance = 1e-4f});
  });
}

TEST(Signal, LongOnesAreStagedInPieces) {
  for_seeds(8, [](RandomGraph& g) {
    const Signals signals{g};
    const DType dtype = g.dtype();
    const ValueId signal = g.input(g.type(dtype), signals.shape(1, g.number(4000, 5000), 100));
    const bool is_dynamic = dtype == DType::float32 && g.chance();
    const ValueId result = signals.conv(signal, 17, 2, {7, g.number(1, 3), 1, 2}, is_dynamic ? DType::int8 : dtype);
    g.expect_agreement({g.add_epilogue(result, 1)}, {"direct", is_dynamic ? 0.03f : 1e-4f});
  });
}

TEST(Signal, Pools) {
  for_seeds(20, [](RandomGraph& g) {
    const Signals signals{g};
    const ValueId signal = g.input(g.type(g.dtype()), signals.shape(g.number(1, 2), g.number(1, 3000), g.channels()));
    g.expect_agreement({g.add_epilogue(signals.pool(signal, g.number(2, 9), g.number(1, 4)))}, {"pool"});
  });
}

TEST(Signal, TransposedConvolutions) {
  for_seeds(30, [](RandomGraph& g) {
    const Signals signals{g};
    const DType dtype = g.dtype();
    const WindowAxis axis{g.number(1, 4), 1, g.number(0, 2)};
    const int64_t taps = g.number(3, 8);
    const int64_t length = g.number(1, 300);
    const ValueId signal = g.input(g.type(dtype), signals.shape(g.number(1, 2), length, 12));
    const auto [operands, type] = g.weighted(signal, dtype, signals.shape(g.number(1, 9), taps, 12), 0, taps * 12);
    const Shape output = signals.shape(1, (length - 1) * axis.stride + taps - axis.before, 1);
    g.expect_agreement({g.add(TransposeConv(signals.window(axis), output[1], output[2]), operands, type)}, {});
  });
}

TEST(Signal, ChainsAreTiled) {
  for_seeds(12, [](RandomGraph& g) {
    const Signals signals{g};
    const DType dtype = g.dtype();
    const int64_t length = (dtype == DType::float32 ? 1 : 4) * g.number(3400, 3600);
    ValueId value = g.input(g.type(dtype), signals.shape(g.pick({1, 1, 2}), length, 2));
    value = g.add_epilogue(signals.conv(value, g.number(60, 70), 3, {1, 1, 1, 1}), 1);
    value = g.chance(0.7f) ? signals.conv(value, 0, g.pick({3, 5}), random_axis(g))
                           : signals.pool(value, 3, g.pick({2, 4}));
    g.expect_agreement({g.add_epilogue(signals.conv(value, g.number(12, 20), g.number(1, 2), {g.number(1, 3)}), 1)},
                       {"tiled", 1e-4f});
  });
}

}  // namespace
}  // namespace junco
