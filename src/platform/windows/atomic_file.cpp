#include "platform/atomic_file.h"

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>
#include <windows.h>

#include <random>
#include <utility>

#include "base/fail.h"
#include "platform/paths.h"
#include "platform/windows/errors.h"

namespace junco {

void require_writable(const std::filesystem::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_READONLY) != 0) {
    fail(ErrorCategory::io, "cannot write {}: it is read-only; name another file, or change that", to_utf8(path));
  }
}

AtomicFile::AtomicFile(std::filesystem::path target) : target_(std::move(target)) {
  require_writable(target_);
  // Renaming must not replace the link itself.
  if (std::error_code ignored; std::filesystem::is_symlink(target_, ignored)) {
    target_ = std::filesystem::weakly_canonical(target_, ignored);
  }
  path_ = temporary_ = target_.parent_path() / text(".junco-{:08x}.part", std::random_device()());
  descriptor_ = _wopen(temporary_.c_str(), _O_CREAT | _O_EXCL | _O_WRONLY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
  if (descriptor_ < 0) fail_to_write();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  _close(descriptor_);
  DeleteFileW(temporary_.c_str());
}

void AtomicFile::commit() {
  if (descriptor_ < 0) return;
  _close(std::exchange(descriptor_, -1));  // An open file cannot be renamed.
  if (MoveFileExW(temporary_.c_str(), target_.c_str(), MOVEFILE_REPLACE_EXISTING)) return;
  const std::string reason = windows_message(GetLastError());
  DeleteFileW(temporary_.c_str());
  fail(ErrorCategory::io, "cannot write {}: {}", to_utf8(target_), reason);
}

void AtomicFile::fail_to_write() const {
  const std::error_code code(errno, std::generic_category());
  fail(ErrorCategory::io, "cannot write {}: {}", to_utf8(target_), code.message());
}

}  // namespace junco
