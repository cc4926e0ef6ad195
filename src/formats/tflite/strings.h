#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace junco::tflite {

/// The elements of a constant of `count` strings. The file stores their number, an offset for each and for the end,
/// and then the characters.
std::shared_ptr<const std::byte> import_strings(std::span<const std::byte> stored, int64_t count);

}  // namespace junco::tflite
