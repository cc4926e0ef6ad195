#include "base/buffer.h"

#include <cstdlib>

#include "base/fail.h"

namespace junco {

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  // calloc, unlike aligned_alloc and memset, leaves fresh pages untouched until they are used.
  size_t space = size + buffer_alignment;
  const std::shared_ptr<void> block(space > size ? std::calloc(space, 1) : nullptr, std::free);
  if (!block) fail(ErrorCategory::runtime, "out of memory: cannot allocate {} bytes", size);
  void* start = block.get();
  return {block, static_cast<std::byte*>(std::align(buffer_alignment, size, start, space))};
}

}  // namespace junco
