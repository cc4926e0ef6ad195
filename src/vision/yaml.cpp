#include "vision/yaml.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "base/allowance.h"
#include "base/fail.h"

namespace junco::vision {

YAML::Node parse_yaml(const std::string& source) {
  // JSON is YAML but for its surrogate pairs, which writing it again as UTF-8 removes. That writer recurses.
  constexpr int deepest = 100;
  const auto is_shallow = [](int depth, auto /*event*/, auto& /*value*/) { return depth < deepest; };
  const nlohmann::json json = nlohmann::json::parse(source, is_shallow, false);
  return YAML::Load(json.is_discarded() ? source : json.dump());
}

std::string string_of(const YAML::Node& node) {
  // Any number of aliases may stand for one long string.
  if (node.IsScalar()) Allowance::spend(static_cast<double>(node.Scalar().size()));
  return node.as<std::string>();
}

LabelFile labels_of(const YAML::Node& names, const std::string& origin) {
  LabelFile file{.origin = origin};
  if (names.IsSequence()) {
    for (const YAML::Node& name : names) file.lines.push_back(string_of(name));
  } else if (names.IsMap()) {
    for (const auto& entry : names) {
      // Keras's `class_indices` go from name to id, and its ImageNet index has a WordNet id before each name.
      const bool is_reversed = entry.first.as<int>(-1) < 0;
      const YAML::Node& name = is_reversed ? entry.first : entry.second;
      file.by_id[(is_reversed ? entry.second : entry.first).as<int>()] =
          string_of(name.IsSequence() ? name[name.size() - 1] : name);
    }
  }
  std::erase_if(file.by_id, [](const auto& entry) { return entry.first < 0; });
  if (file.lines.empty() && file.by_id.empty()) fail(ErrorCategory::invalid_argument, "{} holds no names", origin);
  return file;
}

}  // namespace junco::vision
