#pragma once

#include <cstddef>
#include <memory>

namespace junco {

/// A cache line, and the widest vector.
constexpr size_t buffer_alignment = 64;

/// Allocates `size` aligned, zeroed bytes. Throws a `runtime` error if memory runs out.
std::shared_ptr<std::byte> allocate_bytes(size_t size);

/// The same, but a block of some size takes no memory until it is used, and is returned to the system when it is freed.
std::shared_ptr<std::byte> allocate_untouched_bytes(size_t size);

/// Zeroed pages straight from the system. They are not counted against the `ResourceBudget`.
std::shared_ptr<std::byte> map_bytes(size_t size, bool huge);

/// A pointer to the `start()` of a new `Block`, which it keeps alive.
template <typename Block, typename... Arguments>
std::shared_ptr<std::byte> make_block(const Arguments&... arguments) {
  const auto block = std::make_shared<const Block>(arguments...);
  return {block, block->start()};
}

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

}  // namespace junco
