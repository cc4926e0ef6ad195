#include "base/scratch.h"

#include "base/arithmetic.h"

namespace junco {

std::byte* Scratch::take_bytes(size_t size) {
  const size_t start = used_;
  const size_t end = start + round_up(static_cast<int64_t>(size), buffer_alignment);
  if (end > block_.size() || block_.data() == nullptr) {
    outgrown_.push_back(block_);
    // Pages that are never touched cost nothing, so grow generously.
    block_ = Buffer<std::byte>(2 * end);
  }
  used_ = end;
  return block_.data() + start;
}

void Scratch::release_to(size_t used) {
  used_ = used;
  if (used == 0) outgrown_.clear();
}

}  // namespace junco
