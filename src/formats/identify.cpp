#include "formats/identify.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/tflite/import.h"

namespace junco {
namespace {

std::string_view start_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 512)};
}

}  // namespace

bool has_graph_extension(const std::filesystem::path& file) {
  return file.extension() == ".pb" || file.extension() == ".pbtxt";
}

bool is_keras_file(const std::filesystem::path& file) {
  return file.extension() == ".keras" || file.extension() == ".h5" || file.extension() == ".hdf5";
}

bool is_checkpoint(const std::filesystem::path& file) {
  const std::string extension = file.extension().string();
  return extension == ".ckpt" || extension == ".index" || extension == ".meta" || extension.starts_with(".data-") ||
         file.filename() == "checkpoint";
}

bool is_archive(std::span<const std::byte> bytes) {
  constexpr size_t tar_mark_offset = 257;
  const std::string_view start = start_of(bytes);
  return !tflite::has_signature(bytes) &&
         (start.starts_with("PK\x03\x04") || start.starts_with("\x1f\x8b") || start.find("ustar") == tar_mark_offset);
}

std::string describe_non_model(std::span<const std::byte> bytes, const std::filesystem::path& path) {
  std::string_view start = start_of(bytes);
  if (start.empty()) return "is empty";
  // A binary graph starts with the tag of its first node.
  const bool may_be_graph = has_graph_extension(path) || (start[0] == '\n' && path.extension() != ".tflite");
  // An editor or a server may have put a byte order mark or blank lines in front of text.
  start.remove_prefix(std::min(start.find_first_not_of("\xef\xbb\xbf \t\r\n"), start.size()));
  if (start.starts_with("version https://git-lfs")) return "is a Git LFS pointer, not a model; run `git lfs pull`";
  // The length of a graph's first node may be the byte '<' too, but the tag of the node's name follows it.
  if (start.starts_with('<') && !start.starts_with("<\n"))
    return "is a web page, not a model; download the raw file instead";
  if (start.starts_with("\x89HDF") || is_keras_file(path)) return text("is {}", keras_advice);
  if (is_checkpoint(path)) return text("is part of {}", checkpoint_advice);
  if (is_archive(bytes)) return "is a ZIP archive or a tar file; load it by its path";
  if (may_be_graph) return {};
  if (bytes.size() < 8) return "is truncated: it is too short to be a model";
  return "is not a .tflite model: it lacks the identifier TFL3";
}

}  // namespace junco
