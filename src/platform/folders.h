#pragma once

#include <filesystem>

namespace junco {

/// A new private folder in the system's temporary folder, or an empty path on failure.
std::filesystem::path create_temporary_directory();

/// Where the system wants the user's programs to keep their caches. Empty if the user has no home.
std::filesystem::path user_cache_directory();

}  // namespace junco
