#include "formats/tflite/file_writer.h"

#include <set>

#include "base/fail.h"
#include "formats/tflite/op_writer.h"
#include "junco/files.h"
#include "ops/nn/decompress.h"
#include "ops/shape/reshape.h"

namespace junco::tflite {
namespace {

constexpr size_t buffer_alignment = 64;

/// Allocates through `Buffer`. With the default allocator, most of a conversion's time goes to page faults.
class LargeAllocator final : public flatbuffers::Allocator {
 public:
  uint8_t* allocate(size_t size) override { return blocks_.emplace_back(size).data(); }

  void deallocate(uint8_t* start, size_t /*size*/) override {
    std::erase_if(blocks_, [&](const Buffer<uint8_t>& block) { return block.data() == start; });
  }

 private:
  std::vector<Buffer<uint8_t>> blocks_;
};

/// LiteRT needs each output to be a distinct tensor that an op writes. Only a loop may pass an input straight through.
void separate_outputs(Graph& graph, bool may_pass_through) {
  std::set<ValueId> taken(graph.inputs.begin(), graph.inputs.end());
  for (size_t position = 0; position < graph.outputs.size(); ++position) {
    ValueId& id = graph.outputs[position];
    if (may_pass_through && position < graph.inputs.size() && id == graph.inputs[position]) continue;
    if (taken.insert(id).second && !graph[id].constant) continue;
    const ValueId copy = graph.add({graph[id].type, graph[id].shape});
    graph.nodes.push_back({std::make_shared<Reshape>(graph[id].shape), {id}, {copy}, {.name = "output"}});
    id = copy;
  }
}

}  // namespace

fb::TensorType tensor_type(DType dtype) {
  require_support(dtype != DType::string && dtype != DType::resource && dtype != DType::unknown,
                  "{} tensors cannot be written", dtype);
  return static_cast<fb::TensorType>(std::ranges::find(tensor_dtypes, dtype) - tensor_dtypes.begin());
}

// Buffer 0 stands for "none".
FileWriter::FileWriter(WeightFormat weights, size_t expected_size)
    : weights_(weights), builder_(expected_size, new LargeAllocator, true), buffers_{fb::CreateBuffer(builder_)} {}

uint32_t FileWriter::buffer(const Value& constant) {
  contents_.push_back(constant.constant);
  return buffer(std::string_view(constant.data<char>(), constant.byte_size()));
}

uint32_t FileWriter::buffer(std::string_view bytes) {
  const size_t size = bytes.size();
  if (size == 0) return 0;
  const auto [entry, is_new] = buffer_indices_.try_emplace(bytes, buffers_.size());
  if (is_new) {
    require_support(builder_.GetSize() + size <= max_weight_bytes,
                    "the weights exceed the 2 GB that a .tflite file can hold; try --weights float16 or int8");
    // ForceVectorAlignment does the same, but asserts an alignment of at most 32.
    builder_.PreAlign(size, size < buffer_alignment * 16 ? 16 : buffer_alignment);
    buffers_.push_back(
        fb::CreateBuffer(builder_, builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), size)));
  }
  return entry->second;
}

uint32_t FileWriter::opcode(Code code, int version) {
  const size_t index = std::ranges::find(opcodes_, std::pair(code, version)) - opcodes_.begin();
  if (index == opcodes_.size()) opcodes_.emplace_back(code, version);
  return static_cast<uint32_t>(index);
}

int FileWriter::subgraph(const Graph& graph) {
  subgraphs_.push_back(write_graph(graph, nullptr));
  return static_cast<int>(subgraphs_.size()) - 1;
}

flatbuffers::Offset<fb::SubGraph> FileWriter::write_graph(Graph graph, const GraphNames* names) {
  legalize(graph);
  if (weights_.dtype != DType::float32 || weights_.int4_block != 0) compress_weights(graph, weights_);
  separate_outputs(graph, names == nullptr);
  GraphWriter out(*this, graph, names);
  write_operators(*this, out, graph);
  return out.finish();
}

std::vector<flatbuffers::Offset<fb::SignatureDef>> FileWriter::write_signatures(std::span<const EntryPoint> entries) {
  const auto tensor_maps = [&](const PortNames& ports, size_t first_tensor) {
    std::vector<flatbuffers::Offset<fb::TensorMap>> maps;
    maps.reserve(ports.size());
    for (const auto& [name, position] : ports) {
      maps.push_back(fb::CreateTensorMap(builder_, builder_.CreateString(name), first_tensor + position));
    }
    return maps;
  };
  std::vector<flatbuffers::Offset<fb::SignatureDef>> signatures;
  for (uint32_t index = 0; index < entries.size(); ++index) {
    for (const GraphNames::Signature& signature : entries[index].names.signatures) {
      const auto inputs = tensor_maps(signature.inputs, 0);
      const auto outputs = tensor_maps(signature.outputs, entries[index].graph.inputs.size());
      signatures.push_back(fb::CreateSignatureDefDirect(builder_, &inputs, &outputs, signature.key.c_str(), index));
    }
  }
  return signatures;
}

std::vector<flatbuffers::Offset<fb::Metadata>> FileWriter::write_metadata(const ExportMetadata& metadata) {
  std::vector<flatbuffers::Offset<fb::Metadata>> entries;
  entries.reserve(metadata.buffers.size());
  for (const auto& [name, bytes] : metadata.buffers) {
    ResourceBudget::spend(static_cast<double>(bytes.size()));  // Any number of names may share one buffer.
    const uint32_t index = buffer(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    entries.push_back(fb::CreateMetadata(builder_, builder_.CreateString(name), index));
  }
  return entries;
}

std::vector<uint8_t> FileWriter::finish(std::span<const EntryPoint> entries, const ExportMetadata& metadata) {
  // The entry points come first in the list, before the subgraphs that they call.
  subgraphs_.resize(entries.size());
  for (size_t index = 0; index < entries.size(); ++index) {
    const auto written = write_graph(entries[index].graph, &entries[index].names);
    subgraphs_[index] = written;
  }
  const auto signatures = write_signatures(entries);
  const auto buffer_names = write_metadata(metadata);

  std::vector<flatbuffers::Offset<fb::OperatorCode>> codes;
  codes.reserve(opcodes_.size());
  for (const auto& [code, version] : opcodes_) {
    const auto short_code = static_cast<int8_t>(std::min(code, Code::PLACEHOLDER_FOR_GREATER_OP_CODES));
    codes.push_back(fb::CreateOperatorCode(builder_, short_code, 0, version, code));
  }
  const auto model = fb::CreateModelDirect(builder_, schema_version, &codes, &subgraphs_, metadata.description.c_str(),
                                           &buffers_, &buffer_names, &signatures);
  // What is built last comes first in the file. Nothing refers to it, so a tool that edits the model drops it.
  builder_.CreateString(output_mark.data(), output_mark.size());
  fb::FinishModelBuffer(builder_, model);
  contents_.clear();  // Frees the weights, so that the copy below can reuse their memory.
  return {builder_.GetBufferPointer(), builder_.GetBufferPointer() + builder_.GetSize()};
}

GraphWriter::GraphWriter(FileWriter& file, const Graph& graph, const GraphNames* names) : file_(file), graph_(graph) {
  if (names == nullptr) return;
  names_ = names->tensors;
  for (const ValueId id : graph.inputs) tensor(id, names_[id]);
  require_support(tensors_.size() == graph.inputs.size(), "it lists the same tensor as two of its inputs");
  for (size_t i = 0; i < graph.outputs.size(); ++i) tensor(graph.outputs[i], names->outputs[i]);
}

int GraphWriter::tensor(ValueId id, const std::string& name) {
  const auto [entry, is_new] = indices_.try_emplace(id, tensors_.size());
  if (!is_new) return entry->second;
  const Value& value = graph_[id];
  require_support(!value.is_state, "it uses a variable tensor, whose state between runs cannot be written");
  const fb::TensorType type = tensor_type(value.dtype());
  flatbuffers::FlatBufferBuilder& builder = file_.builder();
  const Quantization& scales = value.type.quantization;
  flatbuffers::Offset<fb::QuantizationParameters> quantization;
  if (!scales.empty()) {
    const std::vector<int64_t> zero_points(scales.zero_points.begin(), scales.zero_points.end());
    quantization = fb::CreateQuantizationParametersDirect(builder, &scales.scales, &zero_points,
                                                          fb::QuantizationDetails::NONE, 0, scales.axis);
  }
  const uint32_t buffer = value.constant ? file_.buffer(value) : 0;
  const std::vector<int32_t> shape(value.shape.begin(), value.shape.end());
  tensors_.push_back(
      fb::CreateTensorDirect(builder, &shape, type, buffer, name.c_str(), quantization, false, 0, nullptr, true));
  return entry->second;
}

std::vector<int> GraphWriter::tensors(const std::vector<ValueId>& ids, std::string_view prefix) {
  std::vector<int> indices;
  indices.reserve(ids.size());
  for (const ValueId id : ids) {
    if (id == no_value) {
      indices.push_back(-1);
    } else {
      const bool is_named = id < std::ssize(names_) && !names_[id].empty();
      indices.push_back(tensor(id, is_named ? names_[id] : text("{}/{}", prefix, tensors_.size())));
    }
  }
  return indices;
}

void GraphWriter::add_block_weights(const Node& node) {
  const auto& op = *node.as<Decompress>();
  const std::string name =
      node.output() < std::ssize(names_) ? names_[node.output()] : text("weights/{}", tensors_.size());
  const int scales = tensor(node.inputs[1], name + "_scales");
  flatbuffers::FlatBufferBuilder& builder = file_.builder();
  const auto blocks = fb::CreateBlockwiseQuantization(builder, scales, -1, narrow(op.block_size));
  const auto quantization =
      fb::CreateQuantizationParameters(builder, 0, 0, fb::QuantizationDetails::BlockwiseQuantization, blocks.Union());
  const std::vector<int32_t> shape(op.shape.begin(), op.shape.end());
  const uint32_t buffer = file_.buffer(graph_[node.inputs[0]]);
  indices_[node.output()] = static_cast<int>(tensors_.size());
  tensors_.push_back(fb::CreateTensorDirect(builder, &shape, fb::TensorType::INT4, buffer, name.c_str(), quantization,
                                            false, 0, nullptr, true));
}

void GraphWriter::add_operator(Code code, int version, const std::vector<ValueId>& inputs, const Node& node,
                               const Options& options) {
  const std::vector<int> from = tensors(inputs, node.origin.name);
  const std::vector<int> to = tensors(node.outputs, node.origin.name);
  operators_.push_back(
      fb::CreateOperatorDirect(file_.builder(), file_.opcode(code, version), &from, &to, options.type, options.table));
}

flatbuffers::Offset<fb::SubGraph> GraphWriter::finish() {
  const std::vector<int> inputs = tensors(graph_.inputs, "input");
  const std::vector<int> outputs = tensors(graph_.outputs, "output");
  return fb::CreateSubGraphDirect(file_.builder(), &tensors_, &inputs, &outputs, &operators_);
}

std::vector<uint8_t> export_model(std::span<const EntryPoint> entries, const ExportMetadata& metadata,
                                  WeightFormat weights) {
  // Reserve generously: untouched memory costs nothing, and growing would copy the weights several times. Other entry
  // points mostly share the first one's weights.
  const Graph& graph = entries[0].graph;
  size_t size = graph.values.size() * 512;
  for (const Value& value : graph.values) size += value.constant ? value.byte_size() : 0;
  return FileWriter(weights, std::min(size, max_weight_bytes)).finish(entries, metadata);
}

}  // namespace junco::tflite
