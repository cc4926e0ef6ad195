#include "base/fail.h"
#include "base/limits.h"
#include "formats/tflite/export.h"
#include "junco/model.h"
#include "passes/fix_shapes.h"
#include "runtime/ports.h"

namespace junco {
namespace {

/// Without `given` names, the signature takes the tensors' own, as far as they tell the tensors apart.
tflite::PortNames names_of(const ImportedGraph& source, const std::vector<ValueId>& ids,
                           const std::map<std::string, int>* given) {
  tflite::PortNames names;
  for (size_t position = 0; position < ids.size(); ++position) {
    std::string name = source.tensors[ids[position]].name;
    names.tensors.push_back(name);
    if (given != nullptr) continue;
    while (name.empty() || names.signature.contains(name)) name += text("_{}", position);
    names.signature[name] = position;
  }
  if (given == nullptr) return names;
  for (const auto& [name, id] : *given) {
    const size_t position = std::ranges::find(ids, id) - ids.begin();
    require_support(position < ids.size(), "'{}' of its signature is no input or output of its graph", name);
    names.signature[name] = position;
  }
  return names;
}

tflite::Interface interface_of(const Imported& model, size_t graph, std::string_view key) {
  const auto found = std::ranges::find_if(model.signatures, [&](const Signature& signature) {
    return key.empty() ? signature.subgraph == graph : signature.key == key;
  });
  const bool exists = found != model.signatures.end();
  const ImportedGraph& source = model.graphs[graph];
  return {exists ? found->key : "serving_default",
          names_of(source, source.graph.inputs, exists ? &found->inputs : nullptr),
          names_of(source, source.graph.outputs, exists ? &found->outputs : nullptr)};
}

}  // namespace

std::vector<uint8_t> Model::to_tflite(const ConvertOptions& options) const {
  const DType weights = options.weights;
  if (weights != DType::float32 && weights != DType::float16 && weights != DType::int8) {
    fail(ErrorCategory::invalid_argument, "weights can be float32, float16 or int8, not {}", weights);
  }
  ProgramKey key{.graph = data_->graph_index(options.signature)};
  const Graph& imported = data_->imported.graphs[key.graph].graph;
  for (const ValueId id : imported.inputs) key.input_shapes.push_back(imported[id].shape);
  require_sized(*data_, key.graph, options.shapes);
  const Ports inputs(*data_, key.graph, true);
  for (const auto& [name, shape] : options.shapes) {
    check_shape(shape, ErrorCategory::invalid_argument);
    key.input_shapes[inputs.position(name)] = shape;
  }
  const auto convert = [&] {
    Graph graph = data_->graph_for(key);
    fix_shapes(graph);
    return tflite::export_model(graph, interface_of(data_->imported, key.graph, options.signature), weights);
  };
  return with_context([&] { return text("{} cannot be converted", data_->label()); },
                      [&] { return data_->allowance.fresh().build(convert); });
}

}  // namespace junco
