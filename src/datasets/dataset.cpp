#include "datasets/dataset.h"

#include <algorithm>

#include "junco/media.h"
#include "platform/file.h"

namespace junco::datasets {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code problem;
  for (fs::directory_iterator next(folder, problem); !problem && next != fs::directory_iterator();
       next.increment(problem)) {
    if (!is_hidden(next->path())) entries.push_back(next->path());
  }
  if (problem) fail(ErrorCategory::io, "cannot list {}: {}", folder.string(), problem.message());
  std::ranges::sort(entries);
  return entries;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// The folder of the validation split, if this one holds splits, and otherwise itself.
fs::path validation_split(const fs::path& folder) {
  for (const char* name : {"val", "valid", "validation", "val2017", "test"}) {
    const bool has_splits =
        is_folder(folder / "train") || is_folder(folder / "train2017") || entries_of(folder).size() == 1;
    if (has_splits && is_folder(folder / name)) return folder / name;
  }
  return folder;
}

}  // namespace

std::string read_text(const fs::path& path) {
  std::error_code problem;
  const uintmax_t size = fs::file_size(path, problem);
  std::string bytes = problem ? "" : read_file_part(path, 0, size);
  if (bytes.size() != size)
    fail(ErrorCategory::io, "cannot read {}{}", path.string(), problem ? ": " + problem.message() : "");
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    refuse("{} is UTF-16; save it as UTF-8", path.string());
  return bytes.starts_with("\xef\xbb\xbf") ? bytes.substr(3) : bytes;
}

std::vector<fs::path> pictures_in(const fs::path& folder) {
  std::vector<fs::path> pictures;
  for (const fs::path& entry : entries_of(folder)) {
    std::error_code ignored;
    if (!is_folder(entry)) {
      if (has_image_extension(entry)) pictures.push_back(entry);
    } else if (!fs::is_symlink(entry, ignored)) {
      std::ranges::move(pictures_in(entry), std::back_inserter(pictures));
    }
  }
  return pictures;
}

Dataset read_class_folders(const fs::path& folder) {
  Dataset dataset;
  for (const fs::path& entry : entries_of(validation_split(folder))) {
    if (!is_folder(entry)) continue;
    const auto category = static_cast<int>(dataset.categories.size());
    dataset.categories[category] = entry.filename();
    for (fs::path& picture : pictures_in(entry)) dataset.examples.push_back({std::move(picture), {{category}}});
  }
  if (dataset.examples.empty())
    refuse("{} should hold a folder of pictures for each class, but holds none", folder.string());
  return dataset;
}

Dataset read_detection_dataset(const fs::path& path) {
  if (!is_folder(path)) return has_extension(path, ".json") ? read_coco(path) : read_yolo(path);
  const auto files_like = [](const fs::path& folder, const auto& suits) {
    std::vector<fs::path> files = is_folder(folder) ? entries_of(folder) : std::vector<fs::path>();
    std::erase_if(files, [&](const fs::path& file) { return !suits(file); });
    return files;
  };
  const auto mentions = [](const fs::path& file, const char* word) {
    return read_text(file).find(word) != std::string::npos;
  };
  const auto is_yolo = [&](const fs::path& file) {
    return (has_extension(file, ".yaml") || has_extension(file, ".yml")) && mentions(file, "names");
  };
  const auto is_coco = [&](const fs::path& file) { return has_extension(file, ".json") && mentions(file, "\"bbox\""); };
  const auto is_cocos_own = [](const fs::path& file) { return file.filename().string().starts_with("instances_val"); };
  std::vector<fs::path> found = files_like(path, is_yolo);
  if (found.empty()) found = files_like(path / "annotations", is_cocos_own);
  for (const fs::path& folder : {path, path / "annotations", validation_split(path)}) {
    if (found.empty()) found = files_like(folder, is_coco);
  }
  if (found.size() > 1)
    refuse("{} holds both {} and {}; name the one to use", path.string(), found[0].string(), found[1].string());
  if (!found.empty()) return read_detection_dataset(found[0]);
  return read_yolo(is_folder(path / "images") ? validation_split(path / "images") : validation_split(path));
}

}  // namespace junco::datasets
