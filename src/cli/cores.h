#pragma once

namespace junco::cli {

/// As many as the cores that the process may run on and that its container's quota pays for, up to a few.
int default_threads();

}  // namespace junco::cli
