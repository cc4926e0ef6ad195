#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "platform/file.h"

namespace junco {
namespace {

int64_t or_negated_errno(int64_t result) { return result < 0 ? -errno : result; }

}  // namespace

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::open_for_update(const std::filesystem::path& path) { return File(open(path.c_str(), O_RDWR | O_CLOEXEC)); }

int64_t File::size() const { return or_negated_errno(lseek(descriptor_, 0, SEEK_END)); }
int64_t File::truncate(int64_t size) const { return or_negated_errno(ftruncate(descriptor_, size)); }
int64_t File::sync() const { return or_negated_errno(fdatasync(descriptor_)); }

int64_t File::read_at(int64_t offset, std::span<uint8_t> bytes) const {
  return or_negated_errno(pread(descriptor_, bytes.data(), bytes.size(), offset));
}

int64_t File::write_at(int64_t offset, std::span<const uint8_t> bytes) const {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0) return -errno;
    done += count;
  }
  return std::ssize(bytes);
}

std::optional<FileId> file_id(const std::filesystem::path& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0) return FileId(status.st_dev, status.st_ino);
  return std::nullopt;
}

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

bool is_standard_output(const std::filesystem::path& path) {
  struct stat status {};
  return fstat(STDOUT_FILENO, &status) == 0 && file_id(path) == FileId(status.st_dev, status.st_ino);
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

void discard_stdout() {
  __fpurge(stdout);
  std::clearerr(stdout);
}

}  // namespace junco
