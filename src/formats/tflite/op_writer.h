#pragma once

#include <typeinfo>

#include "formats/tflite/file_writer.h"
#include "graph/op.h"

namespace junco::tflite {

struct OpRow;

/// What an `OpRow::write` function works with. Adding a constant moves the graph's values, so accessors return copies.
struct OpWriter {
  ValueId input(size_t position) const { return node.input(position); }
  Shape shape(size_t position) const { return graph[input(position)].shape; }
  ElementType type(size_t position) const { return graph[input(position)].type; }
  Value result() const { return graph[node.output()]; }

  /// New constants, for attributes that TFLite takes as input tensors.
  ValueId constant(std::span<const int64_t> numbers, const Shape& shape, DType dtype = DType::int32);
  ValueId sizes(const Shape& shape, DType dtype = DType::int32) { return constant(shape, {shape.rank()}, dtype); }

  /// If a ReLU alone consumes the node's output, absorbs it and returns its code. The row must then emit the operator.
  fb::Activation fuse_activation();

  /// The version of the row's op that takes `dtype`. Throws if LiteRT has no kernel for it.
  int version_for(DType dtype) const;

  /// These add the row's operator, with the node's inputs or with `inputs`, and return true. Its version is the higher
  /// of `version` and the one that the type of the input at `typed_input` needs.
  bool emit(const Options& options = {}, int version = 1) { return emit_with(node.inputs, options, version); }
  bool emit_with(const std::vector<ValueId>& inputs, const Options& options = {}, int version = 1,
                 size_t typed_input = 0);

  FileWriter& file;
  flatbuffers::FlatBufferBuilder& builder;
  GraphWriter& subgraph;
  Graph& graph;
  Node node;
  const Op& op;
  const Node* sole_consumer;  ///< Of the node's first output; null unless there is exactly one.
  bool has_fused = false;
  const OpRow* row = nullptr;
};

/// For sizes, axes and strides, which the ops have already checked against the sizes of tensors.
inline int narrow(int64_t number) { return static_cast<int>(number); }

/// Adds an operator for each node of a legalised graph, except for the activations that it fuses.
void write_operators(FileWriter& file, GraphWriter& subgraph, Graph& graph);

}  // namespace junco::tflite
