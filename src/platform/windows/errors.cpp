#include "platform/windows/errors.h"

#include <windows.h>

#include <array>

#include "platform/paths.h"

namespace junco {

std::string windows_message(unsigned long code) {
  std::array<wchar_t, 512> words{};
  constexpr DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  if (FormatMessageW(flags, nullptr, code, 0, words.data(), words.size(), nullptr) == 0) {
    return "error " + std::to_string(code);
  }
  const std::string message = to_utf8(words.data());
  return message.substr(0, message.find_last_not_of(". ") + 1);
}

}  // namespace junco
