#include "platform/mapped_file.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <numeric>
#include <vector>

#include "base/fail.h"
#include "platform/pages.h"

namespace junco {
namespace {

TEST(MappedFile, KeptPartsOutliveTheFileWhereverTheyLieInHugePages) {
  constexpr size_t quarter = huge_page_size / 4;
  std::vector<uint32_t> numbers(huge_page_size + 123);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(numbers));
  const std::filesystem::path path = std::filesystem::temp_directory_path() / text("junco_kept_{}", getpid());
  for (const size_t begin : {size_t{0}, quarter + 5, 3 * quarter}) {
    for (const size_t end : {7 * quarter + 9, 9 * quarter, bytes.size()}) {
      std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
      MappedFile file(path);
      const std::span<const std::byte> part = file.span().subspan(begin, end - begin);
      file.keep(part);
      EXPECT_TRUE(std::ranges::equal(file.span(), bytes)) << begin << " to " << end;
      file.unlock();
      std::filesystem::resize_file(path, 0);
      EXPECT_TRUE(std::ranges::equal(part, bytes.subspan(begin, end - begin))) << begin << " to " << end;
    }
  }
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace junco
