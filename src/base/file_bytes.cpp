#include "base/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/buffer.h"
#include "base/fail.h"

namespace junco {
namespace {

[[noreturn]] void fail_to_open(const std::filesystem::path& path) {
  const std::error_code code(errno, std::generic_category());
  fail(ErrorCategory::io, "cannot open {}: {}", path.string(), code.message());
}

}  // namespace

FileBytes FileBytes::map(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_to_open(path);
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });

  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_to_open(path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCategory::io, "{} is {}, not a file", path.string(),
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  FileBytes file;
  file.size_ = static_cast<size_t>(status.st_size);
  if (file.size_ == 0) return file;
  void* address = mmap(nullptr, file.size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail_to_open(path);
  file.data_.reset(static_cast<std::byte*>(address), [size = file.size_](std::byte* start) { munmap(start, size); });
  file.mapped_ = true;
  return file;
}

FileBytes FileBytes::copy(std::span<const std::byte> bytes) {
  FileBytes file;
  file.size_ = bytes.size();
  file.data_ = allocate_bytes(bytes.size());
  std::ranges::copy(bytes, file.data_.get());
  return file;
}

void FileBytes::release_pages() const {
  if (mapped_) madvise(data_.get(), size_, MADV_DONTNEED);
}

}  // namespace junco
