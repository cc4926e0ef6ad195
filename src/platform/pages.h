#pragma once

#include <cstddef>

namespace junco {

constexpr size_t huge_page_size = size_t{2} << 20;

size_t page_size();

/// Zeroed pages straight from the operating system, or null if it has none.
void* allocate_pages(size_t size);
void free_pages(void* pages, size_t size);

/// Like `allocate_pages`. On Linux it asks for transparent huge pages for the whole ones among them, and the address is
/// `offset` past a multiple of `huge_page_size`; `offset` is a multiple of the page size.
void* allocate_huge_pages(size_t size, size_t offset = 0);

/// Returns the whole pages inside this range to the system. They must not be used again.
void discard_pages(void* start, size_t size);

}  // namespace junco
