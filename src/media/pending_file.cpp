#include "media/pending_file.h"

#include <random>

#include "base/fail.h"

namespace junco::media {

PendingFile::PendingFile(std::filesystem::path target) : target_(std::move(target)) {
  std::error_code ignored;
  // Renaming would replace a device or a pipe, or a link in place of its file.
  if (std::filesystem::is_other(target_, ignored)) {
    temporary_ = target_;
    return;
  }
  if (std::filesystem::exists(target_, ignored)) target_ = std::filesystem::canonical(target_, ignored);
  temporary_ = target_.parent_path() / text(".junco-{:08x}.part", std::random_device()());
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(temporary_.c_str(), "wxe"), std::fclose);
  if (!file) fail_to_write();
}

PendingFile::~PendingFile() {
  if (temporary_ != target_) std::remove(temporary_.c_str());
}

void PendingFile::commit() {
  if (temporary_ != target_ && std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write();
  temporary_ = target_;
}

void PendingFile::fail_to_write() const {
  const std::error_code code(errno, std::generic_category());
  fail(ErrorCategory::io, "cannot write {}: {}", target_.string(), code.message());
}

}  // namespace junco::media
