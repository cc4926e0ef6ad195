#include <set>

#include "base/fail.h"
#include "base/strings.h"
#include "formats/find_model.h"
#include "formats/tensorflow/freeze.h"
#include "formats/tensorflow/handles.h"
#include "formats/tensorflow/import.h"
#include "formats/tensorflow/module.h"
#include "formats/tensorflow/node_index.h"
#include "formats/tensorflow/signature.h"
#include "graph/dynamic.h"
#include "platform/paths.h"

namespace junco::tensorflow {
namespace {

using Tags = std::set<std::string>;
using Signatures = std::vector<std::pair<std::string, SignatureDef>>;

MetaGraph choose_graph(std::vector<MetaGraph> metas, const std::vector<std::string>& asked) {
  require(!metas.empty(), "it holds no TensorFlow graph");
  const Tags wanted = asked.empty() ? Tags{"serve"} : Tags(asked.begin(), asked.end());
  std::vector<std::string> known;
  for (MetaGraph& meta : metas) {
    if (Tags(meta.tags.begin(), meta.tags.end()) == wanted || (asked.empty() && metas.size() == 1))
      return std::move(meta);
    known.push_back(text("'{}'", join(meta.tags, ",")));
  }
  fail(ErrorCategory::invalid_argument, "it has no graph with the tags '{}'; choose among {} with the option `tags`",
       join(wanted, ","), join(known));
}

/// The signatures, with the default first.
Signatures signatures_of(MetaGraph& meta, const Variables& variables) {
  Signatures signatures;
  for (const auto& [key, signature] : meta.signatures) {
    // Keys with this prefix name the ops that initialise and train the model.
    if (!key.starts_with("__saved_model_"))
      signatures.emplace(key == "serving_default" ? signatures.begin() : signatures.end(), key, signature);
  }
  if (!signatures.empty()) return signatures;
  const std::optional<SignatureDef> call = add_default_signature(meta, variables);
  require(call.has_value(), "it has no signature and no call function; save it again with `signatures=`");
  return {{"serving_default", *call}};
}

/// Takes types and shapes from the placeholders, since old signatures have only the tensors' names.
void complete_inputs(const GraphDef& graph, std::vector<TensorSpec>& inputs) {
  ResourceBudget::spend(static_cast<double>(graph.nodes.size() * sizeof(NodeDef)));
  std::map<std::string_view, const NodeDef*> placeholders;
  for (const NodeDef& node : graph.nodes) {
    if (is_placeholder(node)) placeholders.emplace(node.name, &node);
  }
  for (TensorSpec& input : inputs) {
    const auto found = placeholders.find(TensorName(input.tensor).node);
    if (found == placeholders.end()) continue;
    const TensorSpec declared = spec_of(graph, *found->second);
    ResourceBudget::spend(static_cast<double>(declared.shape ? declared.shape->size() * sizeof(int64_t) : 0));
    input.dtype = declared.dtype;
    if (!input.shape) input.shape = declared.shape;
  }
}

std::map<std::string, int> names_of(const ImportedGraph& graph, const std::vector<int>& ids) {
  std::map<std::string, int> names;
  for (const int id : ids) names.emplace(graph.tensors[id].name, id);
  return names;
}

std::vector<std::string> list_assets(const std::filesystem::path& folder) {
  std::vector<std::string> assets;
  for (const char* name : {"assets", "assets.extra"}) {
    for (const std::filesystem::path& file : files_under(folder / name))
      assets.push_back(to_utf8(file.lexically_relative(folder)));
  }
  return assets;
}

/// TensorFlow's loader feeds each of these tensors the path of its file.
void name_assets(MetaGraph& meta, const std::filesystem::path& folder) {
  std::map<std::string_view, std::string_view> files;
  for (const auto& [tensor, file] : meta.assets) files[TensorName(tensor).node] = file;
  for (NodeDef& node : meta.graph.nodes) {
    if (const auto file = files.extract(node.name))
      node = constant_node(
          node.name,
          {{DType::string}, {}, string_constant({to_utf8(folder / "assets" / path_from_utf8(file.mapped()))})});
  }
}

/// A variable that one signature writes cannot be a constant in the others, whose engines may share it. A signature
/// with unsupported ops never runs, so one for training leaves the weights constant.
std::vector<ImportedGraph> import_signatures(const GraphDef& source, const Signatures& signatures,
                                             const LoadOptions& options, InliningBudget& budget,
                                             TableInitializer& tables) {
  WrittenVariables shared;
  while (true) {
    const size_t known = shared.size();
    std::vector<ImportedGraph> graphs;
    for (auto [key, signature] : signatures) {
      ImportedGraph& graph = graphs.emplace_back();
      try {
        complete_inputs(source, signature.inputs);
        signature.outputs = choose_outputs(source, signature.outputs, options.outputs);
        WrittenVariables written = shared;
        graph = import_signature(source, signature, options.shapes, budget, written, tables);
        if (written.size() > shared.size() && opaque_ops(graph.graph).empty()) shared = std::move(written);
      } catch (const Error& error) {
        graph.failure = Error(error.category(), text("signature '{}': {}", key, error.what()));
      }
    }
    if (signatures.size() == 1 || shared.size() == known) return graphs;
  }
}

}  // namespace

Imported import_saved_model(const FileBytes& file, const std::filesystem::path& path, const LoadOptions& options) {
  const std::filesystem::path folder = path.parent_path();
  MetaGraph meta =
      choose_graph(files_module().read_saved_model(file.span(), path.extension() == ".pbtxt"), options.tags);
  const Variables variables =
      files_under(folder / "variables").empty() ? Variables() : files_module().read_variables(folder / "variables");
  InliningBudget budget;
  name_assets(meta, folder);
  freeze(meta, variables, budget);
  const Signatures signatures = signatures_of(meta, variables);
  number_tables(meta.graph);
  TableInitializer tables(meta.graph, {{meta.restore_op, meta.init_op}, variables, path, "assets"}, budget);

  Imported imported{.format = "saved_model",
                    .graphs = import_signatures(meta.graph, signatures, options, budget, tables),
                    .tensorflow_version = meta.version,
                    .assets = list_assets(folder)};
  for (size_t index = 0; index < signatures.size(); ++index) {
    const ImportedGraph& graph = imported.graphs[index];
    imported.signatures.push_back(
        {signatures[index].first, names_of(graph, graph.inputs), names_of(graph, graph.outputs), index});
  }
  if (std::ranges::all_of(imported.graphs, [](const ImportedGraph& graph) { return graph.failure.has_value(); }))
    throw Error(*imported.graphs[0].failure);
  return imported;
}

}  // namespace junco::tensorflow
