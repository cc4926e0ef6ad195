#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

namespace junco {

/// A memory-mapped file that is safe against other writers. Rewriting a file changes a plain mapping or makes it fault,
/// so a page may be read only while the file is locked, or after `keep` has copied it. Addresses never change.
///
/// It is not thread-safe.
class MappedFile {
 public:
  /// The file starts out locked.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> span() const { return {start_, size_}; }
  bool contains(const std::byte* address) const { return address >= start_ && address < start_ + size_; }

  /// Takes a read lease, so a process that opens the file for writing waits until `unlock`. Where no lease is granted,
  /// as for another user's file or on macOS, the pages are copied until `release_pages`. Throws if the file
  /// has changed. On Windows the file is always locked.
  void lock();
  void unlock();

  /// Throws if the file has changed since it was opened, unless every page has been kept.
  void check() const;

  /// `keep` replaces the pages of `part` with copies for good. Neither needs a lock; both throw if the file changed.
  void keep(std::span<const std::byte> part);
  void copy_out(std::span<const std::byte> part, std::byte* to) const;

  /// Lets the system drop the pages that are not kept.
  void release_pages();

  /// The same for `part` alone, which stays readable. It does nothing while the pages are copies.
  void release_pages(std::span<const std::byte> part) const;

 private:
  MappedFile() = default;
  [[noreturn]] void fail_to(const char* action) const;

  std::filesystem::path path_;
  std::byte* start_ = nullptr;
  size_t size_ = 0;

#ifdef _WIN32
  void* handle_ = nullptr;
#else
  /// Calls `visit(offset, size)` for each run of pages in `part` that have not been kept.
  template <typename Visit>
  void for_each_unkept(std::span<const std::byte> part, const Visit& visit) const;

  void replace_with_copy(size_t offset, size_t size);
  size_t hash_sample() const;
  void read_at(size_t offset, std::span<std::byte> to) const;
  [[noreturn]] void fail_as_changed() const;

  int descriptor_ = -1;
  std::pair<int64_t, int64_t> modified_;  // When it was opened, in seconds and nanoseconds.
  size_t sample_hash_ = 0;
  std::vector<bool> kept_;  // By page.
  size_t unkept_count_ = 0;
  bool is_locked_ = false;
  enum class Pages { mapped, mixed, copied } pages_ = Pages::mapped;  // The state of the pages that are not kept.
#endif
};

}  // namespace junco
