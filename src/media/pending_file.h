#pragma once

#include <filesystem>

namespace junco::media {

/// A temporary file beside `target`, which replaces that on `commit` and is otherwise removed.
class PendingFile {
 public:
  explicit PendingFile(std::filesystem::path target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  const std::filesystem::path& path() const { return temporary_; }
  void commit();

  /// Throws for the target, with `errno`'s cause.
  [[noreturn]] void fail_to_write() const;

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
};

}  // namespace junco::media
