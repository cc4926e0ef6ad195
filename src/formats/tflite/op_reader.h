#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/file_bytes.h"
#include "formats/tflite/node_resolver.h"
#include "formats/tflite/operators.h"
#include "junco/custom_op.h"
#include "ops/elementwise/unary.h"

namespace junco::tflite {

/// The state that all subgraphs of a file share while it is imported.
struct ImportContext {
  const FileBytes& file;
  const fb::Model& stored;
  const CustomOps& custom_ops;
  NodeResolver* resolver = nullptr;
  bool has_ragged_lists = false;  ///< Whether the items of a tensor list may differ in shape.
  std::map<std::pair<std::string, std::string>, int32_t> handles = {};  ///< Resource ids, by container and name.
};

/// One operator of the file, as an `OpRow::read` function sees it. That either calls `use`, or appends nodes to `graph`
/// itself.
struct OpReader {
  template <typename T>
  void use(T ir_op) {
    node.op = std::make_shared<const T>(std::move(ir_op));
  }

  /// Like `use`, for a layer without a float16 kernel: if an input is float16, the layer runs in float32.
  template <typename T>
  void use_layer(T ir_op) {
    use(std::move(ir_op));
    widen_float16();
  }

  /// A builtin op's options. If they have a fused activation, this also sets `activation`.
  template <typename Options>
  const Options& options() {
    const auto& found = options_of<Options>(op);
    if constexpr (requires { found.fused_activation_function(); }) activation = found.fused_activation_function();
    return found;
  }

  void reorder_inputs(std::initializer_list<size_t> positions);
  void widen_float16();

  /// Throws if one of these tensors has a type or a quantisation that Junco does not support.
  void require_supported(const std::vector<ValueId>& ids) const;

  /// Old converters labelled the signed 8-bit weights of float layers UINT8, and LiteRT reads them as signed. The
  /// first function corrects one constant; the second corrects all of the node's, if its first input is float32.
  void make_signed(ValueId weights);
  void make_hybrid_weights_signed();

  Code code;
  const fb::Operator& op;
  Node node;  ///< Starts with the operator's inputs, outputs and origin.
  std::vector<ValueId> intermediates;
  Graph& graph;
  ImportContext& context;
  const std::vector<std::string>& unsupported;                      ///< `ImportedTensor::unsupported` for each tensor.
  std::function<std::shared_ptr<const Graph>(int index)> subgraph;  ///< Imports a subgraph that the op calls.
  size_t graph_index = 0;
  int version = 1;
  std::vector<uint8_t> custom_options = {};  ///< A copy, as FlexBuffers need an alignment that the file may lack.
  fb::Activation activation = fb::Activation::NONE;  ///< Becomes a node of its own, after the op's.
};

/// Appends the nodes for one operator of the file to its graph.
void import_operator(OpReader in);

/// The op for a fused activation. Outside a recurrent cell, LiteRT's kernels ignore a fused tanh.
std::optional<Unary> activation_of(fb::Activation activation, bool in_cell = false);

}  // namespace junco::tflite
