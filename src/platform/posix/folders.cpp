#include "platform/folders.h"

#include <unistd.h>

#include <cstdlib>

namespace junco {

std::filesystem::path create_temporary_directory() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "junco-XXXXXX";
  return error || mkdtemp(name.data()) == nullptr ? "" : name;
}

std::filesystem::path user_cache_directory() {
#ifdef __APPLE__
  constexpr const char* in_home = "Library/Caches";
#else
  constexpr const char* in_home = ".cache";
#endif
  // NOLINTBEGIN(concurrency-mt-unsafe): the library never sets a variable.
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache != nullptr && *cache == '/') return cache;
  return home != nullptr && *home == '/' ? std::filesystem::path(home) / in_home : "";
}

}  // namespace junco
