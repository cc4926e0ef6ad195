#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace junco {

/// The read-only contents of a file, mapped or copied. Copies share them.
class FileBytes {
 public:
  static FileBytes map(const std::filesystem::path& path);
  static FileBytes copy(std::span<const std::byte> bytes);

  std::span<const std::byte> span() const { return {data_.get(), size_}; }

  /// A pointer into the contents that keeps them alive.
  std::shared_ptr<const std::byte> share(const std::byte* inside) const { return {data_, inside}; }

  /// Lets the system drop the mapped pages from this process; they come back when they are next read.
  void release_pages() const;

 private:
  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
  bool mapped_ = false;
};

}  // namespace junco
