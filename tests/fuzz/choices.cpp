#include "fuzz/choices.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

namespace junco::fuzz {

int64_t Choices::integer(int64_t old) {
  static constexpr std::array<int64_t, 8> ends{INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 127, -128, 255, 65535};
  const auto wrapping = static_cast<uint64_t>(old);
  switch (below(8)) {
    case 0: return among(ends);
    case 1: return static_cast<int64_t>((uint64_t{1} << below(one_in(4) ? 64 : 32)) - below(2));
    case 2: return static_cast<int64_t>(wrapping + 1);
    case 3: return static_cast<int64_t>(wrapping - 1);
    case 4: return static_cast<int64_t>(one_in(2) ? 2 * wrapping : -wrapping);
    case 5: return size();
    default: return static_cast<int64_t>(below(8)) - 2;
  }
}

float Choices::real(float old) {
  static constexpr std::array<float, 12> ends{0,       -0.0f,    1,       -1,           NAN,     INFINITY,
                                              FLT_MAX, -FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 0x1p31f, -INFINITY};
  switch (below(4)) {
    case 0: return among(ends);
    case 1: return std::ldexp(old == 0 ? 1 : old, static_cast<int>(below(81)) - 40);
    default: return static_cast<float>(below(257)) / 64 - 2;
  }
}

int64_t Choices::size() { return static_cast<int64_t>(one_in(3) ? (size_t{4} << below(6)) + below(3) - 1 : below(7)); }

void Choices::change_element(std::string& bytes, size_t width, bool is_real) {
  const size_t position = below(bytes.size() / width);
  const int64_t old = integer_at(bytes, width, position);
  uint64_t bits = integer(old);
  if (is_real && width == sizeof(float))
    bits = std::bit_cast<uint32_t>(real(std::bit_cast<float>(static_cast<int32_t>(old))));
  if (is_real && width == sizeof(double)) bits = std::bit_cast<uint64_t>(double{real(1)});
  bytes.replace(position * width, width, bytes_of(bits, width));
}

void Choices::change_bytes(std::string& bytes, std::string_view donor) {
  const size_t position = below(bytes.size() + 1);
  const size_t length = 1 + below(size_t{2} << below(6));
  switch (below(6)) {
    case 0: bytes.erase(position, length); break;
    case 1: bytes.insert(position, bytes.substr(below(bytes.size()), length)); break;
    case 2: bytes.insert(position, donor.substr(below(donor.size()), length)); break;
    case 3: bytes.replace(position, below(3), std::to_string(integer(0))); break;
    case 4: bytes.replace(position, 1, bytes_of(below(256), 1)); break;
    default: change_element(bytes, size_t{1} << below(3), false);
  }
}

int64_t integer_at(std::string_view bytes, size_t width, size_t position) {
  if (position >= bytes.size() / width) return 0;
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[position * width], width);
  const size_t unused = 64 - 8 * width;
  return static_cast<int64_t>(bits << unused) >> unused;
}

std::string bytes_of(uint64_t number, size_t width) { return {reinterpret_cast<const char*>(&number), width}; }

}  // namespace junco::fuzz
