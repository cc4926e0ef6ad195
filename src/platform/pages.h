#pragma once

#include <chrono>
#include <cstddef>
#include <span>

namespace junco {

constexpr size_t huge_page_size = size_t{2} << 20;

size_t page_size();

/// Zeroed pages straight from the operating system, or null if it has none.
void* allocate_pages(size_t size);
void free_pages(void* pages, size_t size);

/// Like `allocate_pages`. On Linux it asks for transparent huge pages for the whole ones among them, and the address is
/// `offset` past a multiple of `huge_page_size`; `offset` is a multiple of the page size.
void* allocate_huge_pages(size_t size, size_t offset = 0);

/// Faults in huge pages before they are written, to see how long the system takes over them.
///
/// It may have to compact memory for each, or a hypervisor may have to find the memory first, and small pages are then
/// several times quicker. So once huge pages have cost `patience`, the rest start as small ones, which Linux merges in
/// the background.
class HugePageFaults {
 public:
  explicit HugePageFaults(std::chrono::milliseconds patience) : patience_(patience) {}

  /// Covers the whole huge pages of `mapping` that start in `part`. They must be fresh from `allocate_huge_pages`.
  void populate(std::span<std::byte> mapping, std::span<std::byte> part);

 private:
  std::chrono::nanoseconds patience_;
};

/// Returns the whole pages inside this range to the system. They must not be used again.
void discard_pages(void* start, size_t size);

}  // namespace junco
