#pragma once

// Open files, file identities and the standard streams. Only `has_extension` and `read_file_part` exist on every
// platform. The rest serves the media library and the command, which are built only for Linux.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace junco {

/// Owns a file descriptor.
class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// Opens an existing file for reading and writing. On failure the result is false and `errno` is set.
  static File open_for_update(const std::filesystem::path& path);

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  /// A path that opens this file even after it was renamed or removed.
  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

  // These return a negated `errno` on failure, as FFmpeg's functions do.
  int64_t size() const;
  int64_t read_at(int64_t offset, std::span<uint8_t> bytes) const;
  int64_t write_at(int64_t offset, std::span<const uint8_t> bytes) const;
  int64_t truncate(int64_t size) const;
  int64_t sync() const;

 private:
  int descriptor_;
};

/// A file's device and inode, which are the same under all of its names.
using FileId = std::pair<uint64_t, uint64_t>;

/// Follows symbolic links. Empty if there is no such file.
std::optional<FileId> file_id(const std::filesystem::path& path);

/// Whether the path ends in `extension`, such as ".png", in either case.
bool has_extension(const std::filesystem::path& path, const char* extension);

/// Up to `size` bytes from `offset` on; fewer if the file ends first or cannot be read.
std::string read_file_part(const std::filesystem::path& path, uintmax_t offset, size_t size);

/// Opens /dev/null in place of each closed standard stream. Otherwise the next file to be opened would get that
/// stream's descriptor, and with it everything that is printed.
void reserve_standard_streams();

bool is_standard_output(const std::filesystem::path& path);
bool stderr_is_terminal();

/// Drops what stdout has buffered, and clears its error flag.
void discard_stdout();

}  // namespace junco
