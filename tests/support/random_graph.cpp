#include "support/random_graph.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/reference_step.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "passes/passes.h"
#include "runtime/program.h"

namespace junco {
namespace cpu {
extern const DotKernels dot_avxvnni_double;
}  // namespace cpu

namespace {

using Results = std::vector<std::vector<double>>;

/// No passes, no fusion and no aliases.
Program reference_program(Graph graph) {
  resolve(graph);
  Program program;
  for (const Node& node : graph.nodes) {
    program.steps.push_back(make_reference_step(graph, node));
    program.steps.back()->origins = {node.origin};
  }
  program.memory = plan_memory(graph, program.steps);
  for (const auto* ids : {&graph.inputs, &graph.outputs}) {
    for (const ValueId id : *ids) program.exposed[id] = graph[id];
  }
  return program;
}

/// The second run sees whatever the first left in the arena, the scratch memory and the state.
Results run_twice(const std::shared_ptr<const Program>& program, const Graph& graph,
                  const std::vector<std::shared_ptr<std::byte>>& inputs, int threads) {
  ProgramInstance instance(program);
  ThreadPool pool(threads);
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ValueId id = graph.inputs[position];
    std::memcpy(instance.elements(id).get(), inputs[position].get(), graph[id].byte_size());
  }
  instance.run(pool);
  instance.run(pool);
  Results results;
  for (const ValueId id : graph.outputs) {
    Value value = program->exposed.at(id);
    if (value.dtype() == DType::complex64) value = {{}, {value.shape.elements(), 2}};
    const std::span<double> numbers = read_stored<double>({&value, instance.elements(id).get()}, pool.scratch());
    results.emplace_back(numbers.begin(), numbers.end());
  }
  return results;
}

void expect_close(const std::vector<double>& actual, const std::vector<double>& expected, double tolerance, int steps) {
  ASSERT_EQ(actual.size(), expected.size());
  double largest = 1;
  for (const double value : expected) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_NEAR(actual[i], expected[i], tolerance * largest + steps) << "element " << i;
  }
}

}  // namespace

std::vector<cpu::Isa> isas_to_test() {
  if (std::getenv("JUNCO_ISA") != nullptr) return {cpu::chosen_isa()};  // NOLINT(concurrency-mt-unsafe)
  std::vector<cpu::Isa> isas;
  for (const cpu::Isa* isa : cpu::supported_isas()) {
    isas.push_back(*isa);
#if defined(__x86_64__)
    if (isa->name == "avx2")
      isas.push_back({"avxvnni double", isa->vector, &cpu::dot_avxvnni_double, nullptr, isa->narrower});
#endif
  }
  return isas;
}

Shape RandomGraph::shape(int rank, int64_t largest) {
  Shape result;
  while (result.rank() < rank) result.push_back(number(1, largest));
  return result;
}

ElementType RandomGraph::type(DType dtype, float magnitude) {
  if (dtype == DType::float32) return {};
  const IntegerRange limits = integer_range(dtype);
  return {dtype,
          {{magnitude * real(0.5f, 1.5f) / 128},
           {static_cast<int32_t>(chance(0.2f) ? limits.min : number(limits.min, limits.max))}}};
}

std::shared_ptr<std::byte> RandomGraph::random_elements(const Value& value, float low, float high) {
  std::shared_ptr<std::byte> elements = allocate_bytes(value.byte_size());
  for (int64_t i = 0; i < value.shape.elements(); ++i) {
    if (value.type.is_float()) {
      reinterpret_cast<float*>(elements.get())[i] = real(low, high);
    } else if (value.dtype() == DType::int32) {
      reinterpret_cast<int32_t*>(elements.get())[i] = static_cast<int32_t>(real(low, high));
    } else {
      std::generate_n(elements.get() + i * size_of(value.dtype()), size_of(value.dtype()),
                      [&] { return static_cast<std::byte>(random_()); });
    }
  }
  return elements;
}

ValueId RandomGraph::input(const ElementType& type, const Shape& shape, float low, float high) {
  inputs_.push_back(random_elements({type, shape}, low, high));
  return graph_.inputs.emplace_back(graph_.add({type, shape}));
}

ValueId RandomGraph::constant(const ElementType& type, const Shape& shape, float low, float high) {
  return graph_.add({type, shape, random_elements({type, shape}, low, high)});
}

ValueId RandomGraph::state(const Shape& shape) { return graph_.add({.shape = shape, .is_state = true}); }

ValueId RandomGraph::integers(const std::vector<int32_t>& values) {
  const Buffer<int32_t> elements(values.size());
  std::ranges::copy(values, elements.data());
  return graph_.add({{DType::int32}, {std::ssize(values)}, elements.bytes()});
}

std::pair<std::vector<ValueId>, ElementType> RandomGraph::weighted(ValueId input, DType weights, const Shape& shape,
                                                                   int axis, int64_t depth) {
  const float magnitude = 1 / std::sqrt(static_cast<float>(depth));
  ElementType weight_type = type(weights, magnitude);
  if (weights == DType::int8 && chance(0.8f)) {
    weight_type.quantization = {.axis = axis};
    for (int64_t channel = 0; channel < shape[axis]; ++channel) {
      weight_type.quantization.scales.push_back(magnitude * real(0.5f, 1.5f) / 128);
      weight_type.quantization.zero_points.push_back(0);
    }
  }
  const DType dtype = graph_[input].dtype();
  const ValueId bias = chance(0.2f)              ? no_value
                       : dtype == DType::float32 ? constant({}, {shape[axis]})
                                                 : constant({DType::int32}, {shape[axis]}, -5000, 5000);
  return {{input, constant(weight_type, shape, -magnitude, magnitude), bias}, type(dtype, 4)};
}

ValueId RandomGraph::add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs,
                              const std::optional<ElementType>& type) {
  const ValueId output = graph_.add({type.value_or(graph_[inputs[0]].type)});
  const Origin origin{static_cast<int>(graph_.nodes.size()), op->name()};
  graph_.nodes.push_back({std::move(op), std::move(inputs), {output}, origin});
  Graph resolved = graph_;
  resolved.outputs = {output};
  resolve(resolved);
  graph_[output].shape = resolved[output].shape;
  return output;
}

ValueId RandomGraph::add_epilogue(ValueId value, int most) {
  for (int64_t count = number(0, most); count > 0; --count) {
    const Value last = graph_[value];
    const ElementType result = type(last.dtype(), 4);
    switch (number(0, 5)) {
      case 0: value = add(Unary(UnaryKind::clamp, pick({0.0f, -1.0f}), pick({1.0f, INFINITY})), {value}); break;
      case 1:
        value =
            add(Unary(pick({UnaryKind::hard_swish, UnaryKind::tanh, UnaryKind::leaky_relu}), 0.1f), {value}, result);
        break;
      case 2:
        value = add(Binary(BinaryKind::multiply),
                    {value, add(Unary(UnaryKind::logistic), {value}, type(last.dtype(), 1))}, result);
        break;
      case 3:
        value = add(Binary(pick({BinaryKind::prelu, BinaryKind::multiply})),
                    {value, constant(type(last.dtype(), 1), {last.shape.back()}, -1, 1)}, result);
        break;
      default: value = add(Binary(BinaryKind::add), {input(type(last.dtype()), last.shape), value}, result);
    }
  }
  return value;
}

void RandomGraph::expect_agreement(const std::vector<ValueId>& outputs, const Expectation& given) {
  graph_.outputs = outputs;
  const Expectation expectation = substitute ? substitute->expectation(graph_, given) : given;
  SCOPED_TRACE(print(graph_));
  const Results expected = run_twice(std::make_shared<const Program>(reference_program(graph_)), graph_, inputs_, 1);
  for (const cpu::Isa& isa : expectation.accelerators.empty() ? expectation.isas : std::vector{cpu::chosen_isa()}) {
    WeightCache weights;
    const auto program =
        std::make_shared<const Program>(compile_program(graph_, isa, weights, Memory::own, expectation.accelerators));
    std::string kernels;
    for (const auto& step : program->steps) kernels += step->kernel + "; ";
    SCOPED_TRACE(std::string(isa.name) + ": " + kernels);
    // With AMX, the direct method is faster than Winograd's for integers.
    const bool may_differ = isa.name == "amx" && expectation.kernel.find("winograd") != std::string::npos;
    EXPECT_TRUE(may_differ || kernels.find(expectation.kernel) != std::string::npos) << expectation.kernel;
    EXPECT_TRUE(expectation.allows_reference || kernels.find("reference") == std::string::npos);
    EXPECT_EQ(program->parts, expectation.parts.value_or(program->parts));
    EXPECT_LE(program->steps.size(), expectation.most_steps);
    for (const int threads : {1, 3}) {
      const Results actual = run_twice(program, graph_, inputs_, threads);
      for (size_t position = 0; position < outputs.size(); ++position) {
        const DType dtype = graph_[outputs[position]].dtype();
        expect_close(actual[position], expected[position], is_integer(dtype) ? 0 : expectation.tolerance,
                     is_integer(dtype) ? expectation.steps : 0);
        ASSERT_FALSE(testing::Test::HasFailure()) << "output " << position << " on " << threads << " threads";
      }
    }
  }
}

void for_seeds(int count, const std::function<void(RandomGraph&)>& check) {
  if (substitute) count = std::min(count, substitute->most_seeds);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread is running.
  if (const char* most = std::getenv("JUNCO_MOST_SEEDS")) count = std::min(count, std::stoi(most));
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomGraph graph(seed);
    check(graph);
  }
}

}  // namespace junco
