#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "runtime/execution.h"

namespace junco {

/// Makes an execution read and write the caller's tensors. The compiled code is the same whatever is bound: it uses a
/// tensor's memory directly where that is safe, and otherwise the tensor is copied before or after each run.
class Bindings {
 public:
  explicit Bindings(Execution& execution);

  /// Each replaces the tensor in the execution's `inputs` or `outputs`. It throws if `tensor` cannot stand for that.
  void bind_input(size_t position, const Tensor& tensor);
  void bind_output(size_t position, const Tensor& tensor);

  /// After a resize: keeps the tensors that were bound to `earlier` and still fit, and the outputs that were bound to
  /// inputs.
  void inherit(const Bindings& earlier);

  /// Like `Execution::run`. Throws before it writes anything if the tensors overlap wrongly.
  bool run(const RunContext& run);

 private:
  struct Copy {
    Tensor from;
    Tensor to;
  };

  /// Decides which memory the execution uses, and what is copied.
  void route();
  void route_output(size_t position, bool is_safe, bool is_first);

  /// A private tensor for an output that cannot be written directly to its bound one.
  const Tensor& staging_for(size_t position);

  Execution& execution_;
  std::set<size_t> bound_inputs_;
  std::map<size_t, Tensor> staging_;
  std::vector<Copy> before_run_;
  std::vector<Copy> after_run_;
  bool is_routed_ = false;
};

}  // namespace junco
