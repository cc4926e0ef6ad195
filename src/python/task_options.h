#pragma once

#include "junco/task.h"
#include "python/common.h"

namespace junco {

/// From the dict that `native_options` in python/junco/_options.py returns.
TaskOptions options_from(const nb::dict& given);

}  // namespace junco
