#include "formats/tflite/import.h"

#include "base/buffer.h"
#include "base/fail.h"
#include "formats/tflite/flex_operators.h"
#include "formats/tflite/op_reader.h"
#include "formats/tflite/schema.h"
#include "formats/tflite/tensors.h"

namespace junco::tflite {
namespace {

const fb::Model& verified_model(std::span<const std::byte> bytes) {
  // In a file over 2 GB the flatbuffer comes first and the weights after it.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  require(fb::VerifyModelBuffer(verifier),
          "the file is truncated or damaged: its {} bytes are not a valid TFLite flatbuffer", bytes.size());
  const fb::Model& model = *fb::GetModel(bytes.data());
  require_support(model.version() == schema_version, "it has schema version {}, but Junco reads only version {}",
                  model.version(), schema_version);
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

/// What a copy of the graph costs, counted in values and nodes. Those with long lists count as several.
int64_t copied_size(const Graph& graph) {
  constexpr size_t entries_per_node = 32;
  size_t entries = graph.inputs.size() + graph.outputs.size();
  for (const Value& value : graph.values) entries += value.type.quantization.scales.size();
  for (const Node& node : graph.nodes) entries += node.inputs.size() + node.origin.name.size() / sizeof(ValueId);
  return static_cast<int64_t>(1 + graph.values.size() + graph.nodes.size() + entries / entries_per_node);
}

/// A tensor may be referenced any number of times, and its name and scales are copied for each reference.
double cost_of_reference(const TensorInfo& tensor) {
  constexpr size_t copies = 4;
  return static_cast<double>(copies * (tensor.name.size() + 2 * sizeof(float) * tensor.quantization.scales.size()));
}

/// Imports each subgraph of a file once, callees before their callers.
class GraphImporter {
 public:
  GraphImporter(ImportContext context, const std::filesystem::path& path, WeightFiles weights)
      : context_(std::move(context)),
        external_(context_.stored, path, std::move(weights)),
        sources_(tables_of(context_.stored.subgraphs())),
        entries_(sources_.size()) {}

  std::vector<ImportedGraph> import_all() {
    std::vector<ImportedGraph> graphs;
    for (int index = 0; index < std::ssize(entries_); ++index) import_once(index, {});
    graphs.reserve(entries_.size());
    for (Entry& entry : entries_) graphs.push_back(std::move(entry.imported));
    return graphs;
  }

 private:
  // Subgraph calls recurse and each call site gets a copy, so a small file could exhaust the stack or the memory.
  const ModelLimits limits_ = current_limits();

  struct Entry {
    bool is_done = false;
    ImportedGraph imported;
    std::shared_ptr<const Graph> shared;  // For the ops that call it.
    int64_t depth = 0;                    // How deeply its callees are nested.
    int64_t size = 0;                     // Its `copied_size`, plus that of its callees.
  };

  Entry& import_once(int index, std::vector<int> callers);
  std::shared_ptr<const Graph> import_callee(int index, const std::vector<int>& callers);
  ImportedGraph import_graph(const fb::SubGraph& source, const std::vector<int>& callers);

  ImportContext context_;
  ExternalBuffers external_;
  std::vector<const fb::SubGraph*> sources_;
  std::vector<const fb::OperatorCode*> codes_ = tables_of(context_.stored.operator_codes());
  std::vector<Entry> entries_;
  int64_t copied_ = 0;
};

GraphImporter::Entry& GraphImporter::import_once(int index, std::vector<int> callers) {
  Entry& entry = entries_[index];
  if (entry.is_done) return entry;
  callers.push_back(index);
  const auto import = [&] { return import_graph(*sources_[index], callers); };
  entry.imported = index == 0 ? import() : with_context([&] { return text("subgraph {}", index); }, import);
  entry.size += copied_size(entry.imported.graph);
  entry.is_done = true;
  return entry;
}

std::shared_ptr<const Graph> GraphImporter::import_callee(int index, const std::vector<int>& callers) {
  require(index >= 0 && index < std::ssize(entries_), "there is no subgraph {}", index);
  require(std::ranges::count(callers, index) == 0, "subgraph {} runs itself", index);
  require(std::ssize(callers) + entries_[index].depth <= limits_.subgraph_depth,
          "subgraphs are nested more than {} deep; raise the limit subgraph_depth if you trust the model",
          limits_.subgraph_depth);
  Entry& callee = import_once(index, callers);
  Entry& caller = entries_[callers.back()];
  caller.depth = std::max(caller.depth, callee.depth + 1);
  caller.size += callee.size;
  copied_ += callee.size;
  require(copied_ <= limits_.inlined_nodes,
          "subgraphs, counted wherever they are run, hold more than {} tensors and nodes; raise the limit "
          "inlined_nodes if you trust the model",
          limits_.inlined_nodes);
  if (!callee.shared) callee.shared = std::make_shared<const Graph>(callee.imported.graph);
  return callee.shared;
}

ImportedGraph GraphImporter::import_graph(const fb::SubGraph& source, const std::vector<int>& callers) {
  ImportedGraph imported;
  Graph& graph = imported.graph;
  std::vector<std::string> unsupported;
  std::map<ValueId, CompressedTensor> compressed;
  const auto tensor_count = static_cast<int>(flatbuffers::VectorLength(source.tensors()));
  graph.values.reserve(tensor_count);
  imported.tensors.reserve(tensor_count);
  for (int index = 0; index < tensor_count; ++index) {
    ImportedTensor read =
        with_context([&] { return text("tensor {}", index); },
                     [&] { return import_tensor(context_.file, context_.stored, external_, source, index); });
    graph.values.push_back(std::move(read.value));
    imported.tensors.push_back(std::move(read.info));
    unsupported.push_back(std::move(read.unsupported));
    if (read.compressed) compressed.emplace(index, *std::move(read.compressed));
  }
  const auto file_tensors = [&](const flatbuffers::Vector<int32_t>* indices, bool optional = false) {
    std::vector<ValueId> ids = copy_of<ValueId>(indices);
    for (const ValueId id : ids) {
      require((id >= 0 && id < std::ssize(unsupported)) || (optional && id == no_value), "there is no tensor {}", id);
      if (id != no_value) ResourceBudget::spend(cost_of_reference(imported.tensors[id]));
    }
    return ids;
  };
  imported.inputs = graph.inputs = file_tensors(source.inputs());
  imported.outputs = graph.outputs = file_tensors(source.outputs());
  for (const ValueId id : graph.inputs) {
    graph[id].constant = nullptr;
    compressed.erase(id);
  }
  for (const auto& [id, tensor] : compressed) graph.nodes.push_back(tensor.add_to(graph, id));

  const auto subgraph = [&](int index) { return import_callee(index, callers); };
  for (const fb::Operator* op : tables_of(source.operators())) {
    const auto index = static_cast<int>(imported.nodes.size());
    require(op->opcode_index() < codes_.size(), "node {} refers to operator code {}, but the file has only {}", index,
            op->opcode_index(), codes_.size());
    const fb::OperatorCode& code = *codes_[op->opcode_index()];
    const Origin origin{index, op_name(code)};
    with_context(
        [&] { return origin.to_string(); },
        [&] {
          Node node{nullptr, file_tensors(op->inputs(), true), file_tensors(op->outputs()), origin};
          imported.nodes.push_back({origin.name, node.inputs, node.outputs});
          import_operator({builtin_code(code), *op, std::move(node), file_tensors(op->intermediates()), graph, context_,
                           unsupported, subgraph, static_cast<size_t>(callers.back()), code.version()});
        });
  }
  for (TensorInfo& tensor : imported.tensors) {
    if (tensor.dtype == DType::unknown) tensor.dtype = graph[tensor.index].dtype();  // Flex ops give lists a type.
  }
  attribute_to_readers(graph, compressed.size());
  mark_empty_constants(graph);
  verify(graph);
  return imported;
}

std::map<std::string, int> import_names(const flatbuffers::Vector<flatbuffers::Offset<fb::TensorMap>>* entries,
                                        std::vector<ValueId> allowed) {
  std::map<std::string, int> names;
  if (entries == nullptr) return names;
  ResourceBudget::spend(static_cast<double>(allowed.size() * sizeof(ValueId)));
  std::ranges::sort(allowed);
  for (const fb::TensorMap* entry : tables_of(entries)) {
    const auto id = static_cast<ValueId>(entry->tensor_index());
    // Tools that edit a graph leave stale entries behind; the graph itself is still good.
    if (std::ranges::binary_search(allowed, id)) names.emplace(copy_of(entry->name()), id);
  }
  return names;
}

}  // namespace

bool has_magic(std::span<const std::byte> bytes) {
  return bytes.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         fb::ModelBufferHasIdentifier(bytes.data());
}

Imported import_model(const FileBytes& file, const std::filesystem::path& path, const LoadOptions& options) {
  return import_with_weights(file, {}, path, options);
}

Imported import_with_weights(const FileBytes& file, std::map<std::filesystem::path, FileBytes> weights,
                             const std::filesystem::path& path, const LoadOptions& options) {
  const fb::Model& model = verified_model(file.span());
  Imported imported{.format = "tflite", .description = copy_of(model.description()), .is_zero_copy = true};
  imported.graphs = GraphImporter({file, model, options.custom_ops, options.resolver, has_ragged_lists(model)}, path,
                                  std::move(weights))
                        .import_all();
  require(!imported.graphs.empty(), "it has no subgraphs");
  for (const fb::Metadata* entry : tables_of(model.metadata())) {
    // Tools that drop buffers leave stale entries behind, which do not keep the model from running.
    if (model.buffers() == nullptr || entry->buffer() >= model.buffers()->size()) continue;
    imported.metadata.emplace(copy_of(entry->name()), stored_bytes(file, model, entry->buffer()));
  }
  for (const fb::SignatureDef* signature : tables_of(model.signature_defs())) {
    const std::string key = copy_of(signature->signature_key());
    require(signature->subgraph_index() < imported.graphs.size(),
            "signature '{}' refers to subgraph {}, but the file has only {}", key, signature->subgraph_index(),
            imported.graphs.size());
    const Graph& graph = imported.graphs[signature->subgraph_index()].graph;
    imported.signatures.push_back({key, import_names(signature->inputs(), graph.inputs),
                                   import_names(signature->outputs(), graph.outputs), signature->subgraph_index()});
  }
  return imported;
}

}  // namespace junco::tflite
