#include "platform/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <utility>

#include "base/fail.h"

namespace junco {
namespace {

/// Follows symbolic links, whether or not the final file exists. Empty if they lead to an open descriptor, as
/// /dev/stdout does: its holder would not see a new file under the same name.
std::filesystem::path resolve_links(std::filesystem::path path) {
  constexpr int max_links = 40;
  std::error_code ignored;
  for (int count = 0; std::filesystem::is_symlink(path, ignored); ++count) {
    const std::filesystem::path folder = std::filesystem::canonical(path.parent_path() / ".", ignored);
    if (count == max_links || folder.string().starts_with("/proc/")) return {};
    path = folder / std::filesystem::read_symlink(path, ignored);
  }
  return path;
}

}  // namespace

void require_writable(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  if ((status.st_mode & 0222) == 0 || (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES)) {
    fail(ErrorCategory::io, "cannot write {}: it is write-protected; name another file, or change its mode",
         path.string());
  }
}

AtomicFile::AtomicFile(std::filesystem::path target) : target_(std::move(target)), path_(target_) {
  require_writable(target_);
  std::error_code ignored;
  // Renaming must not replace a device, a pipe or the link itself.
  const std::filesystem::path file = resolve_links(target_);
  if (file.empty() || std::filesystem::is_other(file, ignored)) return;
  target_ = file;
  temporary_ = file.parent_path() / text(".junco-{:08x}.part", std::random_device()());
  const mode_t mode = std::filesystem::exists(file, ignored) ? 0600 : 0666;
#ifdef O_TMPFILE
  if (std::filesystem::exists("/proc/self/fd", ignored)) {
    descriptor_ = open((file.parent_path() / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
#endif
  path_ = descriptor_ >= 0 ? std::filesystem::path(text("/proc/self/fd/{}", descriptor_)) : temporary_;
  if (descriptor_ < 0) descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor_ < 0) fail_to_write();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::commit() {
  if (descriptor_ < 0) return;
  if (path_ != temporary_ && linkat(AT_FDCWD, path_.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_to_write();
  }
  // Failures are ignored: only root may change a file's owner, and file systems such as FAT have no modes.
  if (struct stat old{}; stat(target_.c_str(), &old) == 0) {
    if (fchown(descriptor_, old.st_uid, old.st_gid) != 0) std::ignore = fchown(descriptor_, geteuid(), old.st_gid);
    fchmod(descriptor_, old.st_mode & 0777);
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write();
  close(std::exchange(descriptor_, -1));
}

void AtomicFile::fail_to_write() const {
  const std::error_code code(errno, std::generic_category());
  fail(ErrorCategory::io, "cannot write {}: {}", target_.string(), code.message());
}

}  // namespace junco
