#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/scratch.h"
#include "graph/graph.h"

namespace junco {

class Editor;
class ThreadPool;

/// Thrown by `Operands` when an op asks for elements that are only known at run time. It is not an error: the runtime
/// computes `value`, and then calls the op again with it as a constant. Ops must not catch it.
struct NeedsData {
  ValueId value = no_value;
};

/// A node's inputs and outputs, as its op's checks see them. Asking for a missing one throws an invalid-model error.
class Operands {
 public:
  Operands(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  size_t count() const { return node_.inputs.size(); }
  bool has(size_t position) const;
  ValueId id(size_t position) const;
  ValueId optional_id(size_t position) const { return has(position) ? id(position) : no_value; }
  const Value& operator[](size_t position) const { return graph_[id(position)]; }

  size_t output_count() const { return node_.outputs.size(); }
  ValueId output_id(size_t position = 0) const;

  /// An output's type. Types come from the file; only shapes are inferred.
  const ElementType& result(size_t position = 0) const { return graph_[output_id(position)].type; }

  /// An input whose elements decide a shape or an attribute. Throws `NeedsData` unless it is constant or empty.
  const Value& known(size_t position) const;

  /// The elements of such an input, which must be int32 or int64; `role` names it in errors.
  std::vector<int64_t> integers(size_t position, std::string_view role) const;
  int64_t integer(size_t position, std::string_view role) const;

  /// Throws if the node has more inputs than the op asked for, since nothing has checked those.
  void reject_extra_inputs() const;

 private:
  const Graph& graph_;
  const Node& node_;
  mutable size_t asked_ = 0;
};

/// A tensor as a reference kernel sees it. `value` is null for an optional input that is absent.
struct TensorRef {
  const Value* value = nullptr;
  std::byte* bytes = nullptr;

  explicit operator bool() const { return value != nullptr; }
  const ElementType& type() const { return value->type; }
  DType dtype() const { return value->type.dtype; }
  const Quantization& quantization() const { return value->type.quantization; }
  const Shape& shape() const { return value->shape; }
  int64_t elements() const { return value->shape.elements(); }

  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(bytes);
  }
};

/// A constant as an input. Kernels write only to outputs and to state, and state is never constant.
inline TensorRef constant_ref(const Value& value) { return {&value, const_cast<std::byte*>(value.constant.get())}; }

/// The arguments of a reference kernel.
struct Call {
  std::span<const TensorRef> inputs;
  std::span<const TensorRef> outputs;
  Scratch& scratch;
  ThreadPool* pool = nullptr;  ///< The engine's, in a run. See `parallel_for` in ops/parallel.h.

  TensorRef input(size_t position) const { return position < inputs.size() ? inputs[position] : TensorRef{}; }
  const TensorRef& output() const { return outputs[0]; }
};

/// What a node computes. A subclass's members are the op's attributes.
class Op {
 public:
  virtual ~Op() = default;

  /// For errors and graph dumps. The default is the name of the op's struct.
  virtual std::string name() const;
};

/// An op with a kernel, which back ends run.
class Primitive : public Op {
 public:
  /// Checks all that `run` relies on, and returns the shape of each output.
  virtual std::vector<Shape> infer(const Operands& in) const = 0;

  /// The reference kernel, which defines the op. It is skipped when every output is empty.
  virtual void run(const Call& call) const = 0;

  /// The multiply-accumulates of one run, for the ops in which they dominate.
  virtual int64_t macs(const Operands& /*in*/, const Shape& /*output*/) const { return 0; }
};

/// An op that is decomposed into others as soon as its input shapes are known, and so needs no kernel.
class Composite : public Op {
 public:
  /// Emits nodes that write each of the op's outputs.
  virtual void expand(const Operands& in, Editor& editor) const = 0;
};

/// A placeholder for an unsupported op. A model with one loads, but no engine can be built for it.
struct Opaque final : Op {
  explicit Opaque(std::string label) : label(std::move(label)) {}
  std::string name() const override { return "Opaque<" + label + ">"; }

  std::string label;
};

}  // namespace junco
