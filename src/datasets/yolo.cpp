// YOLO's annotations: a text file for each picture, and a data.yaml that names the classes and the splits.

#include <yaml-cpp/yaml.h>

#include <charconv>
#include <cmath>
#include <sstream>

#include "datasets/dataset.h"

namespace junco::datasets {
namespace {

using std::filesystem::path;

bool is_there(const path& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored);
}

/// Without their surrounding spaces.
std::vector<std::string> lines_in(const path& file) {
  std::string all = read_text(file);
  if (all.find('\n') == std::string::npos) std::ranges::replace(all, '\r', '\n');
  std::vector<std::string> lines;
  std::istringstream stream(all);
  for (std::string line; std::getline(stream, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    lines.push_back(line.erase(0, line.find_first_not_of(" \t")));
  }
  return lines;
}

/// In the folder `labels` that mirrors the last folder `images` of the picture's path, or else beside the picture.
path label_file_for(const path& picture) {
  const path beside = std::filesystem::absolute(picture).lexically_normal().replace_extension(".txt");
  std::string mirrored = beside;
  if (const size_t at = mirrored.rfind("/images/"); at != std::string::npos) mirrored.replace(at, 8, "/labels/");
  return is_there(mirrored) ? path(mirrored) : beside;
}

/// A class and a box's centre and size, perhaps with keypoints; or a class and a polygon, whose bounds are taken.
Annotation parse_row(const std::string& line, bool has_keypoints, const std::string& place) {
  std::vector<double> numbers;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, numbers.emplace_back(NAN)).ptr != end || !std::isfinite(numbers.back()))
      refuse(
          "{}: '{}' is not a number; a row is a class and four numbers, with spaces between them and points for "
          "decimals",
          place, word);
  }
  if (has_keypoints && numbers.size() > 5) numbers.resize(5);
  if (numbers.size() < 5 || numbers.size() % 2 == 0 || numbers[0] != std::floor(numbers[0]) || numbers[0] < 0 ||
      numbers[0] > INT32_MAX)
    refuse("{} is not a class id followed by a box or a polygon", place);
  if (std::any_of(numbers.begin() + 1, numbers.end(), [](double number) { return number < -0.5 || number > 1.5; }))
    refuse("{} has coordinates beyond 0 to 1; YOLO's are fractions of the picture", place);
  Annotation annotation{static_cast<int>(numbers[0]),
                        {numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4]}};
  for (size_t axis = 0; numbers.size() > 5 && axis < 2; ++axis) {
    std::pair<double, double> bounds(INFINITY, -INFINITY);
    for (size_t at = 1 + axis; at < numbers.size(); at += 2)
      bounds = {std::min(bounds.first, numbers[at]), std::max(bounds.second, numbers[at])};
    annotation.box[axis] = bounds.first;
    annotation.box[axis + 2] = bounds.second - bounds.first;
  }
  return annotation;
}

/// A split is a folder, or a text file that lists pictures.
std::vector<path> pictures_of_split(const path& file, const path& root, const std::string& split) {
  // A data set that was moved still has its old root, and Roboflow writes ../valid for a folder beside the file.
  const path beside = file.parent_path();
  for (const path& place :
       {beside / root / split, beside / split, beside / split.substr(split.starts_with("../") ? 3 : 0)}) {
    if (!is_there(place)) continue;
    if (place.extension() != ".txt") return pictures_in(place);
    std::vector<path> pictures;
    for (const std::string& line : lines_in(place)) {
      if (!line.empty()) pictures.push_back(place.parent_path() / line);
    }
    return pictures;
  }
  fail(ErrorCategory::io, "{} gives {} for its validation pictures, but there is no {}", file.string(), split,
       (beside / root / split).string());
}

struct Description {
  std::vector<path> pictures;
  std::map<int, std::string> names = {};
  bool has_keypoints = false;
};

Description read_data_yaml(const path& file) try {
  const YAML::Node root = YAML::Load(read_text(file));
  if (!root.IsMap() || !root["val"] || root["val"].IsNull())
    refuse("{} is no YOLO data set: it has no entry `val`", file.string());
  Description description{{}, {}, root["kpt_shape"].IsDefined()};
  const YAML::Node splits = root["val"];
  for (const std::string& split :
       splits.IsSequence() ? splits.as<std::vector<std::string>>() : std::vector{splits.as<std::string>()})
    std::ranges::move(pictures_of_split(file, root["path"].as<std::string>(""), split),
                      std::back_inserter(description.pictures));
  if (const YAML::Node names = root["names"]; names && names.IsMap()) {
    description.names = names.as<std::map<int, std::string>>();
  } else if (names) {
    for (int id = 0; const std::string& name : names.as<std::vector<std::string>>()) description.names[id++] = name;
  }
  return description;
} catch (const YAML::Exception& error) {
  refuse("{} is not a YOLO data.yaml: {}", file.string(), error.what());
}

}  // namespace

Dataset read_yolo(const path& source) {
  std::error_code ignored;
  const Description description =
      std::filesystem::is_directory(source, ignored) ? Description{pictures_in(source)} : read_data_yaml(source);
  Dataset dataset{{}, description.names, true};
  bool has_objects = false;
  for (const path& picture : description.pictures) {
    Example& example = dataset.examples.emplace_back(Example{picture, {}, {1, 1}});
    // A picture without a file shows no objects.
    const path labels = label_file_for(picture);
    for (int number = 0; const std::string& line : is_there(labels) ? lines_in(labels) : std::vector<std::string>()) {
      const std::string place = text("{}, line {}", labels.string(), ++number);
      if (line.empty()) continue;
      const int category = example.annotations.emplace_back(parse_row(line, description.has_keypoints, place)).category;
      if (!description.names.empty() && !description.names.contains(category))
        refuse("{} has class {}, which {} does not name", place, category, source.string());
      dataset.categories.try_emplace(category);
      has_objects = true;
    }
  }
  if (!has_objects) {
    refuse(
        "{} has {} pictures and no boxes. A detector needs YOLO's data.yaml, its folders `images` and `labels`, or "
        "COCO's JSON file",
        source.string(), dataset.examples.size());
  }
  return dataset;
}

}  // namespace junco::datasets
