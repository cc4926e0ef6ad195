#include "junco/model.h"

#include "base/fail.h"
#include "base/strings.h"
#include "formats/find_model.h"
#include "graph/dynamic.h"
#include "ops/nn/decompress.h"
#include "platform/paths.h"
#include "runtime/model_data.h"

namespace junco {
namespace {

/// Imports `data.file`, which was read from `source`. Errors name it by `data.path`, the path that the user gave.
void read_model(ModelData& data, const std::filesystem::path& source, const LoadOptions& options) {
  std::string subject = data.path.empty() ? "the data" : to_utf8(data.path);
  if (source != data.path) subject += ": " + to_utf8(source.filename());
  const Format& format = identify_format(data.file.span(), source, subject);
  ResourceBudget::add_file(data.file.span().size());
  data.imported =
      with_context([&] { return data.label(); }, [&] { return format.import_model(data.file, source, options); });
  if (format.has_attachments) data.attachments = read_attachments(data.file.span());
}

void attach_metadata_yaml(ModelData& data, std::string yaml) {
  if (yaml.empty() || std::ranges::count(data.attachments, "metadata.yaml", &Attachment::name) > 0) return;
  data.attachments.push_back(Attachment::of("metadata.yaml", yaml));
  data.metadata_yaml = std::move(yaml);
}

/// Reads the assets and metadata beside the model, takes over the files that the importer mapped, and lists them all.
void gather_files(ModelData& data, const std::filesystem::path& file, const LoadOptions& options) {
  const std::filesystem::path folder = file.parent_path();
  if (!data.imported.assets.empty()) data.attachments = read_assets(folder, data.imported.assets);
  const Sidecar sidecar = read_sidecar(file, data.imported);
  attach_metadata_yaml(data, options.metadata_yaml.empty() ? sidecar.text : options.metadata_yaml);

  const std::vector<ResourceBudget::Mapping> mappings = data.budget.take_mappings();
  data.files.adopt(mappings, data.file.span(), data.imported);
  data.file_paths = {file};
  for (const ResourceBudget::Mapping& mapping : mappings) {
    if (mapping.path != file) data.file_paths.emplace_back(mapping.path);
  }
  for (const std::string& asset : data.imported.assets) data.file_paths.push_back(folder / asset);
  if (!sidecar.path.empty()) data.file_paths.push_back(sidecar.path);
}

std::shared_ptr<ModelData> empty_model(const ModelLimits& limits) {
  limits.check();
  auto data = std::make_shared<ModelData>();
  data->budget = ResourceBudget(limits);
  return data;
}

const ImportedGraph& graph_of(const ModelData& data, std::string_view signature) {
  return data.imported.graphs[data.graph_index(signature)];
}

std::vector<TensorInfo> infos_of(const ImportedGraph& source, std::vector<ValueId> Graph::*side) {
  std::vector<TensorInfo> infos;
  infos.reserve((source.graph.*side).size());
  for (const ValueId id : source.graph.*side) infos.push_back(source.tensors[id]);
  return infos;
}

/// The expanded elements of a tensor that the file stores compressed; nothing for any other tensor.
std::optional<Tensor> decompressed(const ModelData& data, const ImportedGraph& source, ValueId id) {
  const auto node = std::ranges::find_if(
      source.graph.nodes, [&](const Node& writer) { return std::ranges::count(writer.outputs, id) > 0; });
  const Decompress* op = node != source.graph.nodes.end() ? node->as<Decompress>() : nullptr;
  if (op == nullptr) return std::nullopt;
  std::vector<std::shared_ptr<std::byte>> copies;
  std::vector<TensorRef> inputs;
  for (const ValueId input : node->inputs) {
    const Value& stored = source.graph[input];
    inputs.push_back({&stored, copies.emplace_back(allocate_bytes(stored.byte_size())).get()});
    data.files.copy_out({stored.constant.get(), stored.byte_size()}, inputs.back().bytes);
  }
  Tensor result(source.tensors[id]);
  op->expand(inputs, {0, op->shape.elements()}, result.bytes().data());
  return result;
}

}  // namespace

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return load(std::vector{path}, options);
}

Model Model::load(const std::vector<std::filesystem::path>& paths, const LoadOptions& options) {
  const ForkDelay delay;
  const std::shared_ptr<ModelData> data = empty_model(options.limits);
  data->budget.build([&] {
    const FoundModel found = find_model(paths);
    data->path = paths.size() == 1 ? paths[0] : found.unpacked ? found.file.filename() : found.file;
    if (!found.bytes) data->budget.take_mappings();  // Drops the files that only the search mapped.
    data->file = found.bytes ? *found.bytes : FileBytes::map(found.file);
    read_model(*data, found.file, options);
    gather_files(*data, found.file, options);
    if (found.unpacked) data->file_paths = paths;
  });
  std::error_code ignored;
  for (std::filesystem::path& path : data->file_paths) path = std::filesystem::absolute(path, ignored);
  return Model(data);
}

Model Model::load(std::span<const std::byte> bytes, const std::filesystem::path& path, const LoadOptions& options) {
  const ForkDelay delay;
  const std::shared_ptr<ModelData> data = empty_model(options.limits);
  data->path = path;
  data->file = FileBytes::copy(bytes);
  data->budget.build([&] { read_model(*data, path, options); });
  attach_metadata_yaml(*data, options.metadata_yaml);
  data->files.adopt(data->budget.take_mappings(), data->file.span(), data->imported);
  return Model(data);
}

const std::filesystem::path& Model::path() const { return data_->path; }
const ModelLimits& Model::limits() const { return data_->budget.limits(); }
const std::vector<std::filesystem::path>& Model::files() const { return data_->file_paths; }
size_t Model::file_size() const { return data_->file.span().size(); }

std::span<const std::byte> Model::data() const {
  data_->files.keep(data_->file.span());
  return data_->file.span();
}

std::vector<uint8_t> Model::attachments() const {
  std::vector<uint8_t> archive;
  append_attachments(data_->attachments, archive);
  return archive;
}

const std::string& Model::metadata_yaml() const { return data_->metadata_yaml; }
std::string_view Model::format() const { return data_->imported.format; }
const std::string& Model::description() const { return data_->imported.description; }
const std::vector<Signature>& Model::signatures() const { return data_->imported.signatures; }
const std::string& Model::tensorflow_version() const { return data_->imported.tensorflow_version; }
const std::vector<std::string>& Model::assets() const { return data_->imported.assets; }

std::vector<TensorInfo> Model::inputs(std::string_view signature) const {
  return infos_of(graph_of(*data_, signature), &Graph::inputs);
}

std::vector<TensorInfo> Model::outputs(std::string_view signature) const {
  return infos_of(graph_of(*data_, signature), &Graph::outputs);
}

std::vector<TensorInfo> Model::tensors(std::string_view signature) const { return graph_of(*data_, signature).tensors; }
size_t Model::subgraph_count() const { return data_->imported.graphs.size(); }

const SubgraphInfo& Model::subgraph(size_t index) const {
  if (index >= subgraph_count()) {
    fail(ErrorCategory::invalid_argument, "{} has no subgraph {}; it has {}", data_->label(), index, subgraph_count());
  }
  return data_->imported.graphs[index];
}

std::optional<std::vector<std::string>> Model::axis_names(int index) const {
  const auto found = data_->imported.axis_names.find(index);
  return found != data_->imported.axis_names.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Tensor> Model::constant(int index, size_t subgraph) const {
  const std::vector<TensorInfo>& tensors = this->subgraph(subgraph).tensors;
  if (index < 0 || index >= std::ssize(tensors)) {
    fail(ErrorCategory::invalid_argument, "{} has no tensor {}; it has {}", data_->label(), index, tensors.size());
  }
  const Value& value = data_->imported.graphs[subgraph].graph[index];
  if (!value.constant) return decompressed(*data_, data_->imported.graphs[subgraph], index);
  if (value.dtype() == DType::unknown) return std::nullopt;
  Tensor copy(tensors[index]);
  if (value.dtype() == DType::string) {
    const std::span strings(value.data<StringRef>(), value.shape.elements());
    std::ranges::transform(strings, copy.as<std::string>().begin(), view_of);
  } else {
    data_->files.copy_out({value.constant.get(), copy.bytes().size()}, copy.bytes().data());
  }
  return copy;
}

const std::map<std::string, std::span<const std::byte>>& Model::metadata() const { return data_->imported.metadata; }

const std::vector<NodeInfo>& Model::nodes(std::string_view signature) const {
  return graph_of(*data_, signature).nodes;
}

std::map<std::string, int> Model::op_counts(std::string_view signature) const {
  std::map<std::string, int> counts;
  for (const NodeInfo& node : nodes(signature)) ++counts[node.op];
  return counts;
}

std::vector<std::string> Model::unsupported_ops(std::string_view signature) const {
  const std::set<std::string> labels = opaque_ops(graph_of(*data_, signature).graph);
  return {labels.begin(), labels.end()};
}

bool Model::is_stateful(std::string_view signature) const {
  return has_state(data_->imported.graphs[data_->graph_index(signature)].graph);
}

std::string Model::graph_text(std::string_view signature) const { return print(graph_of(*data_, signature).graph); }

}  // namespace junco
