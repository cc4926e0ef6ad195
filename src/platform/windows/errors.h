#pragma once

#include <string>

namespace junco {

/// Windows' words for a code from `GetLastError`, in UTF-8.
std::string windows_message(unsigned long code);

}  // namespace junco
