#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/op.h"

namespace junco {

/// Rebuilds a graph node by node. Whatever is emitted is checked and given its shapes at once; a composite op is
/// expanded, and a node whose inputs are all constant is computed. Nodes that nothing reads any more are dropped.
class Editor {
 public:
  /// Looks at a node and at what produces its inputs. It either returns false, and the node stays, or emits nodes that
  /// write the same outputs and returns true. Adding a value invalidates references to values.
  using Rule = std::function<bool(const Node& node, Editor& editor)>;

  /// Offers each node to `rule`, in order.
  static void rewrite(Graph& graph, const Rule& rule);

  const Graph& graph() const { return graph_; }
  const Value& operator[](ValueId id) const { return graph_[id]; }

  /// The node that writes `id`, or null.
  const Node* producer(ValueId id) const;

  /// That node if its op is a `T`.
  template <typename T>
  const Node* producer(ValueId id) const {
    const Node* node = producer(id);
    return node != nullptr && node->as<T>() != nullptr ? node : nullptr;
  }

  /// How many inputs of nodes, and outputs of the graph, are `id`.
  int uses(ValueId id) const { return uses_[id]; }

  ValueId add_value(Value value);

  /// Makes `id`, an output of the node that is being replaced, a constant.
  void set_constant(ValueId id, const Shape& shape, std::shared_ptr<const std::byte> elements);

  void emit(Node node);

  /// Adds a node as it is, for a graph whose shapes are not known yet.
  void add_unresolved(Node node);

  template <typename T>
  void emit_to(ValueId output, T op, std::vector<ValueId> inputs) {
    emit({std::make_shared<const T>(std::move(op)), std::move(inputs), {output}, origin_});
  }

  /// Emits a node that writes a new value, of the given type or else of its first input's.
  template <typename T>
  ValueId emit(T op, std::vector<ValueId> inputs, std::optional<ElementType> type = {}) {
    const ValueId output = add_value({.type = type ? *std::move(type) : graph_[inputs[0]].type});
    emit_to(output, std::move(op), std::move(inputs));
    return output;
  }

  /// Credits what is emitted next to another op of the file than the one being replaced.
  void set_origin(Origin origin) { origin_ = std::move(origin); }

 private:
  explicit Editor(Graph& graph);

  void append(Node node);
  bool fold(const Primitive& op, const Node& node);
  bool is_needless(const Node& node) const;
  void release(std::vector<ValueId> ids);

  Graph& graph_;
  std::deque<Node> nodes_;  // Rules hold pointers to these while they emit more. A dropped one has no op.
  std::vector<int> producers_;
  std::vector<int> uses_;
  Origin origin_;
  Scratch scratch_;
};

}  // namespace junco
