#include "formats/identify.h"

#include <algorithm>

namespace junco {

std::string_view describe_non_model(std::span<const std::byte> bytes) {
  std::string_view start(reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 512));
  if (start.empty()) return "is empty";
  if (start.starts_with("PK\x03\x04"))
    return "is a ZIP archive, not a model; unpack it and use the .tflite file inside";
  if (start.starts_with("\x1f\x8b")) return "is compressed with gzip, not a model; unpack it first";
  if (start.starts_with("\x89HDF")) return "is a Keras HDF5 file; convert it to .tflite first";
  // An editor or a server may have put a byte order mark or blank lines in front of text.
  start.remove_prefix(std::min(start.find_first_not_of("\xef\xbb\xbf \t\r\n"), start.size()));
  if (start.starts_with("version https://git-lfs")) return "is a Git LFS pointer, not a model; run `git lfs pull`";
  if (start.starts_with('<')) return "is a web page, not a model; download the raw file instead";
  if (bytes.size() < 8) return "is truncated: it is too short to be a model";
  return "is not a .tflite model: it lacks the identifier TFL3";
}

}  // namespace junco
