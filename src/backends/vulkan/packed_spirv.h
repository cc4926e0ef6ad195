#pragma once

// Most words of SPIR-V are small numbers, so the library holds them as varints, in half the space.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace junco::vulkan {

/// Returns the number of bytes, and writes them unless `bytes` is null.
constexpr size_t pack_words(std::span<const uint32_t> words, uint8_t* bytes) {
  size_t size = 0;
  for (uint32_t word : words) {
    do {
      if (bytes != nullptr) bytes[size] = static_cast<uint8_t>(word < 0x80 ? word : word | 0x80);
      ++size;
    } while ((word >>= 7) != 0);
  }
  return size;
}

template <const auto& Words>
constexpr auto packed_spirv = []() consteval {
  std::array<uint8_t, pack_words(Words, nullptr)> bytes{};
  pack_words(Words, bytes.data());
  return bytes;
}
();

inline std::vector<uint32_t> unpack_spirv(std::span<const uint8_t> bytes) {
  std::vector<uint32_t> words;
  int shift = 0;
  for (const uint8_t byte : bytes) {
    if (shift == 0) words.push_back(0);
    words.back() |= (byte & 0x7fU) << shift;
    shift = byte < 0x80 ? 0 : shift + 7;
  }
  return words;
}

}  // namespace junco::vulkan
