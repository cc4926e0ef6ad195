#include "formats/tflite/op_writer.h"

#include <map>
#include <set>

#include "base/fail.h"
#include "formats/tflite/builtins.h"
#include "formats/tflite/op_table.h"
#include "ops/elements.h"
#include "ops/nn/decompress.h"

namespace junco::tflite {
namespace {

/// How `OpRow::types` spells it.
std::string_view short_name(DType dtype) {
  switch (dtype) {
    case DType::float32: return "f32";
    case DType::int32: return "i32";
    case DType::int64: return "i64";
    case DType::boolean: return "bool";
    case DType::int8: return "i8";
    case DType::uint8: return "u8";
    case DType::int16: return "i16";
    default: return "other";
  }
}

void write_node(OpWriter& out) {
  for (const OpFamily* family : op_families) {
    for (const OpRow& row : family->rows) {
      out.row = &row;
      if (row.write != nullptr && row.write(out)) return;
    }
  }
  fail(ErrorCategory::unsupported, "Junco cannot write this {} as a builtin TFLite op", out.op.name());
}

}  // namespace

ValueId OpWriter::constant(std::span<const int64_t> numbers, const Shape& shape, DType dtype) {
  return graph.add(constant_of({dtype}, shape, numbers.data()));
}

fb::Activation OpWriter::fuse_activation() {
  const Unary* unary = sole_consumer != nullptr ? sole_consumer->as<Unary>() : nullptr;
  const Relu* relu = unary != nullptr ? relu_for(*unary) : nullptr;
  has_fused = relu != nullptr && relu->fused != fb::Activation::NONE &&
              graph[node.output()].type == graph[sole_consumer->output()].type;
  if (!has_fused) return fb::Activation::NONE;
  node.outputs = sole_consumer->outputs;
  return relu->fused;
}

int OpWriter::version_for(DType dtype) const {
  if (row->types.empty()) return 1;
  const size_t position = row->types.find(short_name(dtype));
  require_support(position != std::string_view::npos, "LiteRT has no {} kernel for {} tensors",
                  fb::EnumNameBuiltinOperator(row->code), dtype);
  const std::string_view suffix = row->types.substr(position + short_name(dtype).size());
  return suffix.starts_with(':') ? suffix[1] - '0' : 1;
}

bool OpWriter::emit_with(const std::vector<ValueId>& inputs, const Options& options, int version, size_t typed_input) {
  if (!inputs.empty()) version = std::max(version, version_for(graph[inputs[typed_input]].dtype()));
  subgraph.add_operator(row->code, version, inputs, node, options);
  return true;
}

void write_operators(FileWriter& file, GraphWriter& subgraph, Graph& graph) {
  // An output of the graph has a null consumer, which keeps it from being fused away.
  std::map<ValueId, std::vector<const Node*>> consumers;
  for (const ValueId id : graph.outputs) consumers[id].push_back(nullptr);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) consumers[id].push_back(&node);
  }
  std::set<const Node*> fused;
  for (const Node& node : graph.nodes) {
    if (fused.contains(&node)) continue;
    if (node.as<Decompress>() != nullptr) {
      subgraph.add_block_weights(node);
      continue;
    }
    const bool has_one = !node.outputs.empty() && consumers[node.output()].size() == 1;
    OpWriter out{
        file, file.builder(), subgraph, graph, node, *node.op, has_one ? consumers[node.output()][0] : nullptr};
    with_context([&] { return node.origin.to_string(); }, [&] { write_node(out); });
    if (out.has_fused) fused.insert(out.sole_consumer);
  }
}

}  // namespace junco::tflite
