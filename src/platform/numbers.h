#pragma once

#include <optional>
#include <string_view>

namespace junco {

/// The number that all of `text` spells, whatever the locale; nothing if it spells none, or one too large for a double.
/// Apple's and Android's libraries have no `std::from_chars` for floating point.
std::optional<double> parse_double(std::string_view text);

}  // namespace junco
