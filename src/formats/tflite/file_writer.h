#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "formats/tflite/export.h"
#include "formats/tflite/schema.h"

namespace junco::tflite {

fb::TensorType tensor_type(DType dtype);

/// Writes the parts of a file that its subgraphs share: buffers, operator codes, signatures and metadata.
class FileWriter {
 public:
  FileWriter(WeightFormat weights, size_t expected_size);

  flatbuffers::FlatBufferBuilder& builder() { return builder_; }

  /// The index of a buffer with the elements of `constant`. Equal contents are stored once.
  uint32_t buffer(const Value& constant);

  uint32_t opcode(Code code, int version);

  /// Writes a subgraph that an op calls, and returns its index.
  int subgraph(const Graph& graph);

  std::vector<uint8_t> finish(std::span<const EntryPoint> entries, const ExportMetadata& metadata);

 private:
  uint32_t buffer(std::string_view bytes);
  flatbuffers::Offset<fb::SubGraph> write_graph(Graph graph, const GraphNames* names);
  std::vector<flatbuffers::Offset<fb::SignatureDef>> write_signatures(std::span<const EntryPoint> entries);
  std::vector<flatbuffers::Offset<fb::Metadata>> write_metadata(const ExportMetadata& metadata);

  WeightFormat weights_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<fb::Buffer>> buffers_;
  std::unordered_map<std::string_view, uint32_t> buffer_indices_;
  std::vector<std::shared_ptr<const std::byte>> contents_;  // Keeps the bytes of those keys alive.
  std::vector<std::pair<Code, int>> opcodes_;
  std::vector<flatbuffers::Offset<fb::SubGraph>> subgraphs_;
};

/// An operator's options table, if it has one.
struct Options {
  Options() = default;

  template <typename Table>
  Options(flatbuffers::Offset<Table> table) : type(fb::BuiltinOptionsTraits<Table>::enum_value), table(table.Union()) {}

  fb::BuiltinOptions type = fb::BuiltinOptions::NONE;
  flatbuffers::Offset<void> table;
};

/// Collects one subgraph's tensors and operators. The graph's inputs, and then its outputs, are its first tensors.
class GraphWriter {
 public:
  GraphWriter(FileWriter& file, const Graph& graph, const GraphNames* names);

  void add_operator(Code code, int version, const std::vector<ValueId>& inputs, const Node& node,
                    const Options& options);

  /// Writes the output of a `Decompress` of int4 blocks as one tensor, which needs no operator.
  void add_block_weights(const Node& node);

  flatbuffers::Offset<fb::SubGraph> finish();

 private:
  int tensor(ValueId id, const std::string& name);
  std::vector<int> tensors(const std::vector<ValueId>& ids, std::string_view prefix);

  FileWriter& file_;
  const Graph& graph_;
  std::span<const std::string> names_;  // By value id; later values have none.
  std::unordered_map<ValueId, int> indices_;
  std::vector<flatbuffers::Offset<fb::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<fb::Operator>> operators_;
};

}  // namespace junco::tflite
