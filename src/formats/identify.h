#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace junco {

/// What a file that no importer takes seems to be, and what to do about it. The words follow the file's name.
std::string_view describe_non_model(std::span<const std::byte> bytes);

}  // namespace junco
