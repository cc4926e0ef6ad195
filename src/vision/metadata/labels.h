#pragma once

#include <set>

#include "vision/metadata/label_file.h"

namespace junco::vision {

/// The number of a model's classes, and how it numbers them.
struct Classes {
  enum class Kind {
    plain,
    yolo,      ///< It has no background class, and counts COCO's from 0 to 79.
    segments,  ///< Class 0 is the background.
    ssd,       ///< Ids start at the first real class; `count` may or may not include a background.
    from_one,  ///< Id 1 is the first real class, as in a .pbtxt label map, and no count is known.
  };

  int64_t count = 0;  ///< 0 if unknown.
  Kind kind = Kind::plain;
};

/// A name for each of a model's classes, and which of them the user wants.
class Labels {
 public:
  explicit Labels(int64_t count = 0) : count_(count) {}

  /// Throws, with both counts, if the names do not fit the classes.
  Labels(const LabelFile& file, Classes classes);

  void filter(const std::vector<std::string>& allow, const std::vector<std::string>& deny);

  std::string operator[](int id) const;
  bool keeps(int id) const { return (allowed_.empty() || allowed_.contains(id)) && !denied_.contains(id); }
  int64_t count() const { return count_; }  ///< Of the classes; 0 if unknown.
  size_t size() const { return names_.size(); }
  const std::map<int, std::string>& names() const { return names_; }

 private:
  std::set<int> ids_of(const std::vector<std::string>& wanted) const;

  int64_t count_;
  std::map<int, std::string> names_;
  std::set<int> allowed_;
  std::set<int> denied_;
};

}  // namespace junco::vision
