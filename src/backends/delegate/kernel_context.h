#pragma once

#include <cstdarg>
#include <map>
#include <string_view>

#include "backends/delegate/tensors.h"
#include "base/fail.h"

namespace junco::delegate {

/// The part of `TfLiteContext` that any kernel may use, whether a delegate or a program has brought it: the tensors of
/// one graph, messages and metadata.
class KernelContext : public TfLiteContext {
 public:
  KernelContext(const KernelContext&) = delete;
  KernelContext& operator=(const KernelContext&) = delete;
  virtual ~KernelContext() = default;

  const SubgraphInfo& declared() const { return declared_; }
  const std::vector<int>& variables() const { return variables_; }

  static void report_list(TfLiteContext* context, const char* format, va_list arguments) noexcept;

 protected:
  using Array = std::unique_ptr<TfLiteIntArray, void (*)(void*)>;

  /// `graph` is subgraph `index` of the model.
  KernelContext(const Graph& graph, Model model, size_t index, int threads);

  virtual void add_message(std::string_view message) = 0;

  /// Runs a callback from a kernel, turning exceptions into a status, since they must not cross the C ABI.
  template <typename Self = KernelContext, typename Action>
  static TfLiteStatus run_callback(TfLiteContext* context, const Action& action) noexcept {
    try {
      action(static_cast<Self&>(*context));
      return TfLiteStatus::ok;
    } catch (const std::exception& error) {
      static_cast<KernelContext*>(context)->add_message(error.what());
      return TfLiteStatus::error;
    }
  }

  template <typename T>
  static T& non_null(T* pointer) {
    if (pointer == nullptr) fail(ErrorCategory::runtime, "a TfLiteContext function was given a null pointer");
    return *pointer;
  }

  // Zero padding, for a kernel that was built against a later, larger `TfLiteContext`.
  std::array<void*, 16> padding_{};
  Model model_;  // Tensors and kernels point into it.
  const SubgraphInfo& declared_;
  Tensors tensors_;

 private:
  static void report(TfLiteContext* context, const char* format, ...) noexcept;
  void install_tensor_callbacks();

  std::vector<int> variables_;
  std::map<int, void*> external_contexts_;

  // Some kernels cast `impl` to TensorFlow Lite's C++ `Subgraph`. Zeros read as an empty subgraph 0.
  alignas(16) std::array<std::byte, 8192> empty_subgraph_{};
};

}  // namespace junco::delegate
