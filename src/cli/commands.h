#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "junco/junco.h"

namespace junco::cli {

using Clock = std::chrono::steady_clock;

/// The options that every command takes.
struct CommonOptions {
  std::string model;
  EngineOptions engine;
  std::vector<std::string> tags;
  std::vector<std::string> outputs;
  bool json = false;
  bool force = false;
  ModelLimits limits;
};

Model load_model(const CommonOptions& common);
Engine make_engine(const Model& model, const CommonOptions& common);

struct RunOptions {
  std::vector<std::string> inputs;
  std::string output;
};

struct BenchOptions {
  bool profile = false;
  int runs = 0;  ///< 0 to run for `seconds` instead.
  double seconds = 1;
};

struct CheckOptions {
  std::vector<std::string> inputs;  ///< Empty for random ones.
  int runs = 8;
  std::optional<double> tolerance;
};

struct ConvertArguments {
  std::string output;
  ConvertOptions options;
  bool quantizes = false;
  QuantizeOptions quantize;
  std::filesystem::path calibrate;
  size_t max_pictures = default_calibration_pictures;
};

struct EvalArguments {
  std::vector<std::string> paths;  ///< Any further models, and then the data set.
  std::vector<std::string> precisions;
  int worst = 5;
};

struct TaskArguments {
  std::vector<std::string> inputs;
  TaskOptions options;
  std::optional<Region> region;
  std::string draw;
  std::string mask;
  std::string trace;
  int64_t pixel_limit = default_pixel_limit;
  int64_t frames = INT64_MAX;
  double reconnect_seconds = VideoOptions().reconnect_seconds;
  bool csv = false;
  bool track = false;
  std::vector<Counter> counters;
  AudioOptions audio;
  std::string detector;  ///< For landmarks.
};

TaskOptions task_options(const CommonOptions& common, const TaskArguments& arguments);

/// Reports each input that fails, carries on with the rest, and returns the exit status.
template <typename Task>
int run_task(const CommonOptions& common, const TaskArguments& arguments);

int classify_pictures(const Model& model, const CommonOptions& common, const TaskArguments& arguments);

/// Classifies sound if the model takes it or the inputs are sound, and pictures otherwise.
int classify(const CommonOptions& common, const TaskArguments& arguments);

void evaluate_models(const CommonOptions& common, const TaskOptions& task, const EvalArguments& arguments);
void write_metadata(const CommonOptions& common, const TaskOptions& task, const std::string& output);
void inspect(const CommonOptions& common, const TaskOptions& task, bool graph);
void convert(const CommonOptions& common, const TaskOptions& task, const ConvertArguments& arguments);
void run(const CommonOptions& common, const RunOptions& options);
void bench(const CommonOptions& common, const BenchOptions& options);
void check(const CommonOptions& common, const CheckOptions& options);
void list_devices(bool as_json);
void list_ops(bool as_json);

}  // namespace junco::cli
