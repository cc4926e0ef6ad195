#pragma once

#include <filesystem>

namespace junco {

/// Throws if `path` is a write-protected file. `rename` ignores the file's mode, and so does root.
void require_writable(const std::filesystem::path& path);

/// A temporary file that atomically replaces `target` on `commit`, and is otherwise removed. Where the file system
/// allows, it has no name until then, so not even a killed process leaves it behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path target);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// The path to open for writing.
  const std::filesystem::path& path() const { return path_; }

  /// The new file inherits the old one's mode and, as far as permissions allow, its owner and group. On Windows it
  /// gets its folder's permissions.
  void commit();

  /// Throws "cannot write TARGET", with the reason in `errno`.
  [[noreturn]] void fail_to_write() const;

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // The temporary name, in the target's folder.
  int descriptor_ = -1;              // -1 if the target is written directly, or after `commit`.
};

}  // namespace junco
