#include "base/file_bytes.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/resource_budget.h"
#include "platform/mapped_file.h"
#include "platform/paths.h"

namespace junco {

FileBytes FileBytes::map(const std::filesystem::path& path) {
  const auto mapped = std::make_shared<MappedFile>(path);
  ResourceBudget::add_mapping({to_utf8(path), mapped});
  return {{mapped, mapped->span().data()}, mapped->span().size(), mapped.get()};
}

FileBytes FileBytes::copy(std::span<const std::byte> bytes) {
  const std::shared_ptr<std::byte> copy = allocate_bytes(bytes.size());
  std::ranges::copy(bytes, copy.get());
  return {copy, bytes.size(), nullptr};
}

std::shared_ptr<const std::byte> FileBytes::share(const std::byte* inside) const {
  if (mapped_ == nullptr) return {data_, inside};
  return {std::make_shared<std::shared_ptr<const std::byte>>(data_), inside};
}

void FileBytes::release_pages() const {
  if (mapped_ != nullptr) mapped_->release_pages();
}

}  // namespace junco
