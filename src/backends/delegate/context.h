#pragma once

#include <map>
#include <string>

#include "backends/delegate/loaded.h"
#include "backends/delegate/plan.h"
#include "backends/delegate/tensors.h"

namespace junco::delegate {

/// All that a delegate sees of one graph with one set of shapes, and the kernels that it has made for that. Kernels are
/// named by their index in the plan.
class Context : TfLiteContext {
 public:
  /// `graph` is subgraph `index` of the model, settled.
  Context(std::shared_ptr<Delegate> delegate, const Graph& graph, const std::vector<bool>& is_sized, Model model,
          size_t index, int threads);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Has the delegate replace the nodes that it wants.
  void apply_delegate();

  Plan& plan() { return plan_; }
  bool is_kernel(int index) const { return kernels_.contains(index); }

  /// Gives a kernel its operands' memory and its inputs' shapes, and returns the shapes that its outputs then have.
  std::vector<Shape> prepare(int kernel, const Graph& graph, std::span<const ValueId> inputs,
                             std::span<const ValueId> outputs);

  /// Runs a kernel on copies of `call`'s inputs, and copies back its outputs and the state that it has updated.
  void invoke(int kernel, std::span<const ValueId> inputs, std::span<const ValueId> outputs, const Call& call);

 private:
  struct Kernel {
    const Entry* entry;
    TfLiteDelegateParams params;
  };

  using Array = std::unique_ptr<TfLiteIntArray, void (*)(void*)>;

  void install_callbacks();

  /// Calls the delegate, and throws with what it has reported if it fails at `task`.
  template <typename Action>
  void enter(std::string_view task, const Action& action);

  /// Answers a call from the delegate, which no exception may reach.
  template <typename Action>
  static TfLiteStatus serve(TfLiteContext* context, const Action& action) noexcept;
  static void report(TfLiteContext* context, const char* format, ...) noexcept;
  void note(std::string_view message);

  TfLiteIntArray* keep(std::span<const int> numbers);
  TfLiteDelegateParams params_of(const Partition& part, TfLiteDelegate* owner);
  void add_kernels(const TfLiteRegistration& registration, std::span<const int> nodes, TfLiteDelegate* owner);
  void release_unused_constants();

  /// A tensor's elements, once they are in memory and as many as `expected` has.
  std::byte* elements_of(ValueId id, const TensorRef& expected);

  // Zeros, for a delegate that was built when the context had grown.
  [[maybe_unused]] std::array<void*, 16> tail_{};
  std::shared_ptr<Delegate> delegate_;  // It outlives its kernels, and so does the model that they point into.
  Model model_;
  Tensors tensors_;
  Plan plan_;
  std::map<int, Kernel> kernels_;
  std::vector<TfLiteDelegateParams> previewed_;
  std::vector<Array> arrays_;
  TfLiteIntArray* listed_plan_ = nullptr;
  std::map<int, void*> external_contexts_;
  std::string reports_;
  bool may_replace_ = false;

  // Some delegates take `impl` for TensorFlow Lite's own C++ object. Zeros read as subgraph 0, with nothing in it.
  alignas(16) std::array<std::byte, 8192> internals_{};
};

}  // namespace junco::delegate
