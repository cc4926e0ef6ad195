#pragma once

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"

namespace junco::cli {

/// Where a result is from: a picture, a video's frame, or a window of sound.
struct Place {
  std::string source;
  std::optional<int64_t> frame = {};
  std::optional<double> seconds = {};
};

/// Prints each result as a heading and a table, a line of JSON, or rows of CSV.
class ResultPrinter {
 public:
  ResultPrinter(const CommonOptions& common, const TaskArguments& arguments)
      : format_(common.json     ? Format::json
                : arguments.csv ? Format::csv
                                : Format::text) {}

  void print(const Place& place, const std::vector<Classification>& classes);
  void print(const Place& place, const std::vector<Detection>& detections, std::span<const Counter> counters = {});
  void print(const Place& place, const Segmentation& segmentation);
  void print(const Place& place, const std::vector<Pose>& poses);
  void print(const Place& place, const std::vector<Landmarks>& objects);
  void print(const Place& place, const std::vector<float>& embedding);
  void print(const Place& place, const DepthMap& depth);
  void print(const Place& place, const Image& image);

  /// The totals at the end of a video. JSON has them in each frame already, and CSV leaves them to stderr.
  void print_totals(std::span<const Counter> counters) const;

 private:
  enum class Format { text, json, csv };

  /// Prints the JSON line that has `fields`, or the CSV rows that `rows` returns, and returns false. For text it prints
  /// only the heading, and returns true.
  bool begin(const Place& place, const Json& fields, const std::vector<std::string>& columns,
             const std::function<std::vector<Json>()>& rows);

  /// The same for a list of objects, each of which is one row.
  bool begin_list(const Place& place, const char* key, const Json& list, const std::vector<std::string>& columns,
                  const Json& more = Json::object());

  Format format_;
  bool has_header_ = false;
};

}  // namespace junco::cli
