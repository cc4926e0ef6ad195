#pragma once

#include "base/fail.h"
#include "junco/stop_token.h"

namespace junco {

inline void throw_if_stopped(const StopToken& stop) {
  if (stop.stop_requested()) fail(ErrorCategory::cancelled, "the run was cancelled");
}

}  // namespace junco
