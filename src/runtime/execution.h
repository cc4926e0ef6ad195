#pragma once

#include <mutex>

#include "junco/fork.h"
#include "ops/control/resources.h"
#include "runtime/model_data.h"

namespace junco {

struct Variables::State {
  explicit State(Model model) : model(std::move(model)) {}

  Model model;
  StateMutex mutex;  ///< Held for a whole run.
  Resources resources;
};

/// One engine's tensors and compiled code for one set of input shapes.
class Execution {
 public:
  /// Uses one static `Program` if the graph allows that, and otherwise a `DynamicExecutor`.
  static std::unique_ptr<Execution> make(const ModelData& model, const ProgramKey& key, Variables::State& variables,
                                         const Accelerators& accelerators, ThreadPool& pool);

  virtual ~Execution() = default;

  /// Returns whether it replaced any exposed tensor.
  virtual bool run(const RunContext& run) = 0;
  virtual void reset_state() = 0;

  /// Indexed by `ValueId`.
  virtual std::vector<Shape> shapes() const = 0;
  virtual size_t arena_bytes() const = 0;
  virtual Placement placement() const = 0;
  virtual SoleReader sole_reader(ValueId input) = 0;

  /// Whether `relocate` can give an input or an output other memory. State and strings stay where they are.
  virtual bool can_relocate(ValueId id) const = 0;
  virtual void relocate(ValueId id, const Tensor& tensor) = 0;

  /// Whether a run gives the right results with these two in the same memory.
  virtual bool can_overwrite(ValueId input, ValueId output) const = 0;

  std::map<ValueId, Tensor> exposed;  ///< What a run uses for inputs, outputs, state and kept tensors.

  /// What the caller sees: tensors of `exposed`, until `Bindings` replaces them.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<bool> is_output_bound;  ///< A run never replaces a bound output.

 protected:
  explicit Execution(const ImportedGraph& source) : source_(source) {}

  TensorInfo info_of(ValueId id, const Shape& shape) const;

  /// Sets `inputs` and `outputs` from `exposed`.
  void collect_inputs_and_outputs();

  const ImportedGraph& source_;
};

}  // namespace junco
