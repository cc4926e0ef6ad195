#include "platform/shared_library.h"

#include <windows.h>

#include "platform/paths.h"
#include "platform/windows/errors.h"

namespace junco {
namespace {

/// The folder of the DLL or program that holds this code.
std::filesystem::path own_folder() {
  constexpr DWORD max_length = 32768;
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&own_folder), &module);
  std::wstring name(max_length, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), max_length));
  return std::filesystem::path(name).parent_path();
}

}  // namespace

// Windows' usual search includes the working folder, where any download could pose as a library. This one does not.
SharedLibrary::SharedLibrary(std::string name, std::string_view failure, ErrorCategory category)
    : name_(std::move(name)) {
  std::error_code ignored;
  std::filesystem::path path = path_from_utf8(name_);
  if (path.has_parent_path()) {
    path = std::filesystem::absolute(path, ignored).lexically_normal();
  } else if (std::filesystem::exists(own_folder() / path, ignored)) {
    path = own_folder() / path;
  }
  const DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (path.is_absolute() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  handle_ = LoadLibraryExW(path.c_str(), nullptr, search);
  if (handle_ == nullptr) fail(category, "{}: {}: {}", failure, name_, windows_message(GetLastError()));
}

void* SharedLibrary::address_of(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

}  // namespace junco
