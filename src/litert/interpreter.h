// The state machine of LiteRT's Interpreter (resize, allocate, fill, invoke, read), built on Junco's public API. The C
// API in c_api/ and the Python class `junco.interpreter.Interpreter` are front ends to it, and do the locking.
//
// Asking for a tensor that does not exist or has no memory throws `std::invalid_argument`, which Python raises as
// ValueError, like LiteRT. Any other failure throws `junco::Error`.

#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "junco/engine.h"
#include "junco/error.h"

namespace junco::litert {

class Interpreter;

[[noreturn]] void throw_invalid_argument(const std::string& message);

/// The bytes that `tensor` would take with `shape`. Throws if a size is negative or the product overflows.
size_t checked_byte_size(const TensorInfo& tensor, const Shape& shape);

/// How one delegate changes the options of an interpreter's engines.
struct DelegateConfig {
  int threads = 0;          ///< From the XNNPACK delegate, which selects the CPU back end. Ignored unless positive.
  std::string device = {};  ///< From the GPU and NNAPI delegates.
  GpuOptions gpu = {};
  std::optional<Precision> precision = {};
  std::optional<Delegate> external = {};  ///< A delegate from another library.
  std::string error = {};                 ///< If not empty, why the delegate cannot be used.
};

/// One graph of a model, and the engine that runs it. Tensors are identified by their index in the file.
class Subgraph {
 public:
  Subgraph(Interpreter& interpreter, size_t index);

  const SubgraphInfo& declared() const { return declared_; }
  bool is_input_or_output(int index) const;

  /// Whether the tensor holds recurrent state: nodes read it, but it is no input, constant or result of a node.
  bool is_variable(int index) const;
  bool has_unsupported_ops() const;

  /// These have the current shapes, including those that `resize_input` has set for the next `allocate`.
  TensorInfo tensor_info(int index) const;
  std::vector<TensorInfo> tensor_infos() const;

  /// The engine's memory for an input, an output, a variable or a kept tensor.
  Tensor tensor(int index) const;

  /// A copy of the tensor if the file holds its contents. Safe to call while another thread runs the subgraph.
  std::optional<Tensor> constant(int index) const;

  /// Returns whether the shape changed. If `strict`, only the axes that the file marks with -1 may change.
  bool resize_input(int index, const Shape& shape, bool strict);

  /// Compiles for the current input shapes and resets variable tensors; does nothing if no shape or option has changed.
  void allocate();
  bool is_allocated() const { return is_allocated_; }

  /// Returns whether a delegate failed and the run was repeated on the CPU; see `Interpreter::on_cpu_fallback`.
  bool invoke(const StopToken& stop = {});

  /// How many runs have replaced a tensor by one of another shape, as of the last `allocate` or `invoke`.
  uint64_t reshaping_runs() const { return reshaping_runs_; }
  void reset_variable_tensors();

  /// Called after an allocation or a run that may have replaced tensors. If it throws, that operation fails.
  std::function<void()> on_tensors_replaced = [] {};

 private:
  friend class Interpreter;
  using SharedOptions = std::shared_ptr<const EngineOptions>;

  const TensorInfo& declared_tensor(int index) const;
  std::string signature_key() const;

  /// If a new engine is needed and cannot be built, the old one stays.
  void allocate_with(const SharedOptions& options);
  void run(const StopToken& stop);

  Interpreter& interpreter_;
  size_t index_;
  const SubgraphInfo& declared_;
  std::map<int, Shape> pending_shapes_;  ///< Of the inputs that were resized since the last allocation.
  SharedOptions engine_options_;
  std::optional<Engine> engine_;
  std::atomic<bool> is_allocated_ = false;  ///< Atomic, so that Python can read it without releasing the GIL.
  uint64_t reshaping_runs_ = 0;
};

/// The subgraphs of a model, which share engine options and resource variables.
class Interpreter {
 public:
  /// It runs on the CPU and on `delegates`, and never looks for a device by itself.
  Interpreter(const Model& model, int threads, bool keep_all_tensors = false, std::vector<Delegate> delegates = {});
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  const Model& model() const { return model_; }

  /// The main graph is the first. The reference is valid for the life of the interpreter.
  Subgraph& subgraph(size_t index) { return subgraphs_.try_emplace(index, *this, index).first->second; }

  /// Tries the delegate on the main graph at once. If it fails, this throws and the interpreter goes on without it.
  void add_delegate(const DelegateConfig& delegate);

  /// If set, a run that fails in a delegate is reported here and repeated on the CPU, where later runs stay.
  std::function<void(const Error&)> on_cpu_fallback;

 private:
  friend class Subgraph;

  Model model_;
  Subgraph::SharedOptions options_;  ///< Replaced on each change, so that subgraphs can compare pointers.
  std::map<size_t, Subgraph> subgraphs_;
};

}  // namespace junco::litert
