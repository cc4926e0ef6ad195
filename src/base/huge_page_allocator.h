#pragma once

#include <cstddef>
#include <memory>

#include "platform/pages.h"

namespace junco {

/// Puts long-lived blocks side by side in huge pages. That saves page faults when they are written, and TLB misses
/// whenever they are read. It is not thread-safe.
class HugePageAllocator {
 public:
  /// Says that the blocks will add up to about `bytes`. Otherwise that shows only once they have.
  void expect(size_t bytes) { expected_ = bytes; }

  /// Whether a block of this size may lie beside others. The room of such a block is not used again once it is freed.
  static bool may_share_pages(size_t size);

  /// As `allocate_bytes`, which it uses where sharing huge pages would not pay.
  std::shared_ptr<std::byte> allocate(size_t size);

 private:
  std::weak_ptr<std::byte> slab_;
  size_t slab_used_ = 0;
  size_t total_ = 0;
  size_t expected_ = 0;
  // Huge pages make every run a few percent faster, which is worth some wait.
  HugePageFaults faults_{std::chrono::milliseconds(150)};
};

}  // namespace junco
