#pragma once

#include <cstddef>
#include <memory>

#include "platform/pages.h"

namespace junco {

/// A cache line, and the widest vector.
constexpr size_t buffer_alignment = 64;

/// Allocates `size` aligned, zeroed bytes. Throws a `runtime` error if memory runs out.
std::shared_ptr<std::byte> allocate_bytes(size_t size);

/// The same, but a block of some size takes no memory until it is used, and is returned to the system when it is freed.
std::shared_ptr<std::byte> allocate_untouched_bytes(size_t size);

/// An aligned, zero-initialised array. Copies share the elements.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : bytes_(allocate_bytes(size * sizeof(T))), size_(size) {}

  T* data() const { return reinterpret_cast<T*>(bytes_.get()); }
  T& operator[](size_t index) const { return data()[index]; }
  size_t size() const { return size_; }
  const std::shared_ptr<std::byte>& bytes() const { return bytes_; }

 private:
  std::shared_ptr<std::byte> bytes_;
  size_t size_ = 0;
};

/// Puts long-lived blocks side by side in huge pages. That saves page faults when they are written, and TLB misses
/// whenever they are read. It is not thread-safe.
class HugePageAllocator {
 public:
  /// Says that the blocks will add up to about `bytes`. Otherwise that shows only once they have.
  void expect(size_t bytes) { expected_ = bytes; }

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
