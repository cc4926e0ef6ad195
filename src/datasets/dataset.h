#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/fail.h"
#include "junco/image.h"

namespace junco::datasets {

struct Annotation {
  int category = 0;
  std::array<double, 4> box = {};  ///< Left, top, width and height.
  bool is_crowd = false;
};

struct Example {
  std::filesystem::path picture;
  std::vector<Annotation> annotations = {};  ///< For a classifier, one without a box.
  Size size = {};  ///< What the boxes are measured in: 1 by 1 for YOLO, or 0 by 0 if not stated.
};

struct Dataset {
  std::vector<Example> examples;
  std::map<int, std::string> categories;  ///< By `Annotation::category`. A name is empty if the data set gives none.
  bool has_model_ids = false;  ///< Whether categories count from 0 without gaps, as a model trained on it would.
};

/// The pictures in a folder and below it, in sorted order, without hidden ones.
std::vector<std::filesystem::path> pictures_in(const std::filesystem::path& folder);

/// A folder with a folder for each class.
Dataset read_class_folders(const std::filesystem::path& folder);

/// YOLO's data.yaml, COCO's JSON file, or a folder that holds one of those or just YOLO's pictures and labels.
Dataset read_detection_dataset(const std::filesystem::path& path);

Dataset read_coco(const std::filesystem::path& file);
Dataset read_yolo(const std::filesystem::path& source);

/// Throws if the file cannot be read. It drops a byte order mark.
std::string read_text(const std::filesystem::path& path);

[[noreturn]] void refuse(const char* pattern, const auto&... values) {
  fail(ErrorCategory::invalid_argument, pattern, values...);
}

}  // namespace junco::datasets
