#include "base/buffer.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/fail.h"

namespace junco {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

/// malloc would keep such a block once it is freed, as the many that compiling uses for a moment are.
std::shared_ptr<void> map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  return {pages, [size](void* start) { munmap(start, size); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  const bool is_large = size >= huge_page;
  const size_t alignment = is_large ? huge_page : buffer_alignment;
  size_t space = size + alignment;
  std::shared_ptr<void> block;
  // calloc, unlike aligned_alloc and memset, leaves fresh pages untouched until they are used.
  if (space > size) block = is_large ? map_pages(space) : std::shared_ptr<void>(std::calloc(space, 1), std::free);
  if (!block) fail(ErrorCategory::runtime, "out of memory: cannot allocate {} bytes", size);
  void* start = block.get();
  std::align(alignment, size, start, space);
  // One fault then does for 512. The last part is left out, since a huge page would round it up.
  if (is_large) madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
  return {block, static_cast<std::byte*>(start)};
}

}  // namespace junco
