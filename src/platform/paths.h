#pragma once

// Junco's strings are UTF-8. On Windows, `path::string` and the conversions from `char` use the ANSI code page instead,
// which cannot hold most names. So code that is built there converts with these.

#include <filesystem>
#include <string>
#include <string_view>

namespace junco {

#ifdef _WIN32
std::string to_utf8(const std::filesystem::path& path);

/// Text that is not valid UTF-8 is read in the ANSI code page, in which C and .NET programs pass it by default.
std::filesystem::path path_from_utf8(std::string_view text);
#else
inline std::string to_utf8(const std::filesystem::path& path) { return path.native(); }
inline std::filesystem::path path_from_utf8(std::string_view text) { return text; }
#endif

}  // namespace junco
