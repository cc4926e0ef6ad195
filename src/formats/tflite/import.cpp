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

/// Imports each of a file's graphs once, and before any that runs it.
class GraphImporter {
 public:
  explicit GraphImporter(FileModel model)
      : model_(std::move(model)), sources_(tables_of(model_.stored.subgraphs())), entries_(sources_.size()) {}

  std::vector<ImportedGraph> import_all() {
    std::vector<ImportedGraph> graphs;
    for (int index = 0; index < std::ssize(entries_); ++index) import_once(index, {});
    graphs.reserve(entries_.size());
    for (Entry& entry : entries_) graphs.push_back(std::move(entry.imported));
    return graphs;
  }

 private:
  // Graphs run graphs on the C++ stack, and each place that runs one gets a copy, so a small file could exhaust either.
  static constexpr size_t deepest_nesting = 32;
  static constexpr size_t most_copied = size_t{1} << 21;

  struct Entry {
    bool is_done = false;
    ImportedGraph imported;
    std::shared_ptr<const Graph> shared;  // For the ops that run it.
    size_t depth = 0;                     // Of the graphs below it.
    size_t size = 0;                      // In values and nodes, with theirs.
  };

  Entry& import_once(int index, std::vector<int> callers);
  std::shared_ptr<const Graph> import_callee(int index, const std::vector<int>& callers);
  ImportedGraph import_graph(const fb::SubGraph& source, const std::vector<int>& callers);

  FileModel model_;
  std::vector<const fb::SubGraph*> sources_;
  std::vector<Entry> entries_;
  size_t copied_ = 0;
};

GraphImporter::Entry& GraphImporter::import_once(int index, std::vector<int> callers) {
  Entry& entry = entries_[index];
  if (entry.is_done) return entry;
  callers.push_back(index);
  const auto import = [&] { return import_graph(*sources_[index], callers); };
  entry.imported = index == 0 ? import() : with_context([&] { return text("subgraph {}", index); }, import);
  entry.size += 1 + entry.imported.graph.values.size() + entry.imported.graph.nodes.size();
  entry.is_done = true;
  return entry;
}

std::shared_ptr<const Graph> GraphImporter::import_callee(int index, const std::vector<int>& callers) {
  require(index >= 0 && index < std::ssize(entries_), "there is no subgraph {}", index);
  require(std::ranges::count(callers, index) == 0, "subgraph {} runs itself", index);
  require(callers.size() + entries_[index].depth <= deepest_nesting, "subgraphs are nested more than {} deep",
          deepest_nesting);
  Entry& callee = import_once(index, callers);
  Entry& caller = entries_[callers.back()];
  caller.depth = std::max(caller.depth, callee.depth + 1);
  caller.size += callee.size;
  copied_ += callee.size;
  require(copied_ <= most_copied, "subgraphs, counted wherever they are run, hold more than {} tensors and nodes",
          most_copied);
  if (!callee.shared) callee.shared = std::make_shared<const Graph>(callee.imported.graph);
  return callee.shared;
}

ImportedGraph GraphImporter::import_graph(const fb::SubGraph& source, const std::vector<int>& callers) {
  ImportedGraph imported;
  Graph& graph = imported.graph;
  std::vector<std::string> obstacles;
  for (int index = 0; index < static_cast<int>(flatbuffers::VectorLength(source.tensors())); ++index) {
    ImportedTensor read = with_context([&] { return text("tensor {}", index); },
                                       [&] { return import_tensor(model_.file, model_.stored, source, index); });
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
  imported.inputs = graph.inputs = file_tensors(source.inputs());
  imported.outputs = graph.outputs = file_tensors(source.outputs());
  for (const ValueId id : graph.inputs) graph[id].constant = nullptr;

  const std::vector<const fb::OperatorCode*> codes = tables_of(model_.stored.operator_codes());
  const auto subgraph = [&](int index) { return import_callee(index, callers); };
  for (const fb::Operator* op : tables_of(source.operators())) {
    const auto index = static_cast<int>(imported.nodes.size());
    require(op->opcode_index() < codes.size(), "node {} has an op code that the file does not list", index);
    const fb::OperatorCode& code = *codes[op->opcode_index()];
    const Origin origin{index, op_name(code)};
    with_context([&] { return origin.to_string(); },
                 [&] {
                   Node node{nullptr, file_tensors(op->inputs(), true), file_tensors(op->outputs()), origin};
                   imported.nodes.push_back({origin.name, node.inputs, node.outputs});
                   import_operator({code, *op, file_tensors(op->intermediates()), obstacles, model_, subgraph},
                                   std::move(node), graph);
                 });
  }
  for (TensorInfo& tensor : imported.tensors) {
    if (tensor.dtype == DType::unknown) tensor.dtype = graph[tensor.index].dtype();  // Flex ops give lists a type.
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

Imported import_model(const FileBytes& file, const CustomOps& custom_ops) {
  const fb::Model& model = verified_model(file.span());
  Imported imported{.format = "tflite", .description = flatbuffers::GetString(model.description())};
  imported.graphs = GraphImporter({file, model, custom_ops}).import_all();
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
    imported.signatures.push_back({key, import_names(signature->inputs(), graph.inputs),
                                   import_names(signature->outputs(), graph.outputs), signature->subgraph_index()});
  }
  return imported;
}

}  // namespace junco::tflite
