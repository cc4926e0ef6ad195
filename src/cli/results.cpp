#include "cli/results.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

namespace junco::cli {
namespace {

/// The double that prints with the fewest digits and still reads back as `value`.
double shortest(float value) {
  const std::string digits = fmt::format("{}", value);
  double number = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

double hundredths(float position) { return std::round(static_cast<double>(position) * 100) / 100; }

Json points_json(const std::vector<Point>& points) {
  Json list = Json::array();
  for (const Point point : points) list.push_back({hundredths(point.x), hundredths(point.y)});
  return list;
}

Json keypoints_json(const std::vector<Keypoint>& keypoints) {
  Json list = Json::array();
  for (const Keypoint& point : keypoints)
    list.push_back({{"name", point.name},
                    {"x", hundredths(point.x)},
                    {"y", hundredths(point.y)},
                    {"score", shortest(point.score)}});
  return list;
}

Json counts_json(const Counts& counts, bool is_line) {
  Json json{{"entered", counts.entered}, {"left", counts.left}};
  if (!is_line) json["inside"] = counts.inside;
  return json;
}

/// As in "line 1" or "zone 2".
std::string counter_name(std::span<const Counter> counters, size_t index) {
  const bool is_line = counters[index].is_line();
  return fmt::format("{} {}", is_line ? "line" : "zone",
                     std::ranges::count(counters.first(index + 1), is_line, &Counter::is_line));
}

/// Text is quoted. An apostrophe keeps a spreadsheet from running text that starts like a formula.
std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const auto& words = value.get_ref<const std::string&>();
  const size_t first = words.find_first_not_of(' ');
  const bool is_formula =
      first != std::string::npos && std::string_view("=+-@\t\r\n").find(words[first]) != std::string::npos;
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char letter : words) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

/// A row for each point of each object, with the object's number and other fields.
std::vector<Json> point_rows(const Json& objects, const char* key) {
  std::vector<Json> rows;
  for (size_t index = 0; index < objects.size(); ++index) {
    for (Json row : objects[index][key]) {
      row.update({{"object", index + 1},
                  {"object_score", objects[index]["score"]},
                  {"label", objects[index].value("label", "")}});
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

}  // namespace

bool ResultPrinter::begin(const Place& place, const Json& fields, const std::vector<std::string>& columns,
                          const std::function<std::vector<Json>()>& rows) {
  if (format_ == Format::text) {
    fmt::print("{}{}{}\n", printable(place.source), place.frame ? fmt::format(", frame {}", *place.frame) : "",
               place.seconds ? fmt::format(" at {:.2f} s", *place.seconds) : "");
    for (const auto& [key, value] : fields.items()) {
      if (value.is_array() && value.empty()) fmt::print("  no {}\n", key);
    }
    return true;
  }
  Json line{{"source", place.source}};
  if (place.frame) line["frame"] = *place.frame;
  if (place.seconds) line["seconds"] = *place.seconds;
  if (format_ == Format::json) {
    line.update(fields);
    print_json(line);
    return false;
  }
  if (!std::exchange(has_header_, true)) fmt::print("source,frame,seconds,{}\n", fmt::join(columns, ","));
  std::vector<Json> all = rows();
  // An input without results still has a row.
  if (all.empty()) all.push_back(Json::object());
  for (const Json& row : all) {
    std::vector<std::string> cells;
    for (const char* column : {"source", "frame", "seconds"}) cells.push_back(csv_cell(line.value(column, Json())));
    for (const std::string& column : columns) cells.push_back(csv_cell(row.value(column, Json())));
    fmt::print("{}\n", fmt::join(cells, ","));
  }
  return false;
}

bool ResultPrinter::begin_list(const Place& place, const char* key, const Json& list,
                               const std::vector<std::string>& columns, const Json& more) {
  Json fields{{key, list}};
  fields.update(more);
  return begin(place, fields, columns, [&] {
    std::vector<Json> rows = list;
    for (Json& row : rows) {
      if (const Json box = row.value("box", Json()); box.is_array())
        row.update({{"x", box[0]}, {"y", box[1]}, {"width", box[2]}, {"height", box[3]}});
    }
    return rows;
  });
}

void ResultPrinter::print(const Place& place, const std::vector<Classification>& classes) {
  Json list = Json::array();
  for (const Classification& found : classes) {
    list.push_back({{"id", found.id}, {"label", found.label}, {"score", shortest(found.score)}});
    if (!found.head.empty()) list.back()["head"] = found.head;
  }
  if (!begin_list(place, "classes", list, {"id", "label", "score", "head"})) return;
  for (const Classification& found : classes)
    fmt::print("  {:.3f}  {:4}  {}\n", found.score, found.id,
               printable(found.head.empty() ? found.label : found.head + ": " + found.label));
}

void ResultPrinter::print(const Place& place, const std::vector<Detection>& detections,
                          std::span<const Counter> counters) {
  Json list = Json::array();
  for (const Detection& found : detections) {
    const Json box{hundredths(found.box.x), hundredths(found.box.y), hundredths(found.box.width),
                   hundredths(found.box.height)};
    Json& json = list.emplace_back(
        Json{{"id", found.id}, {"label", found.label}, {"score", shortest(found.score)}, {"box", box}});
    if (found.track != 0) json["track"] = found.track;
    if (!found.keypoints.empty()) json["keypoints"] = keypoints_json(found.keypoints);
    if (!found.corners.empty()) json["corners"] = points_json(found.corners);
    if (found.mask) json["polygon"] = points_json(found.polygon);
  }
  Json more = Json::object();
  for (size_t index = 0; index < counters.size(); ++index) {
    const Counter& counter = counters[index];
    Json& json = more["counts"].emplace_back(Json{{"name", counter_name(counters, index)}});
    json.update(counts_json(counter.total(), counter.is_line()));
    json["labels"] = Json::object();
    for (const auto& [label, counts] : counter.by_label())
      json["labels"][label] = counts_json(counts, counter.is_line());
  }
  if (!begin_list(place, "detections", list, {"id", "label", "score", "x", "y", "width", "height", "track"}, more))
    return;
  for (const Detection& found : detections) {
    fmt::print("  {:.3f}  {:4}  {:16}  x {:4.0f}  y {:4.0f}  width {:4.0f}  height {:4.0f}{}\n", found.score, found.id,
               printable(found.label), found.box.x, found.box.y, found.box.width, found.box.height,
               found.track != 0 ? fmt::format("  track {}", found.track) : "");
  }
}

void ResultPrinter::print_totals(std::span<const Counter> counters) const {
  for (size_t index = 0; format_ != Format::json && index < counters.size(); ++index) {
    const auto describe = [&](const Counts& counts) {
      return fmt::format("{} entered, {} left{}", counts.entered, counts.left,
                         counters[index].is_line() ? "" : fmt::format(", {} inside", counts.inside));
    };
    std::FILE* stream = format_ == Format::csv ? stderr : stdout;
    fmt::print(stream, "{}: {}\n", counter_name(counters, index), describe(counters[index].total()));
    for (const auto& [label, counts] : counters[index].by_label())
      fmt::print(stream, "  {}: {}\n", printable(label), describe(counts));
  }
}

void ResultPrinter::print(const Place& place, const Segmentation& segmentation) {
  Json list = Json::array();
  for (const Segment& found : segmentation.classes)
    list.push_back({{"id", found.id}, {"label", found.label}, {"pixels", found.pixels}});
  if (!begin_list(place, "classes", list, {"id", "label", "pixels"})) return;
  for (const Segment& found : segmentation.classes) {
    const double share = static_cast<double>(found.pixels) / static_cast<double>(segmentation.mask.size());
    fmt::print("  {:5.1f}%  {:3}  {:16}  {:8} pixels\n", 100 * share, found.id, printable(found.label), found.pixels);
  }
}

void ResultPrinter::print(const Place& place, const std::vector<Pose>& poses) {
  Json list = Json::array();
  for (const Pose& pose : poses)
    list.push_back({{"score", shortest(pose.score)}, {"keypoints", keypoints_json(pose.keypoints)}});
  if (!begin(place, {{"poses", list}}, {"object", "object_score", "name", "x", "y", "score"},
             [&] { return point_rows(list, "keypoints"); }))
    return;
  for (const Pose& pose : poses) {
    fmt::print("  {:.3f}  pose\n", pose.score);
    for (const Keypoint& point : pose.keypoints)
      fmt::print("    {:.3f}  {:16}  x {:4.0f}  y {:4.0f}\n", point.score, printable(point.name), point.x, point.y);
  }
}

void ResultPrinter::print(const Place& place, const std::vector<Landmarks>& objects) {
  constexpr size_t most_shown = 33;
  Json list = Json::array();
  for (const Landmarks& object : objects) {
    Json points = Json::array();
    for (const Landmark& point : object.points) {
      points.push_back(
          {{"name", point.name}, {"x", hundredths(point.x)}, {"y", hundredths(point.y)}, {"z", hundredths(point.z)}});
      if (object.label == "body") points.back()["visibility"] = shortest(point.visibility);
    }
    list.push_back({{"score", shortest(object.score)}, {"label", object.label}, {"points", std::move(points)}});
  }
  if (!begin(place, {{"landmarks", list}}, {"object", "label", "object_score", "name", "x", "y", "z", "visibility"},
             [&] { return point_rows(list, "points"); }))
    return;
  for (const Landmarks& object : objects) {
    const bool shows_points = object.points.size() <= most_shown;
    fmt::print("  {:.3f}  {}{}\n", object.score, object.label,
               shows_points ? "" : fmt::format(", {} points (all with --json)", object.points.size()));
    for (const Landmark& point : std::span(object.points).first(shows_points ? object.points.size() : 0))
      fmt::print("    {:18}  x {:4.0f}  y {:4.0f}  z {:4.0f}\n", point.name, point.x, point.y, point.z);
  }
}

void ResultPrinter::print(const Place& place, const std::vector<float>& embedding) {
  constexpr size_t shown = 8;
  Json list = Json::array();
  for (const float number : embedding) list.push_back(shortest(number));
  const auto rows = [&] {
    std::vector<Json> all;
    for (const Json& number : list) all.push_back({{"index", all.size()}, {"value", number}});
    return all;
  };
  if (!begin(place, {{"embedding", list}}, {"index", "value"}, rows)) return;
  fmt::print("  {} numbers: {:.4g}{}\n", embedding.size(),
             fmt::join(std::span(embedding).first(std::min(shown, embedding.size())), " "),
             embedding.size() > shown ? " ... (all with --json)" : "");
}

void ResultPrinter::print(const Place& place, const DepthMap& depth) {
  const Json range{{"low", shortest(depth.low)}, {"high", shortest(depth.high)}};
  if (begin(place, {{"depth", range}}, {"low", "high"}, [&] { return std::vector<Json>(1, range); }))
    fmt::print("  depth from {:.4g} to {:.4g}\n", depth.low, depth.high);
}

void ResultPrinter::print(const Place& place, const Image& image) {
  const Json size{{"width", image.size.width}, {"height", image.size.height}};
  if (begin(place, {{"picture", size}}, {"width", "height"}, [&] { return std::vector<Json>(1, size); }))
    fmt::print("  a picture of {} by {}\n", image.size.width, image.size.height);
}

}  // namespace junco::cli
