#include "platform/folders.h"

#include <cstdlib>
#include <random>

#include "base/fail.h"

namespace junco {

// The temporary folder is the user's own.
std::filesystem::path create_temporary_directory() {
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path(error) / text("junco-{:08x}", std::random_device()());
  return !error && std::filesystem::create_directory(folder, error) ? folder : "";
}

std::filesystem::path user_cache_directory() {
  const wchar_t* folder = _wgetenv(L"LOCALAPPDATA");
  return folder != nullptr ? folder : L"";
}

}  // namespace junco
