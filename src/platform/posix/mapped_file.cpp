#include "platform/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "base/fail.h"
#include "platform/pages.h"
#include "platform/posix/remapping.h"

namespace junco {
namespace {

std::pair<int64_t, int64_t> modified_time(const struct stat& file) {
  const timespec time = modification_time(file);
  return {time.tv_sec, time.tv_nsec};
}

/// Pages that are quick to fill and can then be moved to `target`, or null.
void* allocate_pages_for(const std::byte* target, size_t size) {
  if (size < huge_page_size) return allocate_pages(size);
  size += -size % page_size();
  // Huge pages survive the move only if both addresses are aligned alike. At each end, even one that is half used takes
  // a fraction of the time of small pages. Linux takes the unused part back when it needs memory.
  const auto address = reinterpret_cast<uintptr_t>(target);
  const auto margin = [](uintptr_t distance) { return distance <= huge_page_size / 2 ? distance : 0; };
  const size_t before = margin(address % huge_page_size);
  const size_t after = margin(-(address + size) % huge_page_size);
  const size_t total = before + size + after;
  auto* pages = static_cast<std::byte*>(allocate_huge_pages(total, (address - before) % huge_page_size));
  if (pages == nullptr) return nullptr;
  // What stays of a file is mostly embedding tables, whose lookups gain nothing from huge pages.
  HugePageFaults(std::chrono::milliseconds(0)).populate({pages, total}, {pages, total});
  if (before > 0) free_pages(pages, before);
  if (after > 0) free_pages(pages + before + size, after);
  return pages + before;
}

}  // namespace

// Delegating makes the destructor run if the body throws.
MappedFile::MappedFile(const std::filesystem::path& path) : MappedFile() {
  path_ = path;
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_to("open");
  is_locked_ = true;
  const bool has_lease = take_read_lease(descriptor_);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_to("open");
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCategory::io, "{} is {}, not a file", path_.string(),
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  size_ = static_cast<size_t>(status.st_size);
  modified_ = modified_time(status);
  if (size_ == 0) return;
  void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (address == MAP_FAILED) fail_to("open");
  start_ = static_cast<std::byte*>(address);
  kept_.resize(unkept_count_ = (size_ - 1) / page_size() + 1);
  sample_hash_ = hash_sample();
  if (!has_lease) lock();
}

MappedFile::~MappedFile() {
  if (descriptor_ < 0) return;
  unlock();
  if (start_ != nullptr) munmap(start_, size_);
  close(descriptor_);
}

template <typename Visit>
void MappedFile::for_each_unkept(std::span<const std::byte> part, const Visit& visit) const {
  if (part.empty()) return;
  const auto offset = static_cast<size_t>(part.data() - start_);
  const size_t end = (offset + part.size() - 1) / page_size() + 1;
  for (size_t page = offset / page_size(); page < end; ++page) {
    const size_t first = page;
    while (page < end && !kept_[page]) ++page;
    if (page > first) visit(first * page_size(), std::min(page * page_size(), size_) - first * page_size());
  }
}

void MappedFile::lock() {
  is_locked_ = true;
  const bool is_stable = unkept_count_ == 0 || pages_ == Pages::copied || take_read_lease(descriptor_);
  check();
  if (is_stable) return;
  pages_ = Pages::mixed;
  for_each_unkept(span(), [&](size_t offset, size_t size) { replace_with_copy(offset, size); });
  pages_ = Pages::copied;
}

void MappedFile::unlock() {
  // Closing would not end the lease while a forked process has the descriptor too.
  if (is_locked_) end_read_lease(descriptor_);
  is_locked_ = false;
}

// The ctime is no use here: it also changes when the file is renamed over, which is harmless. A copy over the file can
// preserve both size and mtime, so a hash of sampled contents is compared too.
void MappedFile::check() const {
  if (unkept_count_ == 0) return;
  struct stat now {};
  if (fstat(descriptor_, &now) != 0) fail_to("read");
  if (static_cast<size_t>(now.st_size) != size_ || modified_time(now) != modified_ || hash_sample() != sample_hash_) {
    fail_as_changed();
  }
}

size_t MappedFile::hash_sample() const {
  constexpr size_t pieces = 8;
  constexpr size_t piece_size = 1024;
  std::string bytes(std::min(size_, pieces * piece_size), '\0');
  const std::span<std::byte> buffer = std::as_writable_bytes(std::span(bytes));
  if (bytes.size() == size_) read_at(0, buffer);
  for (size_t piece = 0; bytes.size() < size_ && piece < pieces; ++piece) {
    read_at((size_ - piece_size) / (pieces - 1) * piece, buffer.subspan(piece * piece_size, piece_size));
  }
  return std::hash<std::string>()(bytes);
}

void MappedFile::keep(std::span<const std::byte> part) {
  for_each_unkept(part, [&](size_t offset, size_t size) {
    if (pages_ != Pages::copied) replace_with_copy(offset, size);
    const size_t count = (size - 1) / page_size() + 1;
    std::fill_n(kept_.begin() + static_cast<ptrdiff_t>(offset / page_size()), count, true);
    unkept_count_ -= count;
  });
}

// Copy-on-write is not enough: truncating the file discards even the copied pages of a private mapping.
void MappedFile::replace_with_copy(size_t offset, size_t size) {
  if (pages_ == Pages::mapped) madvise(start_ + offset, size, MADV_DONTNEED);
  void* pages = allocate_pages_for(start_ + offset, size);
  if (pages == nullptr) fail_to("read");
  const auto unmap = [size](void* start) { munmap(start, size); };
  std::unique_ptr<void, decltype(unmap)> copy(pages, unmap);
  populate_pages(pages, size);
  read_at(offset, {static_cast<std::byte*>(pages), size});
  check();
  // Other threads may be reading these addresses.
  if (!move_pages(pages, size, start_ + offset)) fail_to("read");
  std::ignore = copy.release();
}

void MappedFile::copy_out(std::span<const std::byte> part, std::byte* to) const {
  bool is_in_memory = true;
  for_each_unkept(part, [&](size_t /*offset*/, size_t /*size*/) { is_in_memory = pages_ == Pages::copied; });
  if (is_in_memory) {
    std::ranges::copy(part, to);
    return;
  }
  read_at(static_cast<size_t>(part.data() - start_), {to, part.size()});
  check();
}

void MappedFile::release_pages() {
  if (pages_ != Pages::mapped && is_locked_) return;
  for_each_unkept(span(), [&](size_t offset, size_t size) {
    if (pages_ == Pages::mapped) {
      madvise(start_ + offset, size, MADV_DONTNEED);
    } else if (mmap(start_ + offset, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor_,
                    static_cast<off_t>(offset)) == MAP_FAILED) {
      fail_to("read");
    }
  });
  pages_ = Pages::mapped;
}

void MappedFile::release_pages(std::span<const std::byte> part) const {
  if (pages_ != Pages::mapped) return;
  for_each_unkept(part, [&](size_t offset, size_t size) { madvise(start_ + offset, size, MADV_DONTNEED); });
}

void MappedFile::read_at(size_t offset, std::span<std::byte> to) const {
  for (size_t done = 0; done < to.size();) {
    const ssize_t count = pread(descriptor_, &to[done], to.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) fail_as_changed();
    if (count < 0 && errno != EINTR) fail_to("read");
    done += std::max<ssize_t>(count, 0);
  }
}

void MappedFile::fail_as_changed() const {
  fail(ErrorCategory::io, "the file {} has changed since it was opened; load the model again", path_.string());
}

void MappedFile::fail_to(const char* action) const {
  const std::error_code code(errno, std::generic_category());
  fail(ErrorCategory::io, "cannot {} {}: {}", action, path_.string(), code.message());
}

}  // namespace junco
