#include "platform/pages.h"

#include <windows.h>

#include <cstdint>

namespace junco {

void* allocate_pages(size_t size) { return VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void free_pages(void* pages, size_t /*size*/) { VirtualFree(pages, 0, MEM_RELEASE); }

// Large pages need a privilege that users do not have.
void* allocate_huge_pages(size_t size, size_t /*offset*/) { return allocate_pages(size); }

void HugePageFaults::populate(std::span<std::byte> /*mapping*/, std::span<std::byte> /*part*/) {}

void discard_pages(void* start, size_t size) {
  const size_t lead = -reinterpret_cast<uintptr_t>(start) % page_size();
  if (size < lead + page_size()) return;
  VirtualFree(static_cast<std::byte*>(start) + lead, (size - lead) / page_size() * page_size(), MEM_DECOMMIT);
}

size_t page_size() { return 4096; }

}  // namespace junco
