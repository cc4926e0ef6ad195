#include "base/fail.h"
#include "base/limits.h"
#include "formats/registry.h"
#include "formats/tflite/export.h"
#include "junco/model.h"
#include "passes/static_shapes.h"
#include "runtime/calibration.h"
#include "runtime/io_lookup.h"

namespace junco {
namespace {

/// For a model without signatures: the tensors' own names, with a suffix where one is empty or repeated.
PortNames default_port_names(const ImportedGraph& source, const std::vector<ValueId>& ids) {
  PortNames names;
  for (size_t position = 0; position < ids.size(); ++position) {
    std::string name = source.tensors[ids[position]].name;
    while (name.empty() || names.contains(name)) name += text("_{}", position);
    names[name] = position;
  }
  return names;
}

PortNames positions_of(const std::map<std::string, int>& given, const std::vector<ValueId>& ids) {
  PortNames names;
  for (const auto& [name, id] : given) {
    const size_t position = std::ranges::find(ids, id) - ids.begin();
    require_support(position < ids.size(), "its signature has '{}', which is not an input or output of its graph",
                    name);
    names[name] = position;
  }
  return names;
}

/// The names to write for graph `index`, with the signature `only`, or if that is empty with all that run the graph.
GraphNames graph_names(const Imported& model, size_t index, std::string_view only) {
  const ImportedGraph& source = model.graphs[index];
  GraphNames names;
  for (const TensorInfo& tensor : source.tensors) names.tensors.push_back(tensor.name);
  for (const ValueId id : source.graph.outputs) names.outputs.push_back(source.tensors[id].name);
  for (const Signature& signature : model.signatures) {
    if (signature.subgraph != index || (!only.empty() && signature.key != only)) continue;
    names.signatures.push_back({signature.key, positions_of(signature.inputs, source.graph.inputs),
                                positions_of(signature.outputs, source.graph.outputs)});
  }
  if (model.signatures.empty()) {
    names.signatures.push_back({"serving_default", default_port_names(source, source.graph.inputs),
                                default_port_names(source, source.graph.outputs)});
  }
  return names;
}

/// A .tflite file stores an image input of dynamic size as 1 x 1 pixel, which nobody wants to convert.
void require_image_size(const ModelData& model, const TensorInfo& input, const Shape& chosen) {
  int open_axes = 0;
  for (int axis = 1; chosen.rank() == 4 && axis < std::min(input.shape_signature.rank(), 4); ++axis) {
    open_axes += input.shape_signature[axis] == -1 && chosen[axis] == 1 ? 1 : 0;
  }
  if (open_axes < 2) return;
  fail(ErrorCategory::invalid_argument,
       "{0}: input '{1}' has the shape {2} in the file; give its sizes with --shape {1}=... or the option `shapes`",
       model.label(), input.name, input.shape_signature);
}

bool has_same_ports(const ImportedGraph& a, const ImportedGraph& b) {
  const auto is_alike = [&](ValueId x, ValueId y) {
    return a.tensors[x].dtype == b.tensors[y].dtype && a.tensors[x].shape == b.tensors[y].shape;
  };
  return std::ranges::equal(a.inputs, b.inputs, is_alike) && std::ranges::equal(a.outputs, b.outputs, is_alike);
}

class Conversion {
 public:
  Conversion(const ModelData& model, const Format& format, const ConvertOptions& options)
      : model_(model), format_(format), options_(options), main_(model.graph_index(options.signature)) {
    for (const Signature& signature : model.imported.signatures) {
      if (options.signature.empty() && signature.subgraph != main_) others_.emplace(signature.subgraph, signature.key);
    }
  }

  std::vector<uint8_t> write() const {
    std::vector<EntryPoint> entries;
    entries.push_back(entry_for(main_));
    if (options_.quantize) {
      entries[0] =
          with_context([&] { return text("{} cannot be quantised", model_.label()); },
                       [&] { return calibrate_and_quantize(model_, std::move(entries[0]), *options_.quantize); });
    }
    for (const auto& [index, key] : others_) {
      if (std::optional<EntryPoint> entry = try_entry_for(index, key)) entries.push_back(*std::move(entry));
    }
    return run_step([&] {
      std::vector<uint8_t> file = format_.export_model(entries, metadata(), weights());
      append_attachments(model_.attachments, file);
      return file;
    });
  }

 private:
  WeightFormat weights() const { return {options_.weights, options_.int4_block}; }

  /// Runs `action` with a fresh resource budget, and names the model in its errors.
  template <typename Action>
  std::invoke_result_t<Action> run_step(const Action& action) const {
    return with_context([&] { return text("{} cannot be converted", model_.label()); },
                        [&] { return model_.budget.fresh().build(action); });
  }

  /// The shapes in the options that apply to a graph. A name that no graph has goes to the main one, which reports it.
  std::map<std::string, Shape> shapes_for(size_t index) const {
    std::map<std::string, Shape> shapes = options_.shapes;
    std::erase_if(shapes, [&](const auto& shape) {
      const auto takes = [&](size_t graph) { return IoLookup(model_, graph, true).has(shape.first); };
      const auto other_takes = [&](const auto& other) { return takes(other.first); };
      return !takes(index) && (index != main_ || std::ranges::any_of(others_, other_takes));
    });
    return shapes;
  }

  EntryPoint entry_for(size_t index) const {
    const ImportedGraph& source = model_.imported.graphs[index];
    const std::map<std::string, Shape> shapes = shapes_for(index);
    require_input_shapes(model_, index, shapes);
    const IoLookup inputs(model_, index, true);
    std::map<size_t, Shape> given;
    for (const auto& [name, shape] : shapes) {
      check_shape(shape, ErrorCategory::invalid_argument);
      given[inputs.position(name)] = shape;
    }
    ProgramKey key{.graph = index};
    for (const ValueId id : source.graph.inputs) {
      const auto shape = given.find(key.input_shapes.size());
      if (shape == given.end()) require_image_size(model_, source.tensors[id], source.graph[id].shape);
      key.input_shapes.push_back(shape != given.end() ? shape->second : source.graph[id].shape);
    }
    return run_step([&] {
      Graph graph = model_.graph_for(key);
      make_shapes_static(graph);
      return EntryPoint{std::move(graph), graph_names(model_.imported, index, options_.signature)};
    });
  }

  std::optional<EntryPoint> try_entry_for(size_t index, const std::string& key) const {
    try {
      require_support(!options_.quantize, "the calibration data is for the main signature");
      model_.graph_index(key);
      EntryPoint entry = entry_for(index);
      // A trial export: many errors come only from the exporter, which cannot undo a half-written graph.
      if (options_.on_lost_signature) run_step([&] { return format_.export_model({&entry, 1}, {}, weights()); });
      return entry;
    } catch (const Error& error) {
      if (!options_.on_lost_signature || error.category() == ErrorCategory::runtime) {
        fail(error.category(),
             "signature '{}': {}; to write only one signature, choose it with --signature or the option `signature`",
             key, error.what());
      }
      options_.on_lost_signature(text("signature '{}' is left out: {}", key, error.what()));
      return std::nullopt;
    }
  }

  ExportMetadata metadata() const {
    const Imported& source = model_.imported;
    ExportMetadata metadata{source.description.empty() ? "Converted by Junco" : source.description, source.metadata};
    // These refer to tensors and ops by index, and the indices have changed.
    for (const char* name : {"OfflineMemoryAllocation", "model_control_dependencies"}) metadata.buffers.erase(name);
    // It describes the inputs and outputs of the first graph, by position.
    if (!has_same_ports(source.graphs[0], source.graphs[main_])) metadata.buffers.erase("TFLITE_METADATA");
    return metadata;
  }

  const ModelData& model_;
  const Format& format_;
  const ConvertOptions& options_;
  size_t main_;
  std::map<size_t, std::string> others_;  // The other graphs to write, each with a signature that runs it.
};

}  // namespace

std::vector<uint8_t> Model::to_tflite(const ConvertOptions& options) const {
  const DType weights = options.weights;
  if (weights != DType::float32 && weights != DType::float16 && weights != DType::int8) {
    fail(ErrorCategory::invalid_argument, "weights can be float32, float16, int8 or int4, not {}", weights);
  }
  if (options.int4_block < 0 || options.int4_block % 32 != 0)
    fail(ErrorCategory::invalid_argument, "a block of int4 weights is a multiple of 32 long, not {}",
         options.int4_block);
  if (options.quantize && (weights != DType::float32 || options.int4_block != 0))
    fail(ErrorCategory::invalid_argument,
         "full-integer quantisation chooses the type of the weights itself; leave that option out");
  return data_->files.read([&] { return Conversion(*data_, format_named("tflite"), options).write(); });
}

std::vector<uint8_t> Model::with_metadata(const std::map<std::string, std::string>& buffers,
                                          const std::map<std::string, std::string>& files) const {
  const std::vector<uint8_t> converted = format() == "tflite" ? std::vector<uint8_t>() : to_tflite();
  const std::span<const std::byte> source = converted.empty() ? data() : std::as_bytes(std::span(converted));
  std::vector<Attachment> attachments = data_->attachments;
  std::erase_if(attachments, [&](const Attachment& file) { return files.contains(file.name); });
  for (const auto& [name, contents] : files) attachments.push_back(Attachment::of(name, contents));
  return with_context([&] { return data_->label(); },
                      [&] {
                        // The old archive stays inside the file, where nothing finds it: a ZIP file is read from its
                        // end.
                        std::vector<uint8_t> file =
                            data_->budget.fresh().build([&] { return tflite::with_metadata(source, buffers); });
                        append_attachments(attachments, file);
                        return file;
                      });
}

}  // namespace junco
