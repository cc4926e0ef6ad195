// Windows cannot truncate or replace a file while it is mapped. So the file stays open, and closed to writers, for as
// long as this object lives, and there is nothing to lock or to check.

#include "platform/mapped_file.h"

#include <windows.h>

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "platform/pages.h"
#include "platform/paths.h"
#include "platform/windows/errors.h"

namespace junco {

// Delegating makes the destructor run if the body throws.
MappedFile::MappedFile(const std::filesystem::path& path) : MappedFile() {
  path_ = path;
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    fail(ErrorCategory::io, "{} is a folder, not a file", to_utf8(path));
  }
  HANDLE file = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_SHARING_VIOLATION) {
    fail(ErrorCategory::io, "cannot open {}: a program has it open for writing; close it there first", to_utf8(path));
  }
  if (file == INVALID_HANDLE_VALUE) fail_to("open");
  handle_ = file;
  if (GetFileType(file) != FILE_TYPE_DISK)
    fail(ErrorCategory::io, "{} is a pipe or a device, not a file", to_utf8(path));
  LARGE_INTEGER size{};
  if (!GetFileSizeEx(file, &size)) fail_to("open");
  size_ = static_cast<size_t>(size.QuadPart);
  if (size_ == 0) return;
  const std::unique_ptr<void, decltype(&CloseHandle)> mapping(
      CreateFileMappingW(file, nullptr, PAGE_WRITECOPY, 0, 0, nullptr), CloseHandle);
  if (mapping == nullptr) fail_to("open");
  start_ = static_cast<std::byte*>(MapViewOfFile(mapping.get(), FILE_MAP_COPY, 0, 0, 0));
  if (start_ == nullptr) fail_to("open");
}

MappedFile::~MappedFile() {
  if (start_ != nullptr) UnmapViewOfFile(start_);
  if (handle_ != nullptr) CloseHandle(handle_);
}

void MappedFile::lock() {}

void MappedFile::unlock() {}

void MappedFile::check() const {}

// Writing a byte back makes its page private, so that it outlasts even a drive that is unplugged.
void MappedFile::keep(std::span<const std::byte> part) {
  if (part.empty()) return;
  const auto first = static_cast<size_t>(part.data() - start_);
  for (size_t offset = first - first % page_size(); offset < first + part.size(); offset += page_size()) {
    volatile std::byte& byte = start_[offset];
    byte = byte;
  }
}

void MappedFile::copy_out(std::span<const std::byte> part, std::byte* to) const { std::ranges::copy(part, to); }

void MappedFile::release_pages() { release_pages(span()); }

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::release_pages(std::span<const std::byte> part) const {
  if (!part.empty()) VirtualUnlock(start_ + (part.data() - start_), part.size());
}

void MappedFile::fail_to(const char* action) const {
  const std::string reason = windows_message(GetLastError());
  fail(ErrorCategory::io, "cannot {} {}: {}", action, to_utf8(path_), reason);
}

}  // namespace junco
