#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace junco {

/// An element of a string value inside an engine. The model, an input or the run owns the characters, so ops move these
/// as they move any 8 bytes, but must never make one from another type's bytes. Null is the empty string.
using StringRef = const std::string*;

inline std::string_view view_of(StringRef string) { return string != nullptr ? *string : std::string_view(); }

/// The elements of a constant: a `StringRef` to each of `strings`, which they keep alive.
std::shared_ptr<const std::byte> string_constant(std::vector<std::string> strings);

}  // namespace junco
