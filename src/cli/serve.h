#pragma once

#include "cli/options.h"
#include "serve/module.h"

namespace junco::cli {

struct ServeArguments {
  serve::Options options;
  std::string key_file;
  int64_t pixel_limit = 40'000'000;
};

CLI::App* add_serve(CLI::App& app, CommonOptions& common, TaskOptions& task, ServeArguments& arguments);

/// Returns after an interrupt.
void serve_detections(const CommonOptions& common, const TaskOptions& task, const ServeArguments& arguments);

}  // namespace junco::cli
