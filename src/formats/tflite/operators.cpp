#include "formats/tflite/operators.h"

#include <cmath>

#include "base/fail.h"
#include "formats/tflite/custom_operators.h"
#include "formats/tflite/operator_reader.h"
#include "ops/conv.h"
#include "ops/lstm.h"
#include "ops/matmul.h"

namespace junco::tflite {
namespace {

Code builtin_code(const fb::OperatorCode& code) {
  return std::max(code.builtin_code(), static_cast<Code>(code.deprecated_builtin_code()));
}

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

std::optional<Unary> activation_of(fb::Activation activation, bool in_cell) {
  switch (activation) {
    case fb::Activation::NONE: return std::nullopt;
    case fb::Activation::RELU: return Unary(UnaryKind::clamp, 0, INFINITY);
    case fb::Activation::RELU_N1_TO_1: return Unary(UnaryKind::clamp, -1, 1);
    case fb::Activation::RELU6: return Unary(UnaryKind::clamp, 0, 6);
    case fb::Activation::TANH: return in_cell ? std::optional(Unary(UnaryKind::tanh)) : std::nullopt;
    default: fail(ErrorCategory::unsupported, "activation {}", static_cast<int>(activation));
  }
}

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
      OperatorReader reader{source, graph, node};
      for (const auto read : {read_elementwise, read_layer, read_movement, read_reduction}) read(reader, code);
      activation = activation_of(reader.activation);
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
