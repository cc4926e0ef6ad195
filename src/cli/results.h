#pragma once

#include "cli/feed.h"
#include "junco/task.h"

namespace junco::cli {

// A line of JSON, or a heading and a table.
void print_result(const Feed::Item& item, const std::vector<Classification>& classes, bool json);
void print_result(const Feed::Item& item, const std::vector<Detection>& detections, bool json);
void print_result(const Feed::Item& item, const Segmentation& segmentation, bool json);
void print_result(const Feed::Item& item, const std::vector<Pose>& poses, bool json);
void print_result(const Feed::Item& item, const std::vector<float>& embedding, bool json);

/// The stages of runs, and the engine's steps, in the JSON that Chrome's and Perfetto's trace viewers read.
class Trace {
 public:
  void add(const Feed::Item& item, const Timing& timing);
  void save(const std::filesystem::path& path) const;

 private:
  Clock::time_point start_ = Clock::now();
  std::string events_;
};

}  // namespace junco::cli
