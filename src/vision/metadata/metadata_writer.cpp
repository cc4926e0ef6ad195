#include <nlohmann/json.hpp>

#include "base/flatbuffer_patch.h"
#include "base/flatbuffer_vectors.h"
#include "metadata_generated.h"
#include "vision/metadata/metadata.h"

namespace junco::vision {
namespace {

using flatbuffers::Offset;

std::string json_of(const StoredOptions& stored) {
  nlohmann::json json = nlohmann::json::object();
  if (!stored.layout.empty()) json["layout"] = stored.layout;
  if (!stored.anchors.empty()) json["anchors"] = stored.anchors;
  if (stored.aspect) json["aspect"] = aspect_names[static_cast<size_t>(*stored.aspect)];
  if (stored.antialias) json["antialias"] = *stored.antialias;
  if (stored.bgr) json["bgr"] = true;
  if (stored.overrides_labels) json["overrides_labels"] = true;
  return json.empty() ? "" : json.dump();
}

bool holds_labels(const fb::AssociatedFile* file) {
  return file->type() == fb::AssociatedFileType::TENSOR_AXIS_LABELS ||
         file->type() == fb::AssociatedFileType::TENSOR_VALUE_LABELS;
}

class MetadataWriter {
 public:
  MetadataWriter(const Model& model, std::span<const uint8_t> old, const MetadataChanges& changes)
      : model_(model),
        changes_(changes),
        patch_(old),
        builder_(patch_.builder()),
        root_(old.empty() ? nullptr : fb::GetModelMetadata(old.data())) {}

  std::vector<uint8_t> write() && {
    std::vector<const fb::SubGraphMetadata*> old =
        root_ != nullptr ? tables_of(root_->subgraph_metadata()) : decltype(old)();
    old.resize(std::max<size_t>(old.size(), 1));
    std::vector graphs{write_graph(old[0])};
    for (const fb::SubGraphMetadata* graph : std::span(old).subspan(1)) graphs.push_back(patch_.kept(graph));
    Fields fields{{fb::ModelMetadata::VT_SUBGRAPH_METADATA, builder_.CreateVector(graphs).Union()}};
    if (root_ == nullptr) fields[fb::ModelMetadata::VT_MIN_PARSER_VERSION] = builder_.CreateString("1.0.0").Union();
    const std::span<const uint8_t> bytes = patch_.finish(patch_.changed(root_, fields), fb::ModelMetadataIdentifier());
    return model_.with_metadata({{"TFLITE_METADATA", {bytes.begin(), bytes.end()}}}, files_);
  }

 private:
  using Fields = std::map<flatbuffers::voffset_t, FlatbufferPatch::Reference>;

  /// The tables in a list of `owner`, which may be null.
  template <typename Owner, typename List>
  static auto list_in(const Owner* owner, List list) {
    return tables_of(owner != nullptr ? (owner->*list)() : nullptr);
  }

  /// A list of `added`, unless that is null, and the old tables that it does not replace.
  template <typename T, typename Test>
  FlatbufferPatch::Reference replacing(const std::vector<const T*>& old, Offset<T> added, const Test& is_replaced) {
    std::vector<Offset<T>> tables(added.IsNull() ? 0 : 1, added);
    for (const T* table : old) {
      if (!is_replaced(table)) tables.push_back(patch_.kept(table));
    }
    return builder_.CreateVector(tables).Union();
  }

  Offset<fb::SubGraphMetadata> write_graph(const fb::SubGraphMetadata* old) {
    const auto write_tensors = [&](auto list, size_t count, size_t position, auto change) {
      std::vector<const fb::TensorMetadata*> tensors = list_in(old, list);
      // Other readers insist on an entry for each tensor.
      tensors.resize(std::max(tensors.size(), count));
      std::vector<Offset<fb::TensorMetadata>> written;
      written.reserve(tensors.size());
      for (const fb::TensorMetadata* tensor : tensors)
        written.push_back(patch_.changed(tensor, written.size() == position ? (this->*change)(tensor) : Fields()));
      return builder_.CreateVector(written).Union();
    };
    using Graph = fb::SubGraphMetadata;
    Fields fields;
    fields[Graph::VT_INPUT_TENSOR_METADATA] = write_tensors(&Graph::input_tensor_metadata, model_.inputs().size(),
                                                            changes_.image_position, &MetadataWriter::image_fields);
    fields[Graph::VT_OUTPUT_TENSOR_METADATA] = write_tensors(&Graph::output_tensor_metadata, model_.outputs().size(),
                                                             changes_.labeled_position, &MetadataWriter::label_fields);
    if (const std::string json = json_of(changes_.stored); !json.empty()) {
      const std::vector<uint8_t> data(json.begin(), json.end());
      fields[Graph::VT_CUSTOM_METADATA] = replacing(
          list_in(old, &Graph::custom_metadata), fb::CreateCustomMetadataDirect(builder_, StoredOptions::name, &data),
          [](const fb::CustomMetadata* custom) { return copy_of(custom->name()) == StoredOptions::name; });
    }
    return patch_.changed(old, fields);
  }

  Fields image_fields(const fb::TensorMetadata* old) {
    Fields fields;
    if (old == nullptr || old->content() == nullptr) {
      const auto image = fb::CreateImageProperties(
          builder_, changes_.is_grey ? fb::ColorSpaceType::GRAYSCALE : fb::ColorSpaceType::RGB);
      fields[fb::TensorMetadata::VT_CONTENT] =
          fb::CreateContent(builder_, fb::ContentProperties::ImageProperties, image.Union()).Union();
    }
    if (!changes_.normalization) return fields;
    const auto& [mean, deviation] = *changes_.normalization;
    const size_t count = std::ranges::count(mean, mean[0]) + std::ranges::count(deviation, deviation[0]) == 6 ? 1 : 3;
    const auto means = builder_.CreateVector(mean.data(), count);
    const auto options =
        fb::CreateNormalizationOptions(builder_, means, builder_.CreateVector(deviation.data(), count));
    constexpr auto kind = fb::ProcessUnitOptions::NormalizationOptions;
    fields[fb::TensorMetadata::VT_PROCESS_UNITS] = replacing(
        list_in(old, &fb::TensorMetadata::process_units), fb::CreateProcessUnit(builder_, kind, options.Union()),
        [](const fb::ProcessUnit* unit) { return unit->options_type() == kind; });
    return fields;
  }

  Fields label_fields(const fb::TensorMetadata* old) {
    if (changes_.labels.empty()) return {};
    const std::vector<const fb::AssociatedFile*> files = list_in(old, &fb::TensorMetadata::associated_files);
    const auto earlier = std::ranges::find_if(files, holds_labels);
    // Each head of a classifier has labels of its own.
    const std::string name = text("labels_{}.txt", changes_.labeled_position);
    for (const std::string& label : changes_.labels) files_[name] += label + "\n";
    const auto type = earlier != files.end() ? (*earlier)->type() : fb::AssociatedFileType::TENSOR_AXIS_LABELS;
    // Those that follow the first are in other languages.
    return {{fb::TensorMetadata::VT_ASSOCIATED_FILES,
             replacing(files, fb::CreateAssociatedFileDirect(builder_, name.c_str(), type),
                       [&](const fb::AssociatedFile* file) { return earlier != files.end() && file == *earlier; })}};
  }

  const Model& model_;
  const MetadataChanges& changes_;
  FlatbufferPatch patch_;
  flatbuffers::FlatBufferBuilder& builder_;
  const fb::ModelMetadata* root_;
  std::map<std::string, std::string> files_;
};

}  // namespace

std::vector<uint8_t> write_metadata(const Model& model, const MetadataChanges& changes) {
  std::vector<uint8_t> old;
  if (const auto found = model.metadata().find("TFLITE_METADATA"); found != model.metadata().end()) {
    old.resize(found->second.size());
    std::ranges::copy(found->second, reinterpret_cast<std::byte*>(old.data()));
    // Damaged metadata is replaced.
    if (!flatbuffers::Verifier(old.data(), old.size()).VerifyBuffer<fb::ModelMetadata>(nullptr)) old.clear();
  }
  return MetadataWriter(model, old, changes).write();
}

}  // namespace junco::vision
