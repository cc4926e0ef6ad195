#include "platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace junco {

size_t page_size() { return static_cast<size_t>(getpagesize()); }

void* allocate_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void free_pages(void* pages, size_t size) { munmap(pages, size); }

void* allocate_huge_pages(size_t size, size_t offset) {
  const size_t page = page_size();
  if (size > SIZE_MAX - 2 * huge_page_size) return nullptr;
  size = (size + page - 1) / page * page;
  auto* pages = static_cast<std::byte*>(allocate_pages(size + huge_page_size));
  if (pages == nullptr) return nullptr;
  const size_t lead = (offset - reinterpret_cast<uintptr_t>(pages)) % huge_page_size;
  if (lead > 0) munmap(pages, lead);
  munmap(pages + lead + size, huge_page_size - lead);
#ifdef MADV_HUGEPAGE
  // A huge page takes one page fault instead of 512.
  madvise(pages + lead, size, MADV_HUGEPAGE);
#endif
  return pages + lead;
}

void HugePageFaults::populate([[maybe_unused]] std::span<std::byte> mapping,
                              [[maybe_unused]] std::span<std::byte> part) {
#ifdef MADV_HUGEPAGE
  constexpr std::chrono::microseconds time_of_small_pages(1500);
  const auto room = static_cast<size_t>(mapping.data() + mapping.size() - part.data());
  bool stays_small = false;
  for (size_t at = -reinterpret_cast<uintptr_t>(part.data()) % huge_page_size;
       at < part.size() && at + huge_page_size <= room; at += huge_page_size) {
    // Once one small page is there, its neighbours are small too. Advice for only a part would split the mapping.
    if (!stays_small && patience_.count() < 0)
      stays_small = madvise(mapping.data(), mapping.size(), MADV_NOHUGEPAGE) == 0;
    const auto before = std::chrono::steady_clock::now();
    *static_cast<volatile std::byte*>(&part[at]) = std::byte{0};
    patience_ -=
        std::max<std::chrono::nanoseconds>(std::chrono::steady_clock::now() - before - time_of_small_pages, {});
  }
  if (stays_small) madvise(mapping.data(), mapping.size(), MADV_HUGEPAGE);
#endif
}

void discard_pages(void* start, size_t size) {
#ifdef __APPLE__
  constexpr int advice = MADV_FREE;  // There MADV_DONTNEED keeps the contents.
#else
  constexpr int advice = MADV_DONTNEED;
#endif
  const size_t page = page_size();
  const size_t lead = -reinterpret_cast<uintptr_t>(start) % page;
  if (size >= lead + page) madvise(static_cast<std::byte*>(start) + lead, (size - lead) / page * page, advice);
}

}  // namespace junco
