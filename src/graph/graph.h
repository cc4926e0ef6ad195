#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "junco/tensor.h"

namespace junco {

class Op;

/// A position in `Graph::values`. A file's tensors keep their indices; values that Junco adds come after them.
using ValueId = int;

/// Marks an optional input that is omitted.
constexpr ValueId no_value = -1;

/// The data type of a tensor's elements, with their quantisation.
struct ElementType {
  DType dtype = DType::float32;
  Quantization quantization = {};

  bool is_float() const { return dtype == DType::float32; }
  bool is_byte() const { return dtype == DType::int8 || dtype == DType::uint8; }

  /// Whether these are 8-bit integers with per-tensor quantisation.
  bool is_quantized() const { return is_byte() && quantization.scales.size() == 1; }

  friend bool operator==(const ElementType&, const ElementType&) = default;
};

struct Value {
  ElementType type;
  Shape shape;
  std::shared_ptr<const std::byte> constant = {};  ///< The elements, if they are known before any run.
  bool is_state = false;                           ///< Whether ops update it in place, from one run to the next.

  DType dtype() const { return type.dtype; }
  size_t byte_size() const { return static_cast<size_t>(shape.elements()) * size_of(type.dtype); }

  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(constant.get());
  }
};

/// The op of the model file that a node came from. Several nodes may share one.
struct Origin {
  int index = -1;
  std::string name = {};

  /// As in "node 12 (CONV_2D)".
  std::string to_string() const;
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Origin origin = {};

  ValueId input(size_t position) const { return position < inputs.size() ? inputs[position] : no_value; }
  ValueId output() const { return outputs[0]; }

  /// Whether the op has exactly this type. That is far cheaper to ask than `dynamic_cast`.
  bool holds(const std::type_info& type) const;

  /// The op if it is a `T`, else null.
  template <typename T>
  const T* as() const {
    if constexpr (std::is_final_v<T>) {
      return holds(typeid(T)) ? static_cast<const T*>(op.get()) : nullptr;
    } else {
      return dynamic_cast<const T*>(op.get());
    }
  }
};

/// Nodes in topological order. Each value is written by at most one node.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  const Value& operator[](ValueId id) const { return values[id]; }
  Value& operator[](ValueId id) { return values[id]; }

  ValueId add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size()) - 1;
  }
};

/// For each value, how many node inputs and graph outputs it is.
std::vector<int> count_uses(const Graph& graph);

/// The size of all constant values. Those that share their memory each count.
size_t constant_bytes(const Graph& graph);

/// Throws unless every id is in range, and every value is written once and before it is read.
void verify(const Graph& graph);

/// The graph as text, a line for each node.
std::string print(const Graph& graph);

}  // namespace junco
