#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace junco {

class MappedFile;

/// The read-only contents of a file, mapped or copied. Copies of this object share them. A mapped file stays locked
/// against writers until it is unmapped; if it is mapped while a model loads, `ModelFiles` takes over the locking.
class FileBytes {
 public:
  FileBytes() = default;
  static FileBytes map(const std::filesystem::path& path);
  static FileBytes copy(std::span<const std::byte> bytes);

  std::span<const std::byte> span() const { return {data_.get(), size_}; }

  /// The bytes `inside` as a file of their own, without a copy.
  FileBytes part(std::span<const std::byte> inside) const { return {{data_, inside.data()}, inside.size(), mapped_}; }

  /// A pointer into the contents that keeps them alive. Each call's result has a use count of its own.
  std::shared_ptr<const std::byte> share(const std::byte* inside) const;

  /// Lets the system drop the mapped pages from this process; they come back when they are next read.
  void release_pages() const;

 private:
  FileBytes(std::shared_ptr<const std::byte> data, size_t size, MappedFile* mapped)
      : data_(std::move(data)), size_(size), mapped_(mapped) {}

  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
  MappedFile* mapped_ = nullptr;
};

}  // namespace junco
