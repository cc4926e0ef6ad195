#include "vision/metadata/text_encoding.h"

#include <array>
#include <bit>
#include <cstdint>

namespace junco::vision {
namespace {

/// The lowest code point that needs 2, 3 and 4 bytes.
constexpr std::array<char32_t, 3> utf8_limits{0x80, 0x800, 0x10000};

bool is_surrogate(char32_t point) { return point >= 0xd800 && point < 0xe000; }

bool is_valid_utf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<uint8_t>(bytes[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    char32_t point = lead & 0x7f >> length;
    for (int count = 1; count < length; ++count) {
      if (at == bytes.size() || (bytes[at] & 0xc0) != 0x80) return false;
      point = point << 6 | (bytes[at++] & 0x3f);
    }
    if (point < utf8_limits[length - 2] || point > 0x10ffff || is_surrogate(point)) return false;
  }
  return true;
}

void append_utf8(std::string& to, char32_t point) {
  int trailing = 0;
  for (const char32_t limit : utf8_limits) trailing += point >= limit ? 1 : 0;
  to += static_cast<char>(trailing == 0 ? point : 0xff80 >> trailing | point >> 6 * trailing);
  while (trailing-- > 0) to += static_cast<char>(0x80 | (point >> 6 * trailing & 0x3f));
}

std::optional<std::string> from_utf16(std::string_view bytes, bool is_big_endian) {
  if (bytes.size() % 2 != 0) return {};
  const auto unit_at = [&](size_t at) -> char32_t {
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return is_big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string result;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t point = unit_at(at);
    if (is_surrogate(point)) {
      at += 2;
      if (point >= 0xdc00 || at == bytes.size() || (unit_at(at) & 0xfc00) != 0xdc00) return {};
      point = 0x10000 + ((point & 0x3ff) << 10 | (unit_at(at) & 0x3ff));
    }
    append_utf8(result, point);
  }
  return result;
}

}  // namespace

std::optional<std::string> decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return from_utf16(bytes.substr(2), bytes[0] == '\xfe');
  if (!is_valid_utf8(bytes)) return {};
  return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
}

}  // namespace junco::vision
