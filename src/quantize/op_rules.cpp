#include "quantize/op_rules.h"

#include "formats/tflite/builtins.h"
#include "ops/elementwise/binary.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/top_k.h"
#include "ops/shape/concat.h"
#include "ops/shape/gather.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"

namespace junco::quantize {
namespace {

template <typename Kind>
bool is_among(Kind kind, std::initializer_list<Kind> kinds) {
  return std::ranges::count(kinds, kind) > 0;
}

bool is_unary(const Node& node, UnaryKind kind) {
  return node.as<Unary>() != nullptr && node.as<Unary>()->kind == kind;
}

Rule rule_for_layer(const Graph& graph, const Node& node) {
  const auto is_constant = [&](size_t position) {
    return node.input(position) == no_value || graph[node.inputs[position]].constant;
  };
  const bool is_product = node.as<MatMul>() != nullptr;
  if (is_constant(1) && is_constant(2) && (!is_product || tflite::is_fully_connected(graph, node)))
    return Rule::weighted;
  return is_product && node.input(2) == no_value ? Rule::rescales : Rule::stays_float;
}

}  // namespace

Rule rule_for(const Graph& graph, const Node& node) {
  if (node.input(0) == no_value || !graph[node.inputs[0]].type.is_float()) return Rule::stays_float;
  if (node.as<Conv>() != nullptr || node.as<TransposeConv>() != nullptr || node.as<MatMul>() != nullptr)
    return rule_for_layer(graph, node);
  if (const auto* unary = node.as<Unary>()) {
    using enum UnaryKind;
    return is_among(unary->kind, {abs, clamp, elu, exp, gelu, gelu_tanh, hard_swish, leaky_relu, logistic, rsqrt, tanh})
               ? Rule::rescales
               : Rule::stays_float;
  }
  if (const auto* binary = node.as<Binary>()) {
    using enum BinaryKind;
    if (is_among(binary->kind, {maximum, minimum})) return Rule::merges;
    return is_among(binary->kind, {add, subtract, multiply, prelu, squared_difference}) ? Rule::rescales
                                                                                        : Rule::stays_float;
  }
  if (const auto* reduce = node.as<Reduce>()) {
    if (is_among(reduce->kind, {ReduceKind::maximum, ReduceKind::minimum})) return Rule::selects;
    return is_among(reduce->kind, {ReduceKind::mean, ReduceKind::sum}) ? Rule::rescales : Rule::stays_float;
  }
  if (const auto* pool = node.as<Pool>()) return pool->kind == ReduceKind::mean ? Rule::averages : Rule::selects;
  if (const auto* resize = node.as<Resize>()) return resize->sampling.bilinear ? Rule::averages : Rule::selects;
  if (node.as<Softmax>() != nullptr) return Rule::rescales;
  if (node.as<Concat>() != nullptr) return Rule::merges;
  if (node.as<ArgReduce>() != nullptr || node.as<TopK>() != nullptr || pads_with_lowest(graph, node))
    return Rule::averages;
  const bool moves = node.as<Reshape>() != nullptr || node.as<StridedCopy>() != nullptr || node.as<Pad>() != nullptr ||
                     node.as<Gather>() != nullptr || node.as<GatherNd>() != nullptr;
  return moves ? Rule::selects : Rule::stays_float;
}

std::optional<Quantization> fixed_output(const Node& node) {
  if (node.as<Softmax>() != nullptr || is_unary(node, UnaryKind::logistic))
    return Quantization{{1.0f / 256}, {INT8_MIN}};
  return is_unary(node, UnaryKind::tanh) ? std::optional(Quantization{{1.0f / 128}, {0}}) : std::nullopt;
}

bool is_fusable_relu(const Node& node) {
  return is_unary(node, UnaryKind::clamp) && tflite::relu_for(*node.as<Unary>()) != nullptr;
}

bool pads_with_lowest(const Graph& graph, const Node& node) {
  if (node.as<Pad>() == nullptr || node.input(1) == no_value) return false;
  const Value& fill = graph[node.inputs[1]];
  return fill.constant && fill.type.is_float() && *fill.data<float>() < -1e30f;
}

std::vector<RealRange> useful_ranges(const Graph& graph) {
  // Beyond these, 8-bit results no longer change, and SiLU is within 0.003 of 0.
  constexpr RealRange of_sigmoid{-6.5f, 6.5f};
  constexpr RealRange of_silu{-8, INFINITY};
  std::vector<RealRange> useful(graph.values.size(), {INFINITY, -INFINITY});
  std::vector<ValueId> sigmoid_input(graph.values.size(), no_value);
  for (const Node& node : graph.nodes) {
    if (is_unary(node, UnaryKind::logistic)) sigmoid_input[node.output()] = node.inputs[0];
  }
  for (const ValueId id : graph.outputs) useful[id] = {};
  const auto needed_by = [&](const Node& node, ValueId id) -> RealRange {
    const Rule rule = rule_for(graph, node);
    if (rule == Rule::selects || rule == Rule::merges) return useful[node.output()];
    if (is_unary(node, UnaryKind::clamp)) return {node.as<Unary>()->alpha, node.as<Unary>()->beta};
    if (is_unary(node, UnaryKind::logistic)) return of_sigmoid;
    if (is_unary(node, UnaryKind::tanh)) return {of_sigmoid.low / 2, of_sigmoid.high / 2};
    if (is_unary(node, UnaryKind::hard_swish)) return {-3, INFINITY};
    const auto* binary = node.as<Binary>();
    const bool is_silu = binary != nullptr && binary->kind == BinaryKind::multiply &&
                         (sigmoid_input[node.inputs[0]] == id || sigmoid_input[node.inputs[1]] == id);
    return is_silu ? of_silu : RealRange{};
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const ValueId id : node->inputs) {
      if (id == no_value) continue;
      const RealRange needed = needed_by(*node, id);
      useful[id] = {std::min(useful[id].low, needed.low), std::max(useful[id].high, needed.high)};
    }
  }
  for (RealRange& range : useful) range = range.low <= range.high ? range : RealRange{};
  return useful;
}

}  // namespace junco::quantize
