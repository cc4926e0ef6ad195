// Convolutions and matrix products against their reference kernels.

#include <gtest/gtest.h>

#include "backends/cpu/steps/line_step.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/slice.h"
#include "ops/shape/transpose.h"
#include "passes/passes.h"
#include "runtime/program.h"
#include "support/random_graph.h"

namespace junco {
namespace {

// Activations that are quantised on the fly keep 8 bits.
constexpr float dynamic_tolerance = 0.03f;

WindowAxis random_slide(RandomGraph& g) {
  return {g.pick({1, 1, 2, 3}), g.pick({1, 1, 1, 2, 4}), g.pick({0, 0, 1, 4}), g.pick({0, 0, 2})};
}

/// A convolution of any geometry over a new input.
ValueId random_conv(RandomGraph& g, DType dtype, DType weights, bool depthwise) {
  const Window window{random_slide(g), random_slide(g)};
  const int64_t height = g.pick({1, 2, 3, 3, 5, 7});
  const int64_t width = g.pick({1, 2, 3, 3, 3, 5, 5, 7});
  const int64_t groups = depthwise ? g.channels() : g.pick({1, 1, 1, 2, 3});
  const int64_t depth = depthwise ? 1 : g.chance(0.8f) ? g.number(1, 9) : g.channels();
  const int64_t outputs = groups * (depthwise ? g.pick({1, 1, 1, 2}) : g.channels());
  const Padding padding = g.pick({Padding::same, Padding::valid});
  const auto side = [&](const WindowAxis& slide, int64_t taps, int64_t most) {
    return (padding == Padding::valid ? slide.span(taps) : 1) + g.number(0, most);
  };
  const ValueId image = g.input(g.type(dtype), {g.pick({1, 1, 2}), side(window.y, height, 6),
                                                side(window.x, width, depthwise ? 36 : 10), groups * depth});
  const Shape filter = depthwise ? Shape{1, height, width, outputs} : Shape{outputs, height, width, depth};
  const auto [operands, type] = g.weighted(image, weights, filter, depthwise ? 3 : 0, height * width * depth);
  return g.add(Conv(window, depthwise, padding), operands, type);
}

/// A square convolution with "same" padding; depthwise if `outputs` is 0.
ValueId add_conv(RandomGraph& g, ValueId image, int64_t outputs, int64_t side, int64_t stride = 1) {
  const int64_t inputs = g[image].shape[3];
  const auto [operands, type] =
      outputs == 0 ? g.weighted(image, g[image].dtype(), {1, side, side, inputs}, 3, side * side)
                   : g.weighted(image, g[image].dtype(), {outputs, side, side, inputs}, 0, side * side * inputs);
  return g.add(Conv({{stride}, {stride}}, outputs == 0, Padding::same), operands, type);
}

TEST(Conv, AnyGeometry) {
  for_seeds(200, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    g.expect_agreement({g.add_epilogue(random_conv(g, dtype, dtype, false))}, {});
  });
}

TEST(Conv, NarrowGroups) {
  for_seeds(60, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const int64_t groups = g.pick({4, 6, 7, 32});
    const int64_t depth = g.pick({1, 1, 2, 4});
    const ValueId image = g.input(g.type(dtype), {1, g.number(2, 9), g.number(2, 9), groups * depth});
    const auto [operands, type] =
        g.weighted(image, dtype, {groups * g.pick({1, 2, 3, 4, 8}), 3, 3, depth}, 0, 9 * depth);
    g.expect_agreement({g.add_epilogue(g.add(Conv({}, false, Padding::same), operands, type))},
                       {.kernel = depth == 1 ? "depthwise" : "", .tolerance = 1e-4f});
  });
}

TEST(Conv, Depthwise) {
  for_seeds(300, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const ValueId result = random_conv(g, dtype, dtype, true);
    // With fewer than four input channels, and so fewer than eight outputs, it may become a dense convolution.
    g.expect_agreement({g.add_epilogue(result)}, {.kernel = g[result].shape[3] < 8 ? "" : "depthwise"});
  });
}

TEST(Conv, DepthwiseInBlocksOfChannelsAndColumns) {
  for_seeds(30, [](RandomGraph& g) {
    const ValueId image = g.input(g.type(g.dtype()), {1, g.number(1, 5), g.number(20, 150), g.number(30, 280)});
    g.expect_agreement({g.add_epilogue(add_conv(g, image, 0, g.pick({3, 5}), g.number(1, 2)), 1)}, {"depthwise"});
  });
}

TEST(Conv, DepthwiseReusesStagedLines) {
  for_seeds(30, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::int8, DType::uint8});
    const int64_t height = g.number(1, 9);
    const int64_t channels = g.pick({8, 40, 144, 300, 530});
    const ValueId image = g.input(g.type(dtype), {1, g.number(9, 24), g.number(1, channels > 200 ? 30 : 9), channels});
    const auto [operands, type] = g.weighted(image, dtype, {1, height, 3, channels}, 3, 3 * height);
    g.expect_agreement({g.add(Conv({random_slide(g), {}}, true, Padding::same), operands, type)}, {"depthwise"});
  });
}

TEST(Conv, DepthwiseWhereOnlySomeChannelsHaveWeightsOfNineBits) {
  for_seeds(12, [](RandomGraph& g) {
    const int64_t channels = g.pick({100, 600});
    const int64_t size = g.pick({3, 5});
    const ValueId image = g.input(g.type(DType::uint8), {1, g.number(3, 8), g.number(20, 40), channels});
    const ValueId filter = g.constant({DType::uint8, {{0.002f}, {g.pick({127, 129})}}}, {1, size, size, channels});
    g.expect_agreement({g.add(Conv({}, true, Padding::same), {image, filter}, g.type(DType::uint8))}, {"depthwise"});
  });
}

TEST(Conv, DepthwiseOfTwoLinesAtOnce) {
  for_seeds(150, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const int64_t side = dtype == DType::float32 ? g.pick({3, 5, 7}) : 3;
    const int64_t channels = g.pick({8, 16, 24, 32, 33, 48, 64, 72, 100, 128, 144, 200});
    // Where the image is a part of another, and the result too, their pixels have gaps between them.
    const int64_t others = g.pick({0, 0, 40});
    const ValueId whole = g.input(g.type(dtype), {g.number(1, 2), g.number(1, 12), g.number(1, 30), others + channels});
    const ValueId image = g.add(Slice(g[whole].shape).along(3, others, channels), {whole});
    const auto [operands, type] = g.weighted(image, dtype, {1, side, side, channels}, 3, side * side);
    const auto slide = [&] { return g.chance(0.7f) ? WindowAxis{1, g.pick({1, 1, 2, 5})} : WindowAxis{2}; };
    ValueId result = g.add(Conv({slide(), slide()}, true, Padding::same), operands, type);
    if (g.chance()) result = g.add_epilogue(result);
    if (g.chance(0.3f)) result = g.add(Concat(3), {result, g.input(g[result].type, g[result].shape)});
    g.expect_agreement({result}, {"depthwise"});
  });
}

TEST(Conv, DepthwiseRowsOfEveryWidth) {
  for_seeds(8, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const int64_t side = g.pick({3, 3, 5});
    const int64_t stride = g.number(1, 2);
    std::vector<ValueId> results;
    for (int64_t width = 1; width <= 18 * stride; ++width)
      results.push_back(add_conv(g, g.input(g.type(dtype), {1, 3, width, g.number(8, 21)}), 0, side, stride));
    g.expect_agreement(results, {"depthwise"});
  });
}

TEST(Conv, SumsAndScalesOfAnySize) {
  for_seeds(40, [](RandomGraph& g) {
    // Either side of the limits of `is_small_sum`.
    const bool depthwise = g.chance();
    const ValueId image = g.input({DType::int8, {{1}, {g.pick({-128, 0, 127})}}}, {1, 4, 9, 16});
    const ValueId filter = g.constant({DType::int8, {{1}, {0}}}, depthwise ? Shape{1, 3, 3, 16} : Shape{16, 1, 1, 16});
    std::vector<int32_t> bias(16);
    const int64_t most = g.pick({1000, 3800000, 4300000});
    for (int32_t& number : bias) number = static_cast<int32_t>(g.chance() ? g.number(-most, most) : 0);
    const ElementType type{DType::int8, {{g.pick({0.5f, 9.0f, 130.0f, 40000.0f})}, {g.pick({-128, 3})}}};
    g.expect_agreement({g.add(Conv({}, depthwise, Padding::same), {image, filter, g.integers(bias)}, type)}, {});
  });
}

TEST(Conv, DepthwiseAlongOneColumn) {
  for_seeds(30, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const int64_t taps = g.pick({3, 5, 31});
    const ValueId image = g.input(g.type(dtype), {g.number(1, 3), g.number(2, 60), 1, g.number(4, 40)});
    const auto [operands, type] = g.weighted(image, dtype, {1, taps, 1, g[image].shape[3]}, 3, taps);
    g.expect_agreement({g.add_epilogue(g.add(Conv({random_slide(g), {}}, true, Padding::same), operands, type))},
                       {"depthwise"});
  });
}

TEST(Conv, Pointwise) {
  for_seeds(100, [](RandomGraph& g) {
    const ValueId image = g.input(g.type(g.dtype()), {g.number(1, 2), g.number(1, 12), g.number(1, 12), g.channels()});
    g.expect_agreement({g.add_epilogue(add_conv(g, image, g.channels() * g.pick({1, 1, 3}), 1))},
                       {.kernel = "gemm", .most_steps = 1});
  });
}

TEST(Conv, BytesPassBetweenLayersWithEitherSign) {
  for_seeds(40, [](RandomGraph& g) {
    const ValueId image = g.input(g.type(g.pick({DType::int8, DType::uint8})),
                                  {1, g.number(2, 20), g.number(2, 20), g.pick({8, 32, 64})});
    const ValueId between = g.add_epilogue(add_conv(g, image, g.pick({0, 0, 32}), g.pick({3, 5})), 1);
    const ValueId result = add_conv(g, between, g.channels(), 1);
    g.expect_agreement(g.chance(0.2f) ? std::vector{result, between} : std::vector{result}, {});
  });
}

TEST(Conv, NoLayerConvertsTheSignOfBytesThatOnlyItReads) {
  int conversions_if_shared = 0;
  for (const cpu::Isa& isa : isas_to_test()) {
    for (const DType dtype : {DType::int8, DType::uint8}) {
      RandomGraph g(0);
      const auto add_pointwise = [&](ValueId input) {
        const ValueId filter = g.constant({dtype, {{0.002f}, {dtype == DType::int8 ? 0 : 128}}}, {64, 1, 1, 64});
        return g.add(Conv({}, false), {input, filter}, g.type(dtype));
      };
      const ValueId between = add_pointwise(g.input(g.type(dtype), {1, 4, 4, 64}));
      const ValueId result = add_pointwise(between);
      const auto last_converts = [&](std::vector<ValueId> outputs) {
        Graph graph = g.graph();
        graph.outputs = std::move(outputs);
        WeightCache weights;
        const Program program = compile_program(graph, isa, weights);
        return dynamic_cast<const cpu::LineStep&>(*program.steps.back()).prefers_flipped_input();
      };
      EXPECT_FALSE(last_converts({result})) << isa.name;
      conversions_if_shared += last_converts({result, between}) ? 1 : 0;
    }
  }
  if (conversions_if_shared == 0) GTEST_SKIP() << "no kernel of this CPU reads bytes in place";
}

TEST(Conv, AFewWeightsOfNineBits) {
  for_seeds(20, [](RandomGraph& g) {
    const int64_t side = g.pick({1, 3});
    const ValueId image = g.input(g.type(DType::uint8), {1, g.number(2, 9), g.number(2, 9), g.number(1, 12)});
    const ValueId filter = g.constant({DType::uint8, {{0.002f}, {g.pick({127, 129})}}},
                                      {g.number(16, 100), side, side, g[image].shape[3]});
    g.expect_agreement({g.add(Conv({{2}, {2}}, false, Padding::same), {image, filter}, g.type(DType::uint8))}, {});
  });
}

TEST(Conv, WideLayersOfBytesAfterARelu) {
  for_seeds(16, [](RandomGraph& g) {
    ElementType type = g.type(g.pick({DType::int8, DType::uint8}));
    type.quantization.zero_points = {(type.dtype == DType::int8 ? -128 : 0) + g.pick({0, 20})};
    const ValueId image = g.input(type, {1, g.number(3, 9), g.number(3, 9), g.number(64, 300)});
    g.expect_agreement({add_conv(g, image, g.number(64, 90), g.pick({1, 3}), 2)}, {"direct"});
  });
}

TEST(Conv, OnePixelOfBytes) {
  for_seeds(60, [](RandomGraph& g) {
    const ValueId pixel = g.input(g.type(DType::int8), {1, 1, 1, g.number(1, 40)});
    const int64_t depth = g[pixel].shape[3];
    const auto [operands, type] =
        g.weighted(pixel, DType::int8, {g.channels() * g.pick({1, 3}), 1, 1, depth}, 0, depth);
    const bool is_symmetric = g[operands[1]].type.quantization.zero_point() == 0;
    g.expect_agreement({g.add_epilogue(g.add(Conv({}, false), operands, type))},
                       {.kernel = is_symmetric ? "one row" : "gemm", .most_steps = 1});
  });
}

TEST(Conv, PooledChannelsAreNotSpreadOverTheImage) {
  for_seeds(40, [](RandomGraph& g) {
    const Shape shape{g.number(1, 2), g.number(2, 9), g.number(2, 9), g.channels()};
    const ValueId pooled = g.input({}, {shape[0], 1, 1, g.channels()});
    std::vector parts{g.add(Resize({g.chance(), g.chance()}, shape[1], shape[2]), {pooled}), g.input({}, shape)};
    if (g.chance()) std::swap(parts[0], parts[1]);
    g.expect_agreement({add_conv(g, g.add(Concat(3), parts), 16 + g.channels(), 1)},
                       {.most_steps = shape[0] == 1 ? 2u : 3u});
  });
}

TEST(Conv, PointwiseRunsBeforeUpsampling) {
  for_seeds(60, [](RandomGraph& g) {
    const Shape small{g.number(1, 2), g.number(2, 5), g.number(2, 5), g.number(16, 40)};
    const int64_t height = g.number(10, 14);
    const int64_t width = g.number(10, 14);
    const Sampling sampling{g.chance(), g.chance()};
    const DType dtype = g.dtype();
    ValueId image = g.add(Resize(sampling, height, width), {g.input(g.type(dtype), small)});
    const bool joined = dtype == DType::float32 && g.chance();
    if (joined) {
      std::vector parts{image, g.input({}, {small[0], height, width, g.channels()})};
      if (g.chance()) std::swap(parts[0], parts[1]);
      image = g.add(Concat(3), parts);
    }
    const ValueId result = add_conv(g, image, 16 + g.channels(), 1);

    Graph graph = g.graph();
    graph.outputs = {result};
    hoist_upsampled_channels(graph);
    const auto is_resize = [](const Node& node) { return node.as<Resize>() != nullptr; };
    const Node& resize = *std::ranges::find_if(graph.nodes, is_resize);
    EXPECT_EQ(resize.inputs[0] == graph.inputs[0], sampling.bilinear && dtype != DType::float32);
    g.expect_agreement({g.add_epilogue(result, 1)}, {});
  });
}

TEST(Conv, FewOutputs) {
  for_seeds(60, [](RandomGraph& g) {
    const ValueId image =
        g.input(g.type(g.dtype()), {g.number(1, 2), g.number(1, 6), g.pick({31, 32, 48, 77, 128}), g.number(1, 9)});
    g.expect_agreement({g.add_epilogue(add_conv(g, image, g.number(1, 8), g.pick({1, 3, 5, 9}), g.number(1, 2)))}, {});
  });
}

TEST(Conv, EightBitWeightsWithFloatActivations) {
  for_seeds(60, [](RandomGraph& g) {
    g.expect_agreement(
        {g.add_epilogue(
            random_conv(g, DType::float32, g.pick({DType::int8, DType::int8, DType::uint8}), g.chance(0.2f)), 1)},
        {.tolerance = dynamic_tolerance});
  });
}

TEST(Conv, DynamicConvsInAChain) {
  for_seeds(20, [](RandomGraph& g) {
    ValueId value = g.input({}, {g.number(1, 2), g.number(4, 20), g.number(4, 20), g.channels()});
    for (int layer = 0; layer < 3; ++layer) {
      const int64_t side = g.pick({1, 3});
      const int64_t inputs = g[value].shape[3];
      const auto [operands, type] =
          g.weighted(value, DType::int8, {g.number(4, 40), side, side, inputs}, 0, side * side * inputs);
      value = g.add_epilogue(g.add(Conv({}, false, Padding::same), operands, type), 1);
    }
    g.expect_agreement({value}, {"dynamic", 2 * dynamic_tolerance});
  });
}

TEST(Conv, Winograd) {
  for_seeds(25, [](RandomGraph& g) {
    const bool deep = g.chance(0.3f);
    const ValueId image =
        g.input({}, {g.pick({1, 1, 2}), deep ? g.number(7, 12) : g.number(14, 27),
                     deep ? g.number(7, 12) : g.number(14, 27), deep ? g.number(90, 110) : g.number(24, 50)});
    g.expect_agreement({g.add_epilogue(add_conv(g, image, deep ? g.number(90, 110) : g.number(24, 50), 3))},
                       {"winograd", 1e-4f});
  });
}

TEST(Conv, WinogradAlongOneAxis) {
  for_seeds(40, [](RandomGraph& g) {
    const int64_t taps = g.pick({3, 4, 5, 7, 8, 9, 11});
    const int64_t dilation = g.pick({1, 1, 2, 5});
    const int64_t length = dilation * (g.number(100, 450) + taps) + g.number(0, 4);
    const WindowAxis axis{1, dilation, g.number(0, 20), g.number(0, 20)};
    const bool is_tall = g.chance(0.5f);
    const int64_t channels = g.pick({64, 80});
    const ValueId image = g.input({}, {g.pick({1, 1, 2}), is_tall ? length : 1, is_tall ? 1 : length, channels});
    const Shape filter{g.number(60, 70), is_tall ? taps : 1, is_tall ? 1 : taps, channels};
    const auto [operands, type] = g.weighted(image, DType::float32, filter, 0, taps * channels);
    const Conv conv(is_tall ? Window{axis, {}} : Window{{}, axis}, false);
    g.expect_agreement({g.add_epilogue(g.add(conv, operands, type))}, {"winograd 1-D", 1e-4f});
  });
}

/// Arm's byte products are too fast for Winograd's 16-bit ones to beat.
constexpr std::string_view integer_winograd =
#if defined(__x86_64__)
    "winograd";
#else
    "";
#endif

/// A convolution that is large enough for it to pay on any x86.
std::pair<ValueId, Value> large_conv(RandomGraph& g, DType dtype, DType weights) {
  const Padding padding = g.pick({Padding::same, Padding::valid});
  const auto side = [&] { return g.number(23, 24) + (padding == Padding::valid ? 2 : 0); };
  const Shape shape{g.pick({1, 1, 2}), side(), side(), g.number(75, 80)};
  const auto [operands, type] =
      g.weighted(g.input(g.type(dtype), shape), weights, {g.number(61, 64), 3, 3, shape[3]}, 0, 9 * shape[3]);
  return {g.add(Conv({}, false, padding), operands, type), g[operands[1]]};
}

TEST(Conv, WinogradOnBytesIsExact) {
  for_seeds(10, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::int8, DType::uint8});
    const ValueId result = large_conv(g, dtype, dtype).first;
    g.expect_agreement({g.add_epilogue(result)}, {integer_winograd});
  });
}

TEST(Conv, WinogradTransformsLargeFiltersAsItRuns) {
  for_seeds(6, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const ValueId image = g.input(g.type(dtype), {g.number(1, 2), g.pick({7, 8}), g.pick({8, 12}), g.number(230, 235)});
    g.expect_agreement({g.add_epilogue(add_conv(g, image, g.number(130, 140), 3), 1)},
                       {dtype == DType::float32 ? "winograd" : "", 1e-4f});
  });
}

TEST(Conv, NarrowFiltersAreNotLoweredToMatrixProducts) {
  for_seeds(4, [](RandomGraph& g) {
    const Shape filter{g.number(61, 64), 3, 3, 64};
    const ValueId stored = g.constant({DType::uint8}, {filter.elements() / 2});
    const ValueId weights = g.add(Decompress(StoredType::int4, filter), {stored}, {{DType::int8, {{0.01f}, {0}}}});
    const ValueId image = g.input(g.type(DType::int8), {1, g.pick({3, 20}), 20, filter[3]});
    g.expect_agreement({g.add(Conv({}, false, Padding::same), {image, weights})}, {.most_steps = 1});
  });
}

TEST(Conv, WinogradOnSmallImagesOfBytes) {
  for_seeds(30, [](RandomGraph& g) {
    const ValueId image =
        g.input(g.type(g.pick({DType::int8, DType::uint8})), {1, g.number(2, 9), g.number(2, 9), g.number(30, 150)});
    g.expect_agreement({g.add_epilogue(add_conv(g, image, g.number(30, 150), 3))}, {});
  });
}

// Each weight is `weight`, so that the sums come to either side of what the larger tile can hold.
TEST(Conv, WinogradLeavesSumsThatItCannotHold) {
  for (const float weight : {45.0f, 57.0f, 58.0f, 127.0f, -58.0f}) {
    RandomGraph g(0);
    const ValueId full =
        g.add(Unary(UnaryKind::clamp, 255, 255), {g.input({DType::uint8, {{1}, {0}}}, {1, 16, 16, 256})});
    const ValueId filter =
        g.add(Unary(UnaryKind::clamp, weight, weight), {g.constant({DType::uint8, {{1}, {128}}}, {64, 3, 3, 256})});
    const ElementType type{DType::uint8, {{1 << 20}, {128}}};
    g.expect_agreement({g.add(Conv({}, false, Padding::same), {full, filter}, type)}, {.allows_reference = true});
  }
}

TEST(Conv, WinogradWithFloatActivations) {
  for_seeds(5, [](RandomGraph& g) {
    const auto [result, filter] = large_conv(g, DType::float32, DType::int8);
    const bool is_symmetric = filter.type.quantization.zero_point() == 0;
    g.expect_agreement({g.add_epilogue(result, 1)}, {is_symmetric ? integer_winograd : "", dynamic_tolerance});
  });
}

TEST(Conv, Transposed) {
  for_seeds(80, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const Shape input{g.number(1, 2), g.number(1, 6), g.number(1, 6), g.number(1, 20)};
    const Shape filter{g.number(1, 20), g.number(2, 5), g.number(2, 5), input[3]};
    const Window window{{g.number(1, 3), 1, g.number(0, 2)}, {g.number(1, 3), 1, g.number(0, 2)}};
    const auto [operands, type] = g.weighted(g.input(g.type(dtype), input), dtype, filter, 0, 4 * input[3]);
    g.expect_agreement({g.add(TransposeConv(window, g.number(1, 16), g.number(1, 16)), operands, type)}, {});
  });
}

TEST(Conv, ResidualWithAddedChannels) {
  for_seeds(30, [](RandomGraph& g) {
    const ValueId image = g.input({}, {1, g.number(1, 9), g.number(1, 9), g.channels()});
    Pad pad(PadMode::constant);
    pad.after[3] = g.number(1, 40);
    const ValueId padded = g.add(pad, {image});
    const ValueId sum = g.add(Binary(BinaryKind::add), {padded, add_conv(g, image, g[padded].shape[3], 1)});
    g.expect_agreement({sum}, {.most_steps = 1});
  });
}

TEST(Tiling, ChainsOverLargeImages) {
  for_seeds(12, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const int64_t width = dtype == DType::float32 ? g.number(48, 55) : g.number(190, 210);
    ValueId value = g.input(g.type(dtype), {g.pick({1, 1, 2}), g.number(70, 90), width, g.number(3, 6)});
    value = g.add_epilogue(add_conv(g, value, g.number(60, 70), 1), 1);
    value = g.chance(0.7f) ? add_conv(g, value, 0, g.pick({3, 5}), g.number(1, 2))
                           : g.add(Pool(ReduceKind::maximum, 3, 3, {{g.pick({2, 4})}, {2}}, Padding::same), {value});
    g.expect_agreement({g.add_epilogue(add_conv(g, value, g.number(2, 9), 1), 1)}, {"tiled"});
  });
}

TEST(Tiling, SeparableConvolutionsOverSmallImages) {
  for_seeds(30, [](RandomGraph& g) {
    const int64_t stride = g.number(1, 2);
    const Shape shape{g.number(1, 2), stride * g.number(16, 21), stride * g.number(16, 21), g.number(64, 70)};
    const ValueId filtered = add_conv(g, g.input(g.type(g.dtype()), shape), 0, g.pick({3, 5}), stride);
    g.expect_agreement({g.add_epilogue(add_conv(g, filtered, g.number(16, 40), 1), 1)}, {"tiled"});
  });
}

// With constant values, these ops are not fused into `Attention`.
TEST(Tiling, MatrixProductsAroundSoftmax) {
  for_seeds(4, [](RandomGraph& g) {
    const int64_t length = g.number(220, 260);
    const Shape heads{2, 2, length, g.number(5, 20)};
    ValueId scores = g.add(MatMul(true), {g.input({}, heads), g.input({}, heads)});
    scores = g.add(Softmax(0.3f), {g.add(Binary(BinaryKind::add), {scores, g.input({}, {2, 1, 1, length})})});
    g.expect_agreement({g.add(MatMul(false), {scores, g.constant({}, heads)})}, {.kernel = "tiled", .most_steps = 1});
  });
}

TEST(MatMul, ConstantWeights) {
  for_seeds(120, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const bool dynamic = dtype == DType::float32 && g.chance();
    const bool transposed = g.chance();
    const int64_t depth = g.number(1, 300);
    const int64_t columns = g.number(1, 300);
    const ValueId rows = g.input(g.type(dtype), {g.number(1, 3), g.pick({1, 1, 2, 5, 13}), depth});
    const auto [operands, type] =
        g.weighted(rows, dynamic ? DType::int8 : dtype, transposed ? Shape{columns, depth} : Shape{depth, columns},
                   transposed ? 0 : 1, depth);
    g.expect_agreement({g.add_epilogue(g.add(MatMul(transposed), operands, type), 1)},
                       {"gemm", dynamic ? dynamic_tolerance : 2e-5f});
  });
}

TEST(MatMul, LargeWeightsWithTheirZeroPointInTheMiddle) {
  for_seeds(8, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::int8, DType::uint8});
    const ElementType weights{dtype, {{0.001f}, {dtype == DType::uint8 ? 128 : 0}}};
    const int64_t depth = g.number(800, 900);
    ElementType type = g.type(dtype);
    // A zero point at an end of the range makes the most spills.
    if (g.chance()) type.quantization.zero_points = {dtype == DType::uint8 ? 0 : 127};
    const ValueId rows = g.input(type, {g.pick({1, 9}), depth});
    g.expect_agreement(
        {g.add(MatMul(true), {rows, g.constant(weights, {g.number(330, 360), depth})}, g.type(dtype, 8))}, {"gemm"});
  });
}

TEST(MatMul, HeadsAreReadWhereTheyLie) {
  for_seeds(80, [](RandomGraph& g) {
    const ElementType type = g.type(g.dtype());
    const auto heads_first = [&](const Shape& shape, std::vector<int> order) {
      return g.add(Transpose(std::move(order)), {g.input(type, shape)});
    };
    const int64_t heads = g.number(2, 4);
    const int64_t depth = g.channels();
    const int64_t keys = g.number(5, 40);
    const bool transposed = g.chance();
    const ValueId queries = heads_first({g.number(1, 2), g.number(5, 40), heads, depth}, {0, 2, 1, 3});
    const bool stored_by_key = g.chance();
    const ValueId others =
        heads_first({1, stored_by_key ? keys : depth, g.pick<int64_t>({1, heads}), stored_by_key ? depth : keys},
                    transposed == stored_by_key ? std::vector{0, 2, 1, 3} : std::vector{0, 2, 3, 1});
    g.expect_agreement({g.add(MatMul(transposed), {queries, others}, g.type(type.dtype, 8))},
                       {.kernel = "batched", .most_steps = depth > 1 ? 1u : 3u});
  });
}

TEST(MatMul, BothOperandsVary) {
  for_seeds(120, [](RandomGraph& g) {
    const DType dtype = g.dtype();
    const bool transpose_a = g.chance();
    const bool transpose_b = g.chance();
    const Shape n = g.shape(3, 70);
    const Shape a = transpose_a ? Shape{g.pick({1, 2}), 1, n[1], n[0]} : Shape{g.pick({1, 2}), 1, n[0], n[1]};
    const Shape b = transpose_b ? Shape{g.pick({1, 3}), n[2], n[1]} : Shape{g.pick({1, 3}), n[1], n[2]};
    const ValueId product = g.add(BatchMatMul(transpose_a, transpose_b),
                                  {g.input(g.type(dtype), a), g.input(g.type(dtype), b)}, g.type(dtype, 30));
    g.expect_agreement({g.add_epilogue(product, 1)}, {"batched gemm"});
  });
}

}  // namespace
}  // namespace junco
