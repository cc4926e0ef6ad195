#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace junco::vision {

/// A text file's contents as UTF-8, without a byte order mark. The file is UTF-16 if its mark says so, and otherwise
/// UTF-8. Nothing if it is not valid. Windows and older Androids have no iconv.
std::optional<std::string> decode_text(std::string_view bytes);

}  // namespace junco::vision
