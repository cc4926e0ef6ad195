#include "datasets/class_matching.h"

#include <charconv>
#include <set>
#include <sstream>

namespace junco::datasets {
namespace {

/// In lower case, without spaces, hyphens and underscores.
std::string plain(std::string name) {
  std::erase_if(name, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return name;
}

std::optional<int> whole_number(const std::string& name) {
  int number = 0;
  const char* end = name.data() + name.size();
  const auto [last, error] = std::from_chars(name.data(), end, number);
  return last == end && error == std::errc() ? std::optional(number) : std::nullopt;
}

bool is_wordnet_id(const std::string& name) {
  return name.size() == 9 && name[0] == 'n' && whole_number(name.substr(1));
}

/// The ids by whole name, and under a lower priority by each part of a name like "n01440764 tench, Tinca tinca".
std::array<std::multimap<std::string, int>, 2> index_names(const std::map<int, std::string>& labels) {
  std::array<std::multimap<std::string, int>, 2> index;
  for (auto [id, label] : labels) {
    index[0].emplace(plain(label), id);
    if (is_wordnet_id(label.substr(0, 9)) && label.size() > 9) label[9] = ',';
    std::istringstream parts(label);
    for (std::string part; std::getline(parts, part, ',');) index[1].emplace(plain(part), id);
  }
  return index;
}

/// From category to class id. A name that several classes have matches none.
std::map<int, int> by_names(const std::map<int, std::string>& labels, const Dataset& dataset) {
  const auto index = index_names(labels);
  std::map<int, int> ids;
  for (const auto& [category, name] : dataset.categories) {
    const std::multimap<std::string, int>& names = index[index[0].contains(plain(name)) ? 0 : 1];
    if (names.count(plain(name)) == 1) ids[category] = names.find(plain(name))->second;
  }
  return ids;
}

/// Pairs the categories and the ids in their orders.
std::map<int, int> by_order(const std::vector<int>& model_ids, const Dataset& dataset) {
  std::map<int, int> ids;
  for (const auto& [category, name] : dataset.categories) ids.emplace(category, model_ids[ids.size()]);
  return ids;
}

std::map<int, int> class_of_each_category(const TaskBase& task, const Dataset& dataset) {
  const auto all_names = [&](const auto& test) {
    return std::ranges::all_of(dataset.categories, [&](const auto& entry) { return test(entry.second); });
  };
  std::map<int, int> named = by_names(task.labels(), dataset);
  if (named.size() == dataset.categories.size()) return named;
  std::vector<int> ids;
  for (const auto& [id, name] : task.labels()) ids.push_back(id);
  for (int id = 0; task.labels().empty() && id < task.class_count(); ++id) ids.push_back(id);
  // ImageNet's classes are in the order of their WordNet ids, after any background.
  constexpr size_t imagenet_classes = 1000;
  if (dataset.categories.size() == imagenet_classes && ids.size() == imagenet_classes + 1) ids.erase(ids.begin());
  const bool has_same_count = ids.size() == dataset.categories.size();
  if (has_same_count && all_names(is_wordnet_id)) return by_order(ids, dataset);

  std::map<int, int> numbered;
  for (const auto& [category, name] : dataset.categories) {
    if (const std::optional<int> number = name.empty() && dataset.has_model_ids ? category : whole_number(name))
      numbered[category] = *number;
  }
  const auto is_id = [&](const auto& entry) {
    return entry.second >= 0 && (task.class_count() == 0 || entry.second < task.class_count());
  };
  // Keras and torchvision sort folders as text, so "10" comes before "2". Then only labels can tell which is meant.
  const bool is_text_order =
      has_same_count && task.labels().empty() && !dataset.has_model_ids && numbered != by_order(ids, dataset);
  if (numbered.size() == dataset.categories.size())
    return std::ranges::all_of(numbered, is_id) && !is_text_order ? numbered : named;
  if (!has_same_count) return named;
  // Lists of the same classes differ in a few words, as in "motorbike" and "motorcycle".
  const std::map<int, int> ordered = by_order(ids, dataset);
  return task.labels().empty() || (2 * named.size() > ordered.size() && std::ranges::includes(ordered, named)) ? ordered
                                                                                                               : named;
}

}  // namespace

std::map<int, int> match_classes(const TaskBase& task, const Dataset& dataset, const TaskOptions& options) {
  const std::map<int, int> ids = class_of_each_category(task, dataset);
  std::map<int, int> categories;
  for (const auto& [category, id] : ids) {
    if (task.keeps_class(id) && !categories.emplace(id, category).second)
      refuse("the data set's classes '{}' and '{}' are both the model's class {}",
             dataset.categories.at(categories[id]), dataset.categories.at(category), id);
  }
  std::set<std::string> unknown;
  for (const Example& example : dataset.examples) {
    for (const Annotation& annotation : example.annotations) {
      const std::string& name = dataset.categories.at(annotation.category);
      if (!ids.contains(annotation.category))
        unknown.insert(name.empty() ? std::to_string(annotation.category) : text("'{}'", name));
    }
  }
  if (!categories.empty() && (unknown.empty() || !options.allow.empty())) return categories;
  if (unknown.empty()) refuse("the options `allow` and `deny` leave none of the data set's classes");
  constexpr size_t shown = 5;
  const std::vector<std::string> some(
      unknown.begin(), std::next(unknown.begin(), static_cast<ptrdiff_t>(std::min(unknown.size(), shown))));
  refuse(
      "the data set has {} class{} that cannot be told among the model's: {}{}. Give the model's classes the data "
      "set's names "
      "with --labels, or measure only some with --allow (in Python and C++, the options `labels` and `allow`)",
      unknown.size(), unknown.size() == 1 ? "" : "es", join(some), unknown.size() > shown ? " and others" : "");
}

}  // namespace junco::datasets
