#include "platform/pages.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace junco {
namespace {

TEST(HugePageFaults, LeavesZerosAndWhatLiesBeforeItsRangeWithOrWithoutPatience) {
  constexpr size_t size = 3 * huge_page_size + 12345;
  for (const int patience : {-1, 10000}) {
    auto* pages = static_cast<std::byte*>(allocate_huge_pages(size));
    ASSERT_NE(pages, nullptr);
    std::fill_n(pages, 100, std::byte{7});
    HugePageFaults(std::chrono::milliseconds(patience)).populate({pages, size}, {pages + 100, size - 100});
    EXPECT_EQ(std::count(pages, pages + 100, std::byte{7}), 100);
    EXPECT_EQ(std::count(pages + 100, pages + size, std::byte{0}), size - 100);
    free_pages(pages, size);
  }
}

}  // namespace
}  // namespace junco
