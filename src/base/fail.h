#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "junco/dtype.h"
#include "junco/error.h"
#include "junco/shape.h"

namespace junco {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);

template <typename T>
const T& printable(const T& value) {
  return value;
}
inline std::string printable(const Shape& shape) { return shape.to_string(); }
inline std::string_view printable(DType dtype) { return name_of(dtype); }

/// Like `fmt::format`, but also formats `Shape` and `DType`, and needs only fmt's small core header.
template <typename... Arguments>
std::string text(fmt::string_view pattern, const Arguments&... arguments) {
  // From version 10.1 on, fmt takes only lvalues.
  return format_text(
      pattern, fmt::make_format_args(static_cast<const decltype(printable(arguments))&>(printable(arguments))...));
}

template <typename... Arguments>
[[noreturn, gnu::cold]] void fail(ErrorCategory category, fmt::string_view pattern, const Arguments&... arguments) {
  throw Error(category, text(pattern, arguments...));
}

/// Throws `invalid_model` unless `condition` holds: the model breaks a rule of its format or of an op.
template <typename... Arguments>
void require(bool condition, fmt::string_view pattern, const Arguments&... arguments) {
  if (!condition) fail(ErrorCategory::invalid_model, pattern, arguments...);
}

/// Throws `unsupported` unless `condition` holds: the model is valid, but needs something that Junco lacks.
template <typename... Arguments>
void require_support(bool condition, fmt::string_view pattern, const Arguments&... arguments) {
  if (!condition) fail(ErrorCategory::unsupported, pattern, arguments...);
}

/// Throws `invalid_argument` unless `condition` holds: the caller asked for something that cannot be done.
template <typename... Arguments>
void require_argument(bool condition, fmt::string_view pattern, const Arguments&... arguments) {
  if (!condition) fail(ErrorCategory::invalid_argument, pattern, arguments...);
}

/// Runs `action`, and puts `context()` in front of the message of any error that it throws.
template <typename Context, typename Action>
decltype(auto) with_context(const Context& context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.category(), "{}: {}", context(), error.what());
  }
}

template <typename Strings>
std::string join(const Strings& parts, std::string_view separator = ", ") {
  std::string joined;
  for (bool first = true; const auto& part : parts) {
    if (!first) joined += separator;
    joined += part;
    first = false;
  }
  return joined;
}

}  // namespace junco
