#include "formats/tflite/op_reader.h"

#include "base/fail.h"
#include "formats/tflite/builtins.h"
#include "formats/tflite/flex_operators.h"
#include "formats/tflite/op_table.h"
#include "ops/control/user_op.h"
#include "ops/lowering.h"

namespace junco::tflite {

std::span<const uint8_t> custom_options(const fb::Operator& op, std::span<const std::byte> file) {
  // In a file over 2 GB they are stored after the flatbuffer.
  const uint64_t offset = op.large_custom_options_offset();
  if (offset <= 1)
    return op.custom_options() ? std::span(op.custom_options()->data(), op.custom_options()->size())
                               : std::span<const uint8_t>();
  const uint64_t size = op.large_custom_options_size();
  require(offset <= file.size() && size <= file.size() - offset, "the file is truncated: its options lie past the end");
  return {reinterpret_cast<const uint8_t*>(file.data() + offset), size};
}

std::string op_name(const fb::OperatorCode& code) {
  const Code builtin = builtin_code(code);
  const std::string name = builtin == CUSTOM ? copy_of(code.custom_code()) : fb::EnumNameBuiltinOperator(builtin);
  return name.empty() ? text("op {}", static_cast<int>(builtin)) : name;
}

std::optional<Unary> activation_of(fb::Activation activation, bool in_cell) {
  if (activation == fb::Activation::NONE) return std::nullopt;
  if (activation == fb::Activation::TANH) return in_cell ? std::optional(Unary(UnaryKind::tanh)) : std::nullopt;
  const auto* relu = std::ranges::find(relus, activation, &Relu::fused);
  require_support(relu != relus.end(), "activation {}", static_cast<int>(activation));
  return Unary(UnaryKind::clamp, relu->low, relu->high);
}

void OpReader::reorder_inputs(std::initializer_list<size_t> positions) {
  std::vector<ValueId> inputs;
  for (const size_t position : positions) inputs.push_back(node.input(position));
  node.inputs = inputs;
}

void OpReader::widen_float16() {
  const auto is_half = [&](ValueId id) { return id != no_value && graph[id].dtype() == DType::float16; };
  if (std::ranges::any_of(node.inputs, is_half)) use(InFloat32(node.op, node.origin));
}

void OpReader::require_supported(const std::vector<ValueId>& ids) const {
  for (const ValueId id : ids) {
    // Values that a reader added come after the file's tensors.
    if (id == no_value || id >= std::ssize(unsupported)) continue;
    const bool is_list = unsupported[id] == "VARIANT" && graph[id].dtype() != DType::unknown;
    require_support(unsupported[id].empty() || is_list, "{}", unsupported[id]);
  }
}

void OpReader::make_signed(ValueId weights) {
  if (weights == no_value || graph[weights].dtype() != DType::uint8 || !graph[weights].constant) return;
  graph[weights].type.dtype = DType::int8;
  std::ranges::fill(graph[weights].type.quantization.zero_points, 0);
}

void OpReader::make_hybrid_weights_signed() {
  if (node.input(0) == no_value || !graph[node.inputs[0]].type.is_float()) return;
  for (const ValueId id : node.inputs) make_signed(id);
}

void import_operator(OpReader in) {
  Graph& graph = in.graph;
  Node& node = in.node;
  const std::string& name = node.origin.name;
  std::optional<Unary> activation;
  try {
    if (in.code == CUSTOM) {
      const std::span<const uint8_t> options = custom_options(in.op, in.context.file.span());
      ResourceBudget::spend(static_cast<double>(options.size()));
      in.custom_options.assign(options.begin(), options.end());
      if (const auto given = in.context.custom_ops.find(name); given != in.context.custom_ops.end()) {
        in.use(UserOp(name, given->second, std::as_bytes(std::span(in.custom_options))));
      } else if (in.context.resolver != nullptr) {
        node.op = in.context.resolver->resolve(
            {in.graph_index, graph, node, in.intermediates, in.version, in.custom_options});
      }
      if (!node.op && name.starts_with("Flex")) return import_flex_operator(in.custom_options, in.context, node, graph);
    }
    if (const OpRow* row = node.op ? nullptr : find_op(in.code, name)) {
      row->read(in);
      if (!node.op) return;  // It has appended its own nodes.
      activation = activation_of(in.activation);
    }
    if (node.op) {
      in.require_supported(node.inputs);
      in.require_supported(node.outputs);
    } else {
      in.use(Opaque(name));
    }
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::unsupported) throw;
    // The model still loads. Messages of this category are noun phrases, since they end the op's label.
    node.op = std::make_shared<Opaque>(text("{} with {}", name, error.what()));
  }
  if (activation && node.outputs.size() == 1) {
    // Clamping commutes with rounding, so a node of its own gives the same numbers; back ends fuse it again.
    const ValueId raw = graph.add({graph[node.output()].type, graph[node.output()].shape});
    graph.nodes.push_back({node.op, std::move(node.inputs), {raw}, node.origin});
    node.op = std::make_shared<Unary>(*activation);
    node.inputs = {raw};
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace junco::tflite
