#pragma once

#include <vector>

#include "junco/model.h"
#include "tflite_c/reporter.h"

struct TfLiteModel {
  junco::Model model;
};

namespace junco::tflite_c {

/// What a delegate asks for. It is read at once, as programs free delegates at any time.
struct DelegateRequest {
  const char* refusal = nullptr;  ///< Why it cannot be used; null for XNNPACK, which stands for the CPU back end.
  int threads = 0;                ///< Not positive if the delegate has no count of its own.
};

DelegateRequest request_of(const TfLiteDelegate* delegate);

inline constexpr const char* no_nnapi = "Junco has no NNAPI delegate; the model runs on the CPU";

}  // namespace junco::tflite_c

struct TfLiteInterpreterOptions {
  int threads = 1;
  bool uses_nnapi = false;
  bool can_cancel = false;
  bool has_own_ops = false;
  bool has_profiler = false;
  std::vector<junco::tflite_c::DelegateRequest> delegates;
  junco::tflite_c::Reporter reporter;
};
