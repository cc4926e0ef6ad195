#include "base/buffer.h"

#include <cstdlib>

#ifdef JUNCO_FUZZ
#include <sanitizer/asan_interface.h>
#endif

#include "base/fail.h"
#include "base/resource_budget.h"
#include "platform/pages.h"

namespace junco {
namespace {

void require_memory(const void* memory, size_t size) {
  if (memory == nullptr) fail(ErrorCategory::runtime, "out of memory: cannot allocate {} bytes", size);
}

/// Zeroed memory from malloc, with room to align `size` bytes.
class HeapBlock {
 public:
  // calloc, unlike aligned_alloc and memset, leaves fresh pages untouched until they are used.
  explicit HeapBlock(size_t size) : reservation_(size), size_(size), memory_(std::calloc(size + buffer_alignment, 1)) {
    require_memory(memory_, size);
  }
  HeapBlock(const HeapBlock&) = delete;
  HeapBlock& operator=(const HeapBlock&) = delete;
  ~HeapBlock() { std::free(memory_); }

  std::byte* start() const {
    void* start = memory_;
    size_t space = size_ + buffer_alignment;
    std::align(buffer_alignment, size_, start, space);
#ifdef JUNCO_FUZZ
    __asan_poison_memory_region(memory_, size_ + buffer_alignment);
    __asan_unpoison_memory_region(start, size_);
#endif
    return static_cast<std::byte*>(start);
  }

 private:
  ResourceBudget::Reservation reservation_;
  size_t size_;
  void* memory_;
};

/// A mapping of its own, which bypasses malloc. That would keep a block once it is freed, and compiling frees many.
struct MappedBlock {
  MappedBlock(size_t size, bool huge) : reservation(size), pages(map_bytes(size, huge)) {}
  std::byte* start() const { return pages.get(); }

  ResourceBudget::Reservation reservation;
  std::shared_ptr<std::byte> pages;
};

}  // namespace

std::shared_ptr<std::byte> map_bytes(size_t size, bool huge) {
  void* pages = huge ? allocate_huge_pages(size) : allocate_pages(size);
  require_memory(pages, size);
  return {static_cast<std::byte*>(pages), [size](std::byte* start) { free_pages(start, size); }};
}

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  return size >= huge_page_size ? make_block<MappedBlock>(size, true) : make_block<HeapBlock>(size);
}

std::shared_ptr<std::byte> allocate_untouched_bytes(size_t size) {
  constexpr size_t min_mapped_size = size_t{64} << 10;
  return size >= min_mapped_size ? make_block<MappedBlock>(size, size >= huge_page_size) : make_block<HeapBlock>(size);
}

}  // namespace junco
