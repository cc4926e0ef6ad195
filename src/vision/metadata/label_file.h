#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace junco::vision {

/// The names in a label file, before they are matched with a model's classes. Names may begin with digits, so a file
/// with lines like "5 euro" is kept both as a list and by id.
struct LabelFile {
  std::string origin;
  std::vector<std::string> lines = {};  ///< Read as a plain list, with its blank lines.
  std::map<int, std::string> by_id = {};
  bool counts_from_one = false;  ///< As a .pbtxt label map does, where 0 is the background.

  std::string problem = {};  ///< Set if most lines have ids: what is wrong with one that does not.

  size_t size() const { return by_id.empty() ? lines.size() : by_id.size(); }
};

LabelFile read_labels(const std::filesystem::path& path);
LabelFile parse_labels(const std::string& bytes, const std::string& origin);

/// Whether a column of names could have this heading.
bool is_name_heading(const std::string& field);

}  // namespace junco::vision
