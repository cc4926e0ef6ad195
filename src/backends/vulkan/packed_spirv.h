#pragma once

// The library holds SPIR-V in a third of its space. Names are dropped, and each operand is a varint of its difference
// from that of the last instruction with the same opcode, which is mostly small.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace junco::vulkan {

constexpr uint32_t spirv_header_words = 5;

/// The last value of each operand of each opcode. Rare opcodes and late operands share their entries.
class OperandHistory {
 public:
  constexpr uint32_t& at(uint32_t opcode, uint32_t position) { return last_[opcode % 256][std::min(position, 7U)]; }

 private:
  std::array<std::array<uint32_t, 8>, 256> last_{};
};

/// Returns the number of bytes, and writes them unless `bytes` is null.
constexpr size_t pack_spirv(std::span<const uint32_t> words, uint8_t* bytes) {
  size_t size = 0;
  const auto put = [&](uint32_t number) {
    do {
      if (bytes != nullptr) bytes[size] = static_cast<uint8_t>(number < 0x80 ? number : number | 0x80);
      ++size;
    } while ((number >>= 7) != 0);
  };
  for (const uint32_t word : words.first(spirv_header_words)) put(word);
  OperandHistory history;
  for (size_t at = spirv_header_words; at < words.size(); at += words[at] >> 16) {
    const uint32_t opcode = words[at] & 0xffff;
    const uint32_t operands = (words[at] >> 16) - 1;
    if (opcode >= 3 && opcode <= 6) continue;  // OpSource, OpSourceExtension, OpName and OpMemberName.
    put(opcode);
    put(operands);
    for (uint32_t position = 0; position < operands; ++position) {
      uint32_t& last = history.at(opcode, position);
      const uint32_t difference = words[at + 1 + position] - last;
      put(difference << 1 ^ (0 - (difference >> 31)));  // The sign goes in the lowest bit.
      last += difference;
    }
  }
  return size;
}

template <const auto& Words>
constexpr auto packed_spirv = []() consteval {
  std::array<uint8_t, pack_spirv(Words, nullptr)> bytes{};
  pack_spirv(Words, bytes.data());
  return bytes;
}
();

inline std::vector<uint32_t> unpack_spirv(std::span<const uint8_t> bytes) {
  auto next = bytes.begin();
  const auto get = [&] {
    uint32_t number = 0;
    for (int shift = 0;; shift += 7) {
      number |= (*next & 0x7fU) << shift;
      if (*next++ < 0x80) return number;
    }
  };
  std::vector<uint32_t> words(spirv_header_words);
  std::ranges::generate(words, get);
  OperandHistory history;
  while (next != bytes.end()) {
    const uint32_t opcode = get();
    const uint32_t operands = get();
    words.push_back((operands + 1) << 16 | opcode);
    for (uint32_t position = 0; position < operands; ++position) {
      const uint32_t number = get();
      words.push_back(history.at(opcode, position) += number >> 1 ^ (0 - (number & 1)));
    }
  }
  return words;
}

}  // namespace junco::vulkan
