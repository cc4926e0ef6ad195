#include "platform/numbers.h"

#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <string>

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace junco {

std::optional<double> parse_double(std::string_view text) {
  const std::string terminated(text);
  char* end = nullptr;
#ifdef _WIN32
  static const _locale_t classic = _create_locale(LC_ALL, "C");
  errno = 0;
  const double number = _strtod_l(terminated.c_str(), &end, classic);
#else
  static auto* const classic = newlocale(LC_ALL_MASK, "C", nullptr);
  errno = 0;
  const double number = strtod_l(terminated.c_str(), &end, classic);
#endif
  if (text.empty() || end != terminated.c_str() + text.size() || (errno == ERANGE && std::isinf(number))) return {};
  return number;
}

}  // namespace junco
