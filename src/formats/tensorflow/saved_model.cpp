#include <set>

#include "base/fail.h"
#include "formats/find_model.h"
#include "formats/tensorflow/entry.h"
#include "formats/tensorflow/freeze.h"
#include "formats/tensorflow/import.h"
#include "formats/tensorflow/module.h"
#include "formats/tensorflow/reference.h"

namespace junco::tensorflow {
namespace {

using Tags = std::set<std::string>;
using Entries = std::vector<std::pair<std::string, SignatureDef>>;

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
Entries entries_of(MetaGraph& meta, const Variables& variables) {
  Entries entries;
  for (const auto& [key, signature] : meta.signatures) {
    // Those that start so name the ops that initialise and train the model.
    if (!key.starts_with("__saved_model_"))
      entries.emplace(key == "serving_default" ? entries.begin() : entries.end(), key, signature);
  }
  if (!entries.empty()) return entries;
  const std::optional<SignatureDef> call = add_call(meta, variables);
  require(call.has_value(), "it has no signature and no call function; save it again with `signatures=`");
  return {{"serving_default", *call}};
}

/// Early signatures give only a tensor's name.
void complete_inputs(const GraphDef& graph, std::vector<Port>& inputs) {
  Allowance::spend(static_cast<double>(graph.nodes.size() * sizeof(NodeDef)));
  std::map<std::string_view, const NodeDef*> placeholders;
  for (const NodeDef& node : graph.nodes) {
    if (is_placeholder(node)) placeholders.emplace(node.name, &node);
  }
  for (Port& input : inputs) {
    const auto found = placeholders.find(Reference(input.tensor).node);
    if (found == placeholders.end()) continue;
    const Port declared = port_of(graph, *found->second);
    Allowance::spend(static_cast<double>(declared.shape ? declared.shape->size() * sizeof(int64_t) : 0));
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
      assets.push_back(file.lexically_relative(folder).string());
  }
  return assets;
}

}  // namespace

Imported import_saved_model(const FileBytes& file, bool is_text, const std::filesystem::path& folder,
                            const LoadOptions& options) {
  MetaGraph meta = choose_graph(files_module().read_saved_model(file.span(), is_text), options.tags);
  const Variables variables =
      files_under(folder / "variables").empty() ? Variables() : files_module().read_variables(folder / "variables");
  Budget budget;
  freeze(meta, variables, budget);

  Imported imported{.format = "saved_model", .tensorflow_version = meta.version, .assets = list_assets(folder)};
  for (auto& [key, entry] : entries_of(meta, variables)) {
    ImportedGraph& graph = imported.graphs.emplace_back();
    try {
      complete_inputs(meta.graph, entry.inputs);
      entry.outputs = choose_outputs(meta.graph, entry.outputs, options.outputs);
      graph = import_entry(meta.graph, entry, options.shapes, budget);
    } catch (const Error& error) {
      graph.failure = Error(error.category(), text("signature '{}': {}", key, error.what()));
    }
    imported.signatures.push_back(
        {key, names_of(graph, graph.inputs), names_of(graph, graph.outputs), imported.signatures.size()});
  }
  if (std::ranges::all_of(imported.graphs, [](const ImportedGraph& graph) { return graph.failure.has_value(); })) {
    throw Error(*imported.graphs[0].failure);
  }
  return imported;
}

}  // namespace junco::tensorflow
