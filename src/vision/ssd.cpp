// Detectors that end in their own suppression, with boxes, classes, scores and a count in any order.

#include "base/fail.h"
#include "vision/boxes.h"

namespace junco::vision {
namespace {

constexpr std::string_view post_process = "TFLite_Detection_PostProcess";

struct Roles {
  size_t boxes = 0;
  size_t count = 0;
  std::vector<size_t> lists;  // Classes and scores; in that order if `is_settled`.
  bool is_settled = false;
};

/// Boxes and the count are known by their shapes.
std::optional<Roles> roles_by_shape(const std::vector<TensorInfo>& outputs) {
  const auto boxes = std::ranges::find_if(outputs, [](const TensorInfo& info) {
    return info.shape.rank() == 3 && info.shape[0] == 1 && info.shape[2] == 4;
  });
  if (outputs.size() != 4 || boxes == outputs.end()) return std::nullopt;
  Roles roles{.boxes = static_cast<size_t>(boxes - outputs.begin())};
  for (size_t position = 0; position < outputs.size(); ++position) {
    const Shape& shape = outputs[position].shape;
    if (!holds_numbers(outputs[position].dtype)) return std::nullopt;
    if (position == roles.boxes) continue;
    if (shape == Shape{1, boxes->shape[1]}) {
      roles.lists.push_back(position);
    } else if (shape.elements() == 1) {
      roles.count = position;
    } else {
      return std::nullopt;
    }
  }
  return roles.lists.size() == 2 ? std::optional(roles) : std::nullopt;
}

/// Whether the graph, the metadata or a name says that this list holds scores, or classes.
std::optional<bool> is_score_list(const Survey& survey, const TensorInfo& info) {
  if (const Survey::Source source = survey.source_of(info); source.is(post_process)) return source.position == 2;
  std::vector names{survey.metadata_of(info).name, info.name};
  for (const Signature& signature : survey.model.signatures()) {
    for (const auto& [name, index] : signature.outputs) {
      if (index == info.index) names.push_back(name);
    }
  }
  for (const std::string& name : names) {
    if (name.find("score") != std::string::npos) return true;
    if (name.find("class") != std::string::npos || name.find("categor") != std::string::npos) return false;
  }
  return std::nullopt;
}

Box box_of(const float* numbers, const BoxFormat& format, Size input) {
  const auto at = [&](int index) {
    return numbers[format.order[index]] * static_cast<float>(format.in_pixels ? 1
                                                             : index % 2 == 0 ? input.width
                                                                              : input.height);
  };
  if (format.kind == BoxFormat::Kind::center_and_size) return Box::around({at(0), at(1)}, at(2), at(3));
  if (format.kind == BoxFormat::Kind::corner_and_size) return {at(0), at(1), at(2), at(3)};
  return Box::between({at(0), at(1)}, {at(2), at(3)});
}

/// Classes are whole numbers, and scores are at most 1.
bool second_holds_classes(std::span<const float> first, std::span<const float> second) {
  const auto could_be_classes = [](std::span<const float> list) {
    return std::ranges::all_of(list, [](float value) { return value == std::rint(value); });
  };
  const auto could_be_scores = [](std::span<const float> list) {
    return std::ranges::none_of(list, [](float value) { return value > 1; });
  };
  const bool as_given = could_be_classes(first) && could_be_scores(second);
  const bool swapped = could_be_classes(second) && could_be_scores(first);
  if (as_given != swapped || std::ranges::equal(first, second)) return swapped;
  fail(ErrorCategory::invalid_argument,
       "nothing tells the classes from the scores; name the boxes, classes, scores and count, in that order, with the "
       "option `outputs`");
}

struct SsdFinder {
  std::vector<Candidate> operator()(std::span<const Tensor> outputs, float /*threshold*/) const {
    const auto read = [&](size_t position) { return Reals(outputs[position], shapes[position]); };
    const Reals boxes = read(roles.boxes);
    const Reals first = read(roles.lists[0]);
    const Reals second = read(roles.lists[1]);
    const int64_t slots = shapes[roles.boxes][1];
    const int64_t count = std::clamp<int64_t>(class_id(read(roles.count)[0]), 0, slots);
    const bool swapped = !roles.is_settled && second_holds_classes(first.all().first(count), second.all().first(count));
    const Reals& classes = swapped ? second : first;
    const Reals& scores = swapped ? first : second;
    std::vector<Candidate> candidates;
    for (int64_t slot = 0; slot < (zeroes_unused ? slots : count); ++slot) {
      if (slot >= count && scores[slot] == 0) continue;
      candidates.push_back({class_id(classes[slot]), scores[slot], box_of(boxes.data() + 4 * slot, format, input)});
    }
    return candidates;
  }

  Roles roles;
  std::vector<Shape> shapes = {};
  BoxFormat format = {};
  Size input = {};
  // The post-processing op counts boxes, each of which may fill a slot for each of several classes.
  bool zeroes_unused = false;
};

}  // namespace

bool has_ssd_outputs(const Survey& survey) { return roles_by_shape(survey.outputs).has_value(); }

BoxLayout ssd_layout(Survey& survey) {
  survey.adopt({});
  SsdFinder finder{.roles = *roles_by_shape(survey.outputs), .input = survey.input.size};
  Roles& roles = finder.roles;
  roles.is_settled = !survey.chosen_outputs.empty();
  for (size_t list = 0; list < 2 && !roles.is_settled; ++list) {
    const std::optional<bool> scores = is_score_list(survey, survey.outputs[roles.lists[list]]);
    roles.is_settled = scores.has_value();
    if (scores == (list == 0)) std::swap(roles.lists[0], roles.lists[1]);
  }
  for (const TensorInfo& output : survey.outputs) finder.shapes.push_back(output.shape);
  const TensorInfo& boxes = survey.outputs[roles.boxes];
  const Survey::Source source = survey.source_of(boxes);
  const bool is_standard = source.is(post_process);
  if (!is_standard) finder.format = survey.metadata_of(boxes).box_format.value_or(BoxFormat{});
  // Only floats are sure to stay zero on their way out.
  finder.zeroes_unused = is_standard && survey.outputs[roles.lists[1]].dtype == DType::float32;
  survey.note("layout",
              text("ssd, up to {} boxes{}", boxes.shape[1],
                   roles.is_settled ? "" : "; the list of whole numbers holds the classes"),
              !roles.is_settled);
  return {finder, {is_standard ? survey.columns_into(*source.node, 1) : 0, Classes::Kind::ssd}};
}

}  // namespace junco::vision
