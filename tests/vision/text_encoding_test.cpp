#include "vision/metadata/text_encoding.h"

#include <gtest/gtest.h>

namespace junco::vision {
namespace {

using std::string_view_literals::operator""sv;

TEST(TextEncoding, ReadsUtf8AndUtf16InBothOrders) {
  const std::string expected = "aé猫🐦";
  EXPECT_EQ(decode_text(expected), expected);
  EXPECT_EQ(decode_text("\xef\xbb\xbf" + expected), expected);
  EXPECT_EQ(decode_text("\xff\xfe\x61\x00\xe9\x00\x2b\x73\x3d\xd8\x26\xdc"sv), expected);
  EXPECT_EQ(decode_text("\xfe\xff\x00\x61\x00\xe9\x73\x2b\xd8\x3d\xdc\x26"sv), expected);
}

TEST(TextEncoding, RefusesWhatIsNeither) {
  // Latin-1, a stray and a missing continuation, an overlong form, a surrogate, a point past the last; then in UTF-16
  // half a unit, and lone surrogates.
  for (const std::string_view bytes :
       {"caf\xe9 "sv, "\x80"sv, "\xe7\x8c"sv, "\xc0\xaf"sv, "\xed\xa0\x80"sv, "\xf4\x90\x80\x80"sv, "\xff\xfe\x61"sv,
        "\xff\xfe\x3d\xd8"sv, "\xff\xfe\x26\xdc\x26\xdc"sv, "\xff\xfe\x3d\xd8\x61\x00"sv}) {
    EXPECT_FALSE(decode_text(bytes)) << testing::PrintToString(bytes);
  }
}

}  // namespace
}  // namespace junco::vision
