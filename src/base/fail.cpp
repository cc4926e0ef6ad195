// The core library may need only the C and C++ runtimes, so fmt is compiled in, here alone.
#define FMT_HEADER_ONLY
#include "base/fail.h"

#include <fmt/format.h>

namespace junco {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace junco
