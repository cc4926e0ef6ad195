#pragma once

// Ops that no plan can hold, since their outputs' shapes or their effects show only as they run.

#include <deque>
#include <optional>
#include <set>

#include "graph/op.h"

namespace junco {

struct Resources;

/// A value whose shape may change from run to run, with its elements. Its memory only ever grows.
class Slot {
 public:
  explicit Slot(Value& value) : value_(&value) {}

  TensorRef ref() const { return {value_, bytes_}; }
  const Shape& shape() const { return value_->shape; }

  /// Whether the elements lie in the slot's own memory.
  bool is_owner() const { return bytes_ != nullptr && bytes_ == memory_.data(); }
  const Buffer<std::byte>& memory() const { return memory_; }

  /// Room for elements of `shape`, whose contents are arbitrary.
  TensorRef resize(const Shape& shape);
  void copy(const TensorRef& source);

  /// Refers to elements that lie elsewhere, and must outlive their use.
  void view(const TensorRef& source);

  /// Refers to the elements that `owner` owns, and becomes their owner.
  void take(Slot& owner);
  void swap(Slot& other);

 private:
  Value* value_;
  std::byte* bytes_ = nullptr;
  Buffer<std::byte> memory_;
};

/// The shapes of outputs, if they can be told before any run.
using Prediction = std::optional<std::vector<Shape>>;

/// A graph that an op runs.
struct Subgraph {
  std::shared_ptr<const Graph> graph;
  std::vector<ValueId> arguments;  ///< For each of its inputs, the caller's value that it always is, or `no_value`.
};

/// A subgraph, as the runtime hands it to its op.
class Callee {
 public:
  virtual ~Callee() = default;

  virtual Prediction predict(std::span<const Shape> inputs) = 0;

  virtual void call(std::span<const TensorRef> inputs) = 0;

  /// An output of the last call.
  virtual TensorRef result(size_t position) const = 0;

  /// Calls it, and moves its outputs to `outputs`, in which the inputs may lie.
  virtual void call(std::span<const TensorRef> inputs, std::span<Slot* const> outputs) = 0;
};

using Callees = std::span<const std::unique_ptr<Callee>>;

struct DynamicCall {
  std::span<const TensorRef> inputs;
  std::span<Slot* const> outputs;
  Callees callees;  ///< One for each of the op's subgraphs.
  Scratch& scratch;
  Resources& resources;
  std::deque<std::string>& strings;  ///< Holds new strings until the run ends.
};

/// An op that the runtime runs between planned segments. It is never folded, dropped or reordered by an `Editor`.
class Dynamic : public Op {
 public:
  /// Checks all that `run` relies on. It is called before each run, and must not allocate.
  virtual void check(const Operands& in) const = 0;

  virtual Prediction predict(const Operands& in, Callees /*callees*/) const {
    return in.output_count() == 0 ? Prediction(std::in_place) : std::nullopt;
  }

  /// Gives each output its shape and its elements.
  virtual void run(const DynamicCall& call) const = 0;

  virtual std::vector<Subgraph> subgraphs(const Node& /*node*/) const { return {}; }
};

/// Throws unless the node has exactly these numbers of operands, with none left out.
void require_operands(const Operands& in, size_t inputs, size_t outputs);

/// The labels of the opaque ops in `graph` and in all that it runs.
std::set<std::string> opaque_ops(const Graph& graph);

}  // namespace junco
