#include "platform/file.h"

#include <strings.h>

#include <fstream>

#include "platform/paths.h"

namespace junco {

bool has_extension(const std::filesystem::path& path, const char* extension) {
  return strcasecmp(to_utf8(path.extension()).c_str(), extension) == 0;
}

std::string read_file_part(const std::filesystem::path& path, uintmax_t offset, size_t size) {
  std::string part(size, '\0');
  std::ifstream file(path, std::ios::binary);
  part.resize(file.seekg(static_cast<std::streamoff>(offset)).read(part.data(), std::ssize(part)).gcount());
  return part;
}

}  // namespace junco
