#include "backends/vulkan/float16.h"

#include <algorithm>

#include "backends/float16_range.h"
#include "backends/vulkan/lowering.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/layer_norm.h"
#include "ops/nn/matmul.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"

namespace junco::vulkan {
namespace {

/// Each step of a quantised type must be a normal float16 number, or it could overflow or be flushed to zero.
bool steps_fit_float16(const ElementType& type) {
  const FakeQuant quant = fake_quant_of(type);
  return quant.scale >= 0x1p-14f && quant.scale * std::max(-quant.lowest, quant.highest) <= largest_float16;
}

/// Such as the number that masks attention.
bool is_huge_constant(const Value& value) { return value.constant && value.type.is_float() && !fits_float16(value); }

/// Whether ordinary activations can overflow in this op, as those from 256 on do in a square.
bool magnifies(const Node& node) {
  if (const auto* op = node.as<Unary>()) return op->kind == UnaryKind::square || op->kind == UnaryKind::exp;
  if (const auto* op = node.as<Reduce>()) return op->kind == ReduceKind::sum || op->kind == ReduceKind::product;
  const auto* op = node.as<Binary>();
  return op != nullptr && (op->kind == BinaryKind::squared_difference ||
                           (op->kind == BinaryKind::multiply && node.inputs[0] == node.inputs[1]));
}

/// Whether the op gives ordinary activations in any working model, whatever went into it.
bool gives_activations(const Node& node) {
  return node.as<Conv>() != nullptr || node.as<TransposeConv>() != nullptr || node.as<MatMul>() != nullptr ||
         node.as<Softmax>() != nullptr || node.as<LayerNorm>() != nullptr;
}

}  // namespace

std::vector<bool> float16_values(const Graph& graph) {
  std::vector<bool> may_be_huge(graph.values.size());
  std::vector<bool> allowed(graph.values.size());
  const auto is_huge = [&](ValueId id) { return id != no_value && (may_be_huge[id] || is_huge_constant(graph[id])); };
  for (const Node& node : graph.nodes) {
    const ValueId id = node.output();
    const ElementType& type = graph[id].type;
    may_be_huge[id] =
        type.is_float() && !gives_activations(node) && (magnifies(node) || std::ranges::any_of(node.inputs, is_huge));
    allowed[id] = type.is_float() ? !may_be_huge[id] : type.is_quantized() && steps_fit_float16(type);
  }
  // Scores may hold a mask that came as an input or as a bias. Were it infinite, a row of padding would give NaN.
  std::vector<bool> is_score(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->as<Softmax>() == nullptr && (!is_score[node->output()] || gives_activations(*node))) continue;
    for (const ValueId id : node->inputs) {
      if (id == no_value || !graph[id].type.is_float()) continue;
      is_score[id] = true;
      allowed[id] = false;
    }
  }
  return allowed;
}

}  // namespace junco::vulkan
