// What the property suite does not reach: the GPU's own ops and plans, its limits, and its failures.

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <fstream>

#include "backends/vulkan/lowering.h"
#include "backends/vulkan/program.h"
#include "backends/vulkan/tiling.h"
#include "backends/vulkan/validated.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/select.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/gather.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "ops/shape/transpose.h"
#include "support/expect_error.h"

namespace junco::vulkan {
namespace {

ValueId add_conv(RandomGraph& g, ValueId image, int64_t outputs, int64_t side) {
  const int64_t inputs = g[image].shape[3];
  const auto [operands, type] =
      g.weighted(image, g[image].dtype(), {outputs, side, side, inputs}, 0, side * side * inputs);
  return g.add(Conv({}, false, Padding::same), operands, type);
}

Graph graph_of(const RandomGraph& g, ValueId output) {
  Graph graph = g.graph();
  graph.outputs = {output};
  return graph;
}

Plan plan_of(const Graph& graph, const DeviceTraits& traits, bool float16 = false) {
  TaskGraph work = lower(graph, traits);
  fuse(work, traits);
  return make_plan(work, traits, float16);
}

/// A program of one input and one output, with those in memory of its own.
struct Runner {
  Runner(Graph whole, std::shared_ptr<Device> device)
      : graph(std::move(whole)),
        program(std::make_shared<GpuContext>(std::move(device), GpuOptions()), graph),
        input(graph[graph.inputs[0]].shape.elements()),
        output(graph[graph.outputs[0]].shape.elements()) {}

  void run() {
    const TensorRef from{&graph[graph.inputs[0]], reinterpret_cast<std::byte*>(input.data())};
    const TensorRef to{&graph[graph.outputs[0]], reinterpret_cast<std::byte*>(output.data())};
    Scratch scratch;
    program.run({{&from, 1}, {&to, 1}, scratch});
  }

  Graph graph;
  Program program;
  std::vector<float> input;
  std::vector<float> output;
};

Graph negation() {
  RandomGraph g(0);
  return graph_of(g, g.add(Unary(UnaryKind::negate), {g.input({}, {5})}));
}

TEST(VulkanLayout, ComposesAsItsPositionsDo) {
  const auto place = [](const Layout& layout, int64_t position) {
    int64_t at = layout.offset;
    for (const auto [size, stride] : layout.axes) at += std::exchange(position, position / size) % size * stride;
    return at;
  };
  int composed = 0;
  for_seeds(3000, [&](RandomGraph& g) {
    // A random box of a tensor's elements, with its axes in any order and direction.
    const auto pick_from = [&](int64_t elements) {
      Layout layout;
      std::vector<Layout::Axis> axes;
      for (int64_t stride = 1, size = 0; stride < elements; stride *= size) {
        for (size = g.number(2, 6); elements / stride % size != 0;) size = size % (elements / stride) + 1;
        const int64_t step = g.pick({1, 1, 1, 1, 2, -1, 0});
        const int64_t first = step < 0 ? size - 1 : g.pick<int64_t>({0, 0, size / 2});
        layout.offset += first * stride;
        axes.insert(axes.begin() + g.number(0, std::ssize(axes)),
                    {step > 0 ? divide_up(size - first, step) : size, step * stride});
      }
      for (const Layout::Axis& axis : axes) layout.extend(axis);
      return layout;
    };
    const Layout outer = pick_from(g.pick({24, 64, 180}));
    const Layout inner = pick_from(outer.elements());
    if (const std::optional<Layout> both = outer.at(inner)) {
      ++composed;
      ASSERT_EQ(both->elements(), inner.elements());
      for (int64_t i = 0; i < inner.elements(); ++i) ASSERT_EQ(place(*both, i), place(outer, place(inner, i)));
    }
    if (const std::optional<Layout> undone = inner.inverse(outer.elements())) {
      for (int64_t i = 0; i < inner.elements(); ++i) ASSERT_EQ(place(*undone, place(inner, i)), i);
    }
  });
  EXPECT_GT(composed, 1000);
}

TEST(VulkanPlan, FusesTailsAndMovesNothing) {
  RandomGraph g(0);
  const auto silu = [&](ValueId x) {
    return g.add(Binary(BinaryKind::multiply), {x, g.add(Unary(UnaryKind::logistic), {x})});
  };
  const ValueId whole = silu(add_conv(g, g.input({}, {1, 6, 6, 8}), 16, 1));
  const ValueId half = g.add(Slice(g[whole].shape).along(3, 8, 8), {whole});
  const ValueId sum = g.add(Binary(BinaryKind::add), {half, silu(add_conv(g, half, 8, 3))});
  const ValueId joined = g.add(Concat(3), {whole, sum});
  const auto head = [&] {
    return g.add(Reshape({1, 4, 36}), {g.add(Transpose({0, 3, 1, 2}), {add_conv(g, joined, 4, 1)})});
  };
  const ValueId result = g.add(Concat(1), {head(), head()});
  const auto device = validated_device();
  const Plan plan = plan_of(graph_of(g, result), device->traits);
  ASSERT_EQ(plan.dispatches.size(), 4);
  EXPECT_LE(plan.dispatches.back().level, 3);
  g.expect_agreement({result}, all_on(device));
}

TEST(VulkanPlan, TheLongestBranchTakesAJoinAndTheOpsBeforeIt) {
  RandomGraph g(0);
  const ValueId image = g.input({}, {1, 6, 6, 8});
  const ValueId scaled = g.add(Binary(BinaryKind::multiply), {image, g.constant({}, {8})});
  const ValueId shortcut = add_conv(g, image, 8, 1);
  const ValueId sum = g.add(Binary(BinaryKind::add), {shortcut, add_conv(g, add_conv(g, image, 8, 3), 8, 3)});
  const ValueId result = g.add(Binary(BinaryKind::add), {scaled, sum});
  const auto device = validated_device();
  const Plan plan = plan_of(graph_of(g, result), device->traits);
  ASSERT_EQ(plan.dispatches.size(), 3);
  EXPECT_EQ(plan.dispatches.back().level, 1);
  g.expect_agreement({result}, all_on(device));
}

TEST(VulkanPlan, BranchesShareBarriersAndChainsShareMemory) {
  RandomGraph g(0);
  const ValueId image = g.input({}, {1, 8, 8, 16});
  std::vector ends{image, image};
  for (ValueId& end : ends) {
    for (int layer = 0; layer < 6; ++layer) end = add_conv(g, end, 16, 1);
  }
  const Graph graph = graph_of(g, g.add(Concat(0), ends));
  for (const bool float16 : {false, true}) {
    const Plan plan = plan_of(graph, validated_device()->traits, float16);
    EXPECT_EQ(plan.dispatches.size(), 12);
    EXPECT_EQ(plan.dispatches.back().level, 5);
    EXPECT_EQ(plan.buffer_bytes[static_cast<size_t>(MemoryPool::arena)],
              std::vector<int64_t>{4 * g[image].shape.elements() * (float16 ? 2 : 4)});
  }
}

TEST(VulkanPlan, SmallProductsStillFillALargeGpu) {
  const DeviceTraits traits = validated_device(Guise::desktop)->traits;
  // MobileNetV2's last projection, and its classifier.
  EXPECT_GE(choose_tiling({1, 49, 320, 960}, traits).workgroups, traits.cores / 2);
  EXPECT_GE(choose_tiling({1, 1, 1001, 1280}, traits).workgroups, traits.cores / 4);
  const Tiling large = choose_tiling({1, 4096, 1024, 256, 9}, traits);
  EXPECT_GT(large.steps, 0);
  EXPECT_GE(large.tile_rows * large.tile_quads, traits.max_accumulators / 2);
}

TEST(VulkanPlan, ASmallGpuGetsItsLargestTiles) {
  for (const int64_t accumulators : {4, 8}) {
    const DeviceTraits traits{.threads = 64, .shared_bytes = 16384, .cores = 8, .max_accumulators = accumulators};
    const Tiling tiling = choose_tiling({1, 3136, 64, 64, 9}, traits);
    EXPECT_EQ(tiling.steps, 0);
    EXPECT_EQ(tiling.tile_rows * tiling.tile_quads, accumulators);
  }
}

TEST(Vulkan, LargeTiles) {
  for_seeds(2, [](RandomGraph& g) {
    const auto device = validated_device(Guise::desktop);
    device->traits.cores = 1;
    g.expect_agreement({add_conv(g, g.input({}, {1, 15, 17, g.pick({44, 45})}), g.pick({124, 125}), 3)},
                       all_on(device));
  });
}

TEST(Vulkan, QuantizedLayersRoundAsOnTheCpu) {
  for (const DType dtype : {DType::int8, DType::uint8}) {
    RandomGraph g(0);
    ValueId value = g.input(g.type(dtype), {1, 96, 96, 16});
    for (const bool depthwise : {true, false}) {
      const Shape filter{depthwise ? 1 : 16, 3, 3, 16};
      const auto [operands, type] = g.weighted(value, dtype, filter, depthwise ? 3 : 0, depthwise ? 9 : 144);
      value = g.add(Conv({}, depthwise), operands, type);
    }
    auto expectation = all_on(validated_device());
    expectation.steps = 0;
    g.expect_agreement({value}, expectation);
  }
}

TEST(Vulkan, BytesPassInAndOutUnchanged) {
  for_seeds(8, [](RandomGraph& g) {
    const DType dtype = g.pick({DType::int8, DType::uint8});
    const Shape shape{g.pick({1, 3, 8}), g.pick({1, 7, 5001})};
    const ValueId stored = g.input(g.chance() ? g.type(dtype) : ElementType{dtype}, shape);
    const ValueId turned = g.add(Transpose({1, 0}), {g.add(Concat(0), {stored, g.input(g[stored].type, shape)})});
    auto expectation = all_on(validated_device(g.pick({Guise::itself, Guise::desktop, Guise::least})),
                              g.pick({Precision::full, Precision::half}));
    expectation.steps = 0;
    g.expect_agreement({turned}, expectation);
  });
}

TEST(Vulkan, ADiscreteGpuStagesOnlyWhatIsFasterSo) {
  const auto device = validated_device(Guise::desktop);
  const auto is_staged = [&](int64_t bytes, Transfer transfer) {
    return DeviceBuffer(*device, bytes, transfer).is_staged();
  };
  EXPECT_TRUE(is_staged(4000, Transfer::in));
  EXPECT_FALSE(is_staged(4000, Transfer::out));
  EXPECT_TRUE(is_staged(400000, Transfer::out));
  for (VkMemoryType& type : device->memory.memoryTypes) {
    if ((type.propertyFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) == 0) continue;
    type.propertyFlags |= VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  }
  for (const VkDeviceSize window : {VkDeviceSize{256} << 20, VkDeviceSize{8} << 30}) {
    for (VkMemoryHeap& heap : device->memory.memoryHeaps) heap.size = window;
    EXPECT_EQ(is_staged(4000, Transfer::in), window == 256 << 20);
    EXPECT_TRUE(is_staged(4000, Transfer::once));
  }
}

TEST(Vulkan, FiltersThatVary) {
  for_seeds(4, [](RandomGraph& g) {
    const bool depthwise = g.chance();
    const ValueId image = g.input({}, {1, 5, 6, 8});
    const ValueId filter = g.input({}, depthwise ? Shape{1, 3, 2, 16} : Shape{16, 3, 2, 4});
    g.expect_agreement({g.add(Conv({}, depthwise), {image, filter, g.input({}, {16})})}, all_on(validated_device()));
  });
}

TEST(Vulkan, LongChainsOfStagesAreCut) {
  RandomGraph g(0);
  ValueId value = add_conv(g, g.input({}, {1, 3, 3, 5}), 7, 1);
  for (int i = 0; i < 12; ++i) {
    value = g.add(Binary(BinaryKind::add), {value, i < 6 ? g.input({}, g[value].shape) : g.scalar(0.5f)});
  }
  g.expect_agreement({value}, all_on(validated_device()));
}

TEST(Vulkan, ComparisonsAndChoices) {
  RandomGraph g(0);
  const ElementType boolean{DType::boolean};
  const ValueId a = g.add(Unary(UnaryKind::round), {g.input({}, {6, 7})});
  const ValueId b = g.add(Unary(UnaryKind::round), {g.input({}, {7})});
  std::vector<ValueId> results;
  for (auto kind = static_cast<int>(BinaryKind::equal); kind <= static_cast<int>(BinaryKind::greater_equal); ++kind) {
    results.push_back(g.add(Binary(static_cast<BinaryKind>(kind)), {a, b}, boolean));
  }
  const ValueId is_zero = g.add(Unary(UnaryKind::logical_not), {g.add(Cast(), {a}, boolean)});
  results.push_back(g.add(Binary(BinaryKind::logical_and), {results[2], is_zero}));
  results.push_back(
      g.add(Select(), {g.add(Binary(BinaryKind::logical_or), {results[4], is_zero}), b, g.scalar(9)}, ElementType{}));
  RandomGraph::Expectation expectation = all_on(validated_device());
  expectation.steps = 0;
  g.expect_agreement(results, expectation);
}

TEST(Vulkan, ArithmeticOnPositionsAndGatheringByThem) {
  RandomGraph g(0);
  const ValueId scores = g.input({}, {48 * 48, 17});
  const ValueId best = g.add(ArgReduce(true, 0), {scores}, ElementType{DType::int32});
  const auto column = [&](BinaryKind kind) {
    return g.add(Reshape({17, 1}), {g.add(Binary(kind), {best, g.integers({48})})});
  };
  const ValueId positions = g.add(Concat(1), {column(BinaryKind::floor_divide), column(BinaryKind::floor_modulo)});
  const ValueId negated = g.add(Binary(BinaryKind::subtract), {g.integers({5}), best});
  RandomGraph::Expectation expectation = all_on(validated_device(), Precision::half);
  expectation.steps = 0;
  g.expect_agreement({g.add(GatherNd(), {g.input({}, {48, 48, 3}), positions}), g.add(Gather(0, 0), {scores, best}),
                      g.add(Gather(1, 0), {scores, g.integers({3, 16, 3})}),
                      g.add(Binary(BinaryKind::floor_divide), {negated, g.integers({7})})},
                     expectation);
}

TEST(Vulkan, AnIndexOutOfRangeIsAnError) {
  RandomGraph g(0);
  const ValueId x = g.input({}, {8});
  const ValueId best = g.add(ArgReduce(true, 0), {x}, ElementType{DType::int32});
  Runner runner(graph_of(g, g.add(Gather(0, 0), {g.constant({}, {4}, 3, 3), best})), validated_device());
  runner.input[6] = 1;
  expect_error(ErrorCategory::runtime, "index 6 is outside an axis of size 4", [&] { runner.run(); });
  runner.input[2] = 2;
  runner.run();
  EXPECT_EQ(runner.output, std::vector{3.0f});
}

TEST(Vulkan, IntegersThatAFloatMightNotHoldStayOnTheCpu) {
  RandomGraph g(0);
  const ValueId any = g.input({DType::int32}, {5});
  g.add(Binary(BinaryKind::add), {any, any});
  const ValueId best = g.add(ArgReduce(true, 0), {g.input({}, {100, 2})}, ElementType{DType::int32});
  g.add(Binary(BinaryKind::multiply), {best, g.integers({1 << 20})});
  g.add(Binary(BinaryKind::floor_divide), {best, best});
  EXPECT_EQ(supported_nodes(g.graph(), validated_device()->traits), (std::vector{false, true, false, false}));
}

TEST(Vulkan, Float16) {
  for_seeds(4, [](RandomGraph& g) {
    const ValueId wide = g.add_epilogue(add_conv(g, g.input({}, {1, 5, 6, g.channels()}), 24, 3), 2);
    const ValueId odd = g.add(Slice(g[wide].shape).along(3, 1, 13), {wide});
    const ValueId joined = g.add(Concat(3), {add_conv(g, odd, g.pick({7, 8}), 1), wide});
    RandomGraph::Expectation expectation = all_on(validated_device(Guise::desktop), Precision::half);
    expectation.tolerance = 4e-3f;
    g.expect_agreement({add_conv(g, joined, 5, 1)}, expectation);
  });
}

TEST(Vulkan, QuantizedRangesThatFloat16CannotHold) {
  for (const float magnitude : {1e30f, 1e-7f}) {
    RandomGraph g(0);
    ValueId x = g.input(g.type(DType::int8, magnitude), {1, 6, 6, 8});
    for (int layer = 0; layer < 2; ++layer) x = g.add(Pool(ReduceKind::maximum, 2, 2, {}, Padding::same), {x});
    g.expect_agreement({x}, all_on(validated_device(), Precision::half));
  }
}

TEST(Vulkan, SquaresThatFloat16CannotHold) {
  RandomGraph g(0);
  const ValueId x = g.input({}, {8, 16}, -3000, 3000);
  const ValueId mean = g.add(Reduce(ReduceKind::mean, 1, 2), {g.add(Binary(BinaryKind::multiply), {x, x})});
  RandomGraph::Expectation expectation = all_on(validated_device(), Precision::half);
  expectation.tolerance = 2e-3f;
  g.expect_agreement({g.add(Binary(BinaryKind::multiply), {x, g.add(Unary(UnaryKind::rsqrt), {mean})})}, expectation);
}

TEST(Vulkan, ConstantsThatFloat16CannotHold) {
  RandomGraph g(0);
  const ValueId huge = g.add(Binary(BinaryKind::multiply), {g.input({}, {8, 16}), g.scalar(1e20f)});
  g.expect_agreement({g.add(Reduce(ReduceKind::maximum, 1, 2), {huge})}, all_on(validated_device(), Precision::half));
}

TEST(Vulkan, AMaskThatFloat16CannotHold) {
  RandomGraph g(0);
  // Every row is masked throughout, as those of padding can be, and so has equal weights.
  const ValueId scores = g.add(Binary(BinaryKind::add), {g.input({}, {8, 16}), g.input({}, {8, 1}, -2e30f, -1e30f)});
  const ValueId weights = g.add(Softmax(1), {g.add(Reshape({2, 4, 16}), {scores})});
  g.expect_agreement({weights}, all_on(validated_device(), Precision::half));
}

TEST(Vulkan, StaysInsideSmallLimits) {
  RandomGraph g(0);
  const auto device = validated_device(Guise::least);
  device->traits.max_binding_bytes = device->traits.max_buffer_bytes = 20000;
  const ValueId first = add_conv(g, g.input({}, {1, 16, 16, 3}), 16, 3);
  const ValueId sum = g.add(Binary(BinaryKind::add), {first, add_conv(g, add_conv(g, first, 16, 3), 16, 3)});
  const Plan plan = plan_of(graph_of(g, sum), device->traits);
  EXPECT_GT(plan.buffer_bytes[static_cast<size_t>(MemoryPool::arena)].size(), 1);
  for (const std::vector<int64_t>& pool : plan.buffer_bytes) EXPECT_LE(std::ranges::max(pool), 20000);
  g.expect_agreement({sum}, all_on(device));

  // A tensor too large to bind is left to the CPU, with its writer and its reader.
  const ValueId result = add_conv(g, add_conv(g, sum, 32, 1), 4, 1);
  EXPECT_EQ(supported_nodes(g.graph(), device->traits), (std::vector{true, true, true, true, false, false}));
  RandomGraph::Expectation expectation = all_on(device);
  expectation.most_steps = 3;
  g.expect_agreement({result}, expectation);
}

TEST(VulkanCache, IsUsedOnlyIfWholeAndFromTheSameDriver) {
  const std::filesystem::path file = std::filesystem::path(testing::TempDir()) / text("junco_{}", getpid()) / "cache";
  const auto device = validated_device();
  static size_t given = 0;
  static const PFN_vkCreatePipelineCache create = device->api.vkCreatePipelineCache;
  device->api.vkCreatePipelineCache = [](VkDevice handle, const VkPipelineCacheCreateInfo* info, auto... rest) {
    given = info->initialDataSize;
    return create(handle, info, rest...);
  };
  const auto is_used = [&] {
    Graph graph = negation();
    make_accelerator(device, "gpu:0", {.cache = file}, Precision::full)->claim_nodes(graph);
    return given > 0;
  };
  EXPECT_FALSE(is_used());
  const std::vector<std::function<void()>> spoilers{
      [&] { std::filesystem::resize_file(file, std::filesystem::file_size(file) - 1); },
      [&] { std::fstream(file).seekp(-3, std::ios::end).put('?'); },
      [&] { std::ofstream(file) << "Junco GPU cache junk"; }, [&] { ++device->properties.driverVersion; }};
  for (const auto& spoil : spoilers) {
    EXPECT_TRUE(is_used());
    spoil();
    EXPECT_FALSE(is_used());
  }
  std::ofstream(file) << "a user's";
  EXPECT_FALSE(is_used());
  EXPECT_EQ(std::filesystem::file_size(file), 8);
  std::filesystem::remove(file);
  std::filesystem::create_directory(file);
  EXPECT_FALSE(is_used());
  EXPECT_EQ(std::filesystem::remove_all(file.parent_path()), 2);
}

TEST(VulkanErrors, NoLoader) {
  expect_error(ErrorCategory::unsupported, "needs the Vulkan loader", [] { open_loader("libvulkan_absent.so"); });
}

TEST(VulkanErrors, NoMemoryAtAnyAllocation) {
  const auto device = validated_device(Guise::desktop);
  static int left = 0;
  static const PFN_vkAllocateMemory allocate = device->api.vkAllocateMemory;
  device->api.vkAllocateMemory = [](auto... arguments) {
    return left-- > 0 ? allocate(arguments...) : VK_ERROR_OUT_OF_DEVICE_MEMORY;
  };
  // The output, and the input and the dispatch's numbers with their staging.
  for (int granted = 0; granted < 5; ++granted) {
    left = granted;
    expect_error(ErrorCategory::runtime, "the GPU is out of memory", [&] { Runner(negation(), device); });
  }
}

TEST(VulkanErrors, AShaderThatDoesNotCompile) {
  RandomGraph g(0);
  const Graph graph = graph_of(g, add_conv(g, add_conv(g, g.input({}, {1, 4, 4, 8}), 4, 3), 8, 1));
  const auto device = validated_device();
  const auto context = std::make_shared<GpuContext>(device, GpuOptions());
  const PFN_vkCreateComputePipelines create =
      std::exchange(device->api.vkCreateComputePipelines, [](auto...) { return VK_ERROR_UNKNOWN; });
  expect_error(ErrorCategory::runtime, "cannot compile the gemm shader", [&] { Program(context, graph); });
  device->api.vkCreateComputePipelines = create;
  EXPECT_NO_THROW(Program(context, graph));
}

TEST(VulkanErrors, ALostDevice) {
  const auto device = validated_device();
  Runner runner(negation(), device);
  const PFN_vkQueueSubmit submit =
      std::exchange(device->api.vkQueueSubmit, [](auto...) { return VK_ERROR_DEVICE_LOST; });
  expect_error(ErrorCategory::runtime, "the GPU was lost", [&] { runner.run(); });
  device->api.vkQueueSubmit = submit;
  expect_error(ErrorCategory::runtime, "the GPU was lost", [&] { runner.run(); });
}

}  // namespace
}  // namespace junco::vulkan
