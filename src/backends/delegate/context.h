#pragma once

#include <map>
#include <string>

#include "backends/delegate/kernel_context.h"
#include "backends/delegate/loaded.h"
#include "backends/delegate/plan.h"

namespace junco::delegate {

/// The `TfLiteContext` of a delegate, for one graph with one set of shapes. It owns the delegate's kernels,
/// which are identified by their index in the execution plan.
class Context final : public KernelContext {
 public:
  /// `graph` is subgraph `index` of the model, after `infer_static_shapes`.
  Context(std::shared_ptr<Delegate> delegate, const Graph& graph, const std::vector<bool>& has_shape, Model model,
          size_t index, int threads);
  ~Context() override;

  /// Calls the delegate's `Prepare`, in which it replaces the nodes that it supports.
  void apply_delegate();

  ExecutionPlan& plan() { return plan_; }
  bool is_kernel(int index) const { return kernels_.contains(index); }

  /// Allocates a kernel's tensors, calls its `prepare`, and returns the shapes of its outputs.
  std::vector<Shape> prepare(int kernel, const Graph& graph, std::span<const ValueId> inputs,
                             std::span<const ValueId> outputs);

  /// Runs a kernel on copies of `call`'s inputs, and copies back its outputs and the state that it has updated.
  void invoke(int kernel, std::span<const ValueId> inputs, std::span<const ValueId> outputs, const Call& call);

 private:
  struct Kernel {
    const PlanEntry* entry;
    TfLiteDelegateParams params;
  };

  void install_callbacks();

  /// Calls into the delegate. If that fails, throws an error with `task` and the delegate's own messages.
  template <typename Action>
  void call_delegate(std::string_view task, const Action& action);

  void add_message(std::string_view message) override;

  TfLiteIntArray* keep(std::span<const int> numbers);
  TfLiteDelegateParams params_of(const Partition& part, TfLiteDelegate* owner);
  void add_kernels(const TfLiteRegistration& registration, std::span<const int> nodes, TfLiteDelegate* owner);
  void release_unused_constants();

  /// A tensor's data, copied from the device if it is stale. Throws unless its size is that of `expected`.
  std::byte* elements_of(ValueId id, const TensorRef& expected);

  std::shared_ptr<Delegate> delegate_;  // It must outlive its kernels.
  ExecutionPlan plan_;
  std::map<int, Kernel> kernels_;
  std::vector<TfLiteDelegateParams> previewed_;
  std::vector<Array> arrays_;
  TfLiteIntArray* listed_plan_ = nullptr;
  std::string messages_;
  bool may_replace_ = false;
};

}  // namespace junco::delegate
