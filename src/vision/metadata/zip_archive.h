#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

struct zip;

namespace junco::vision {

/// A ZIP archive in memory: a model's associated files, or a .task bundle. Other bytes read as an empty archive.
class ZipArchive {
 public:
  explicit ZipArchive(std::vector<uint8_t> bytes);

  std::vector<std::string> names() const;

  /// Throws if the file is damaged or has more than `largest` bytes. Each byte costs the resource budget `cost`.
  std::optional<std::string> read(const std::string& name, uint64_t largest, size_t cost = 1) const;

 private:
  std::vector<uint8_t> bytes_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace junco::vision
