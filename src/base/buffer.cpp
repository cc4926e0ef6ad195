#include "base/buffer.h"

#include <algorithm>
#include <cstdlib>

#ifdef JUNCO_FUZZ
#include <sanitizer/asan_interface.h>
#endif

#include "base/arithmetic.h"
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

/// Pages straight from the system. They are not counted against the budget.
std::shared_ptr<std::byte> map_bytes(size_t size, bool huge) {
  void* pages = huge ? allocate_huge_pages(size) : allocate_pages(size);
  require_memory(pages, size);
  return {static_cast<std::byte*>(pages), [size](std::byte* start) { free_pages(start, size); }};
}

/// A mapping of its own, which bypasses malloc. That would keep a block once it is freed, and compiling frees many.
struct MappedBlock {
  MappedBlock(size_t size, bool huge) : reservation(size), pages(map_bytes(size, huge)) {}
  std::byte* start() const { return pages.get(); }

  ResourceBudget::Reservation reservation;
  std::shared_ptr<std::byte> pages;
};

/// A part of a slab. It returns its pages when it is freed, since other parts may keep the slab for long.
class SlabBlock {
 public:
  SlabBlock(std::shared_ptr<std::byte> slab, size_t offset, size_t size)
      : reservation_(size), slab_(std::move(slab)), offset_(offset), size_(size) {}
  SlabBlock(const SlabBlock&) = delete;
  SlabBlock& operator=(const SlabBlock&) = delete;
  ~SlabBlock() { discard_pages(start(), size_); }

  std::byte* start() const { return slab_.get() + offset_; }

 private:
  ResourceBudget::Reservation reservation_;
  std::shared_ptr<std::byte> slab_;
  size_t offset_;
  size_t size_;
};

template <typename Block, typename... Arguments>
std::shared_ptr<std::byte> make_block(const Arguments&... arguments) {
  const auto block = std::make_shared<const Block>(arguments...);
  return {block, block->start()};
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  return size >= huge_page_size ? make_block<MappedBlock>(size, true) : make_block<HeapBlock>(size);
}

std::shared_ptr<std::byte> allocate_untouched_bytes(size_t size) {
  constexpr size_t min_mapped_size = size_t{64} << 10;
  return size >= min_mapped_size ? make_block<MappedBlock>(size, size >= huge_page_size) : make_block<HeapBlock>(size);
}

std::shared_ptr<std::byte> HugePageAllocator::allocate(size_t size) {
  constexpr size_t min_size = size_t{32} << 10;
  constexpr size_t slab_size = 16 * huge_page_size;
  if (size < min_size) return allocate_bytes(size);
  if (size > slab_size / 4) {
    std::shared_ptr<std::byte> block = allocate_bytes(size);
    faults_.populate(block.get(), size, block.get() + size);
    return block;
  }
  // The last huge page is half empty on average, which a small model would notice.
  if (std::max(total_ += size, expected_) < 2 * huge_page_size) return allocate_bytes(size);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || slab_used_ + size > slab_size) {
    if (slab) discard_pages(slab.get() + slab_used_, slab_size - slab_used_);
    slab_ = slab = map_bytes(slab_size, true);
    slab_used_ = 0;
  }
  std::shared_ptr<std::byte> block = make_block<SlabBlock>(slab, slab_used_, size);
  const auto taken = static_cast<size_t>(round_up(static_cast<int64_t>(size), buffer_alignment));
  faults_.populate(block.get(), taken, slab.get() + slab_size);
  slab_used_ += taken;
  return block;
}

}  // namespace junco
