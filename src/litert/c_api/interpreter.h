#pragma once

#include <map>
#include <mutex>
#include <string>

#include "junco/fork.h"
#include "litert/c_api/options.h"
#include "litert/c_api/tensor.h"

struct TfLiteInterpreter;

/// Owned by its interpreter, with which it shares the subgraph's tensors.
struct TfLiteSignatureRunner {
  TfLiteInterpreter& interpreter;
  junco::litert::SubgraphView& view;
  std::map<std::string, int> inputs;  ///< Tensor indices by name.
  std::map<std::string, int> outputs;
};

/// Adds what only the C API has to the shared interpreter: status codes, cancellation and `TfLiteTensor` structs.
struct TfLiteInterpreter {
  using SubgraphView = junco::litert::SubgraphView;

  TfLiteInterpreter(const TfLiteModel& model, const TfLiteInterpreterOptions& options);

  /// Cancels a run that another thread has in progress, and waits for it.
  ~TfLiteInterpreter();

  /// Runs `action` under the interpreter's lock, and reports what it throws.
  template <typename Action>
  TfLiteStatus guard(const Action& action) {
    const std::lock_guard lock(mutex_);
    return reporter.guard(action);
  }

  TfLiteStatus allocate(SubgraphView& view);
  TfLiteStatus invoke(SubgraphView& view);
  TfLiteStatus cancel();
  TfLiteStatus add_delegate(const junco::litert::DelegateConfig& delegate);
  SubgraphView& view(size_t subgraph);

  junco::litert::Interpreter core;
  const junco::litert::Reporter reporter;
  SubgraphView main;
  std::map<std::string, TfLiteSignatureRunner> runners;

 private:
  std::map<size_t, SubgraphView> other_views_;
  const bool can_cancel_;
  junco::ForkSafeMutex mutex_;
  junco::ForkSafeMutex stop_mutex_;
  junco::StopSource stop_;
  bool is_closing_ = false;
};
