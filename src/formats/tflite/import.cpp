#include "formats/tflite/import.h"

#include "base/buffer.h"
#include "base/fail.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/schema.h"
#include "formats/tflite/tensors.h"

namespace junco::tflite {
namespace {

constexpr uint32_t schema_version = 3;

const fb::Model& verified_model(std::span<const std::byte> bytes) {
  // In a larger file the flatbuffer comes first and the weights after it.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  require(fb::VerifyModelBuffer(verifier),
          "the file is truncated or damaged: its {} bytes do not hold the model that they start to describe",
          bytes.size());
  const fb::Model& model = *fb::GetModel(bytes.data());
  require_support(model.version() == schema_version, "it has version {} of the format, not {}", model.version(),
                  schema_version);
  return model;
}

/// An empty constant, such as the shape of a scalar, has no data in the file to tell it from any other tensor.
void mark_empty_constants(Graph& graph) {
  std::vector<bool> written(graph.values.size());
  for (const ValueId id : graph.inputs) written[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) written[id] = true;
  }
  for (size_t id = 0; id < written.size(); ++id) {
    Value& value = graph.values[id];
    if (!written[id] && !value.is_state && value.shape.elements() == 0) value.constant = allocate_bytes(0);
  }
}

ImportedGraph import_graph(const FileBytes& file, const fb::Model& model, const fb::SubGraph& source) {
  ImportedGraph imported;
  Graph& graph = imported.graph;
  std::vector<std::string> obstacles;
  for (const fb::Tensor* tensor : tables_of(source.tensors())) {
    const auto index = static_cast<int>(graph.values.size());
    ImportedTensor read = with_context([&] { return text("tensor {}", index); },
                                       [&] { return import_tensor(file, model, *tensor, index); });
    graph.values.push_back(std::move(read.value));
    imported.tensors.push_back(std::move(read.info));
    obstacles.push_back(std::move(read.obstacle));
  }
  const auto file_tensors = [&](const flatbuffers::Vector<int32_t>* indices, bool optional = false) {
    std::vector<ValueId> ids = copy_of<ValueId>(indices);
    for (const ValueId id : ids) {
      require((id >= 0 && id < std::ssize(obstacles)) || (optional && id == no_value), "there is no tensor {}", id);
    }
    return ids;
  };
  graph.inputs = file_tensors(source.inputs());
  graph.outputs = file_tensors(source.outputs());
  for (const ValueId id : graph.inputs) graph[id].constant = nullptr;

  const std::vector<const fb::OperatorCode*> codes = tables_of(model.operator_codes());
  for (const fb::Operator* op : tables_of(source.operators())) {
    const auto index = static_cast<int>(imported.nodes.size());
    require(op->opcode_index() < codes.size(), "node {} has an op code that the file does not list", index);
    const fb::OperatorCode& code = *codes[op->opcode_index()];
    const Origin origin{index, op_name(code)};
    with_context([&] { return origin.to_string(); },
                 [&] {
                   Node node{nullptr, file_tensors(op->inputs(), true), file_tensors(op->outputs()), origin};
                   imported.nodes.push_back({origin.name, node.inputs, node.outputs});
                   import_operator({code, *op, file_tensors(op->intermediates()), obstacles}, std::move(node), graph);
                 });
  }
  mark_empty_constants(graph);
  verify(graph);
  return imported;
}

std::map<std::string, int> import_names(const flatbuffers::Vector<flatbuffers::Offset<fb::TensorMap>>* entries,
                                        const std::vector<ValueId>& allowed) {
  std::map<std::string, int> names;
  for (const fb::TensorMap* entry : tables_of(entries)) {
    const auto id = static_cast<ValueId>(entry->tensor_index());
    // Tools that edit a graph leave stale entries behind; the graph itself is still good.
    if (std::ranges::count(allowed, id) > 0) names.emplace(flatbuffers::GetString(entry->name()), id);
  }
  return names;
}

}  // namespace

bool has_signature(std::span<const std::byte> bytes) {
  return bytes.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         fb::ModelBufferHasIdentifier(bytes.data());
}

Imported import_model(const FileBytes& file) {
  const fb::Model& model = verified_model(file.span());
  Imported imported{.format = "tflite", .description = flatbuffers::GetString(model.description())};
  for (const fb::SubGraph* graph : tables_of(model.subgraphs())) {
    imported.graphs.push_back(import_graph(file, model, *graph));
  }
  require(!imported.graphs.empty(), "it has no graph");
  for (const fb::Metadata* entry : tables_of(model.metadata())) {
    // Tools that drop buffers leave stale entries behind, which do not keep the model from running.
    if (model.buffers() == nullptr || entry->buffer() >= model.buffers()->size()) continue;
    imported.metadata.emplace(flatbuffers::GetString(entry->name()), stored_bytes(file, model, entry->buffer()));
  }
  for (const fb::SignatureDef* signature : tables_of(model.signature_defs())) {
    const std::string key = flatbuffers::GetString(signature->signature_key());
    require(signature->subgraph_index() < imported.graphs.size(), "signature '{}' has no graph", key);
    const Graph& graph = imported.graphs[signature->subgraph_index()].graph;
    imported.signatures.push_back(
        {key, import_names(signature->inputs(), graph.inputs), import_names(signature->outputs(), graph.outputs)});
    imported.signature_graphs.push_back(signature->subgraph_index());
  }
  return imported;
}

}  // namespace junco::tflite
