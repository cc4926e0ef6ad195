#pragma once

#include <vector>

#include "litert/c_api/operators.h"
#include "litert/c_api/reporter.h"
#include "litert/interpreter.h"

struct TfLiteModel {
  junco::Model model;
  bool has_placeholders = false;  ///< Whether its custom nodes have not been read yet.
};

namespace junco::litert {

/// Copies the delegate's settings, because programs may delete this library's delegates at any time.
DelegateConfig config_of(const TfLiteDelegate* delegate);

}  // namespace junco::litert

struct TfLiteInterpreterOptions {
  int threads = 1;
  bool uses_nnapi = false;
  bool can_cancel = false;
  bool falls_back_to_cpu = false;
  bool has_profiler = false;
  std::vector<junco::litert::DelegateConfig> delegates;
  junco::litert::Registrations registrations;
  junco::litert::Reporter reporter;
};
