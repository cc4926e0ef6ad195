#include "vision/metadata/zip_archive.h"

#include <zip.h>

#include "base/fail.h"
#include "base/resource_budget.h"

namespace junco::vision {

ZipArchive::ZipArchive(std::vector<uint8_t> bytes) : bytes_(std::move(bytes)), archive_(nullptr, zip_discard) {
  if (bytes_.empty()) return;
  zip_source_t* source = zip_source_buffer_create(bytes_.data(), bytes_.size(), 0, nullptr);
  if (source == nullptr) return;
  archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
  if (!archive_) zip_source_free(source);
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  for (zip_int64_t index = 0; archive_ && index < zip_get_num_entries(archive_.get(), 0); ++index) {
    if (const char* name = zip_get_name(archive_.get(), index, 0)) names.emplace_back(name);
  }
  return names;
}

std::optional<std::string> ZipArchive::read(const std::string& name, uint64_t largest, size_t cost) const {
  zip_stat_t entry;
  if (!archive_ || zip_stat(archive_.get(), name.c_str(), 0, &entry) != 0) return std::nullopt;
  require(entry.size <= largest, "its attachment {} has {} bytes", name, entry.size);
  ResourceBudget::spend(static_cast<double>(entry.size * cost));
  std::string bytes(entry.size, '\0');
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive_.get(), entry.index, 0),
                                                               zip_fclose);
  // libzip compares the checksum only when it reaches the end.
  char beyond = 0;
  require(file && zip_fread(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes) &&
              zip_fread(file.get(), &beyond, 1) == 0,
          "its attachment {} is damaged", name);
  return bytes;
}

}  // namespace junco::vision
