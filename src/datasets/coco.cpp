// COCO's JSON annotations.

#include <nlohmann/json.hpp>

#include "datasets/dataset.h"

namespace junco::datasets {
namespace {

/// The file does not say where its pictures are, so this tries the usual places for the first of them.
std::filesystem::path picture_folder(const std::filesystem::path& file, const std::string& picture) {
  const std::string stem = file.stem();
  const std::string split = stem.substr(stem.rfind('_') + 1);
  const std::filesystem::path beside = file.parent_path();
  for (const std::filesystem::path& root : {beside, beside / ".."}) {
    for (const std::string& folder :
         {split, "images/" + split, std::string("images"), std::string("data"), std::string()}) {
      if (std::error_code ignored; std::filesystem::exists(root / folder / picture, ignored)) return root / folder;
    }
  }
  fail(ErrorCategory::io, "{} lists {}, which is not beside it, nor in a folder {} or images there or one level up",
       file.string(), picture, split);
}

}  // namespace

Dataset read_coco(const std::filesystem::path& file) try {
  using nlohmann::json;
  const json root = json::parse(read_text(file));
  Dataset dataset;
  for (const json& category : root.at("categories")) dataset.categories[category.at("id")] = category.value("name", "");
  // pycocotools goes by id, and that order breaks ties between scores.
  std::map<json, Example> by_id;
  std::filesystem::path folder;
  for (const json& image : root.at("images")) {
    std::string name = image.at("file_name");
    std::ranges::replace(name, '\\', '/');
    if (by_id.empty()) folder = picture_folder(file, name);
    if (!by_id
             .try_emplace(image.at("id"),
                          Example{folder / name, {}, {image.value("width", 0), image.value("height", 0)}})
             .second)
      refuse("{} has two images with the id {}", file.string(), image.at("id").dump());
  }
  for (const json& annotation : root.at("annotations")) {
    const auto example = by_id.find(annotation.at("image_id"));
    const int category = annotation.at("category_id");
    if (example == by_id.end() || !dataset.categories.contains(category))
      refuse("{} has an annotation for image {} and category {}, but does not list both", file.string(),
             annotation.at("image_id").dump(), category);
    const json crowd = annotation.value("iscrowd", json(0));
    example->second.annotations.push_back({category, annotation.at("bbox"), crowd == 1 || crowd == true});
  }
  for (auto& [id, example] : by_id) dataset.examples.push_back(std::move(example));
  return dataset;
} catch (const nlohmann::json::exception& error) {
  const std::string_view cause = error.what();
  refuse("{} is not in COCO's format: {}", file.string(), cause.substr(cause.find(']') + 2));
}

}  // namespace junco::datasets
