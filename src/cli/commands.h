#pragma once

#include <string>
#include <vector>

#include "junco/junco.h"

namespace junco::cli {

/// The options that every command takes.
struct Common {
  std::string model;
  EngineOptions engine;
  bool json = false;
};

struct RunOptions {
  std::vector<std::string> inputs;
  std::string output;
};

struct BenchOptions {
  bool profile = false;
  int runs = 0;  ///< 0 for as many as fit `seconds`.
  double seconds = 1;
};

void inspect(const Common& common, bool graph);
void run(const Common& common, const RunOptions& options);
void bench(const Common& common, const BenchOptions& options);

}  // namespace junco::cli
