#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/input_values.h"
#include "cli/output.h"

namespace junco::cli {
namespace {

double quantile(std::vector<double> times, double share) {
  const auto position = times.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(times.size()));
  std::nth_element(times.begin(), position, times.end());
  return *position;
}

template <typename Action>
void repeat(const BenchOptions& options, const Action& action) {
  constexpr int min_runs = 5;
  constexpr int max_runs = 100000;
  const auto deadline = Clock::now() + std::chrono::duration<double>(options.seconds);
  for (int run = 0;
       options.runs > 0 ? run < options.runs : run < min_runs || (run < max_runs && Clock::now() < deadline); ++run) {
    action();
  }
}

/// Profiles many runs, and returns each step with its median time.
std::vector<StepProfile> profile(Engine& engine, const BenchOptions& options) {
  std::vector<StepProfile> steps = engine.profile();
  std::vector<std::vector<double>> times(steps.size());
  for (size_t index = 0; index < steps.size(); ++index) times[index].push_back(steps[index].time.count());
  repeat(options, [&] {
    // With control flow, a run may take another path.
    const std::vector<StepProfile> again = engine.profile();
    if (!std::ranges::equal(again, steps, {}, &StepProfile::ops, &StepProfile::ops)) return;
    for (size_t index = 0; index < steps.size(); ++index) times[index].push_back(again[index].time.count());
  });
  for (size_t index = 0; index < steps.size(); ++index) steps[index].time = Milliseconds(quantile(times[index], 0.5));
  return steps;
}

double giga_macs_per_second(const StepProfile& step) {
  return step.time.count() > 0 ? static_cast<double>(step.macs) / step.time.count() / 1e6 : 0;
}

void print_profile(const std::vector<StepProfile>& steps) {
  fmt::print("\n{:>9} {:>7}  {:<22} {:<18} {}\n", "ms", "GMAC/s", "output", "kernel", "ops");
  for (const StepProfile& step : steps) {
    fmt::print("{:9.4f} {:>7}  {:<22} {:<18} {}\n", step.time.count(),
               step.macs > 0 ? fmt::format("{:.1f}", giga_macs_per_second(step)) : "", step.shape.to_string(),
               step.kernel, printable(step.ops));
  }
}

}  // namespace

void bench(const CommonOptions& common, const BenchOptions& options) {
  const Clock::time_point start = Clock::now();
  Engine engine = make_engine(load_model(common), common);
  const double load_ms = Milliseconds(Clock::now() - start).count();

  std::mt19937 random;  // NOLINT(cert-msc51-cpp): the same inputs each time.
  for (const Tensor& input : engine.inputs()) fill_randomly(input, random);
  engine.run();
  const double first_ms = engine.last_run_time().count();
  std::vector<double> times;
  repeat(options, [&] {
    engine.run();
    times.push_back(engine.last_run_time().count());
  });
  const std::vector<StepProfile> steps = options.profile ? profile(engine, options) : std::vector<StepProfile>();

  if (!common.json) {
    fmt::print("{} on {} ({}), {} thread{}\n", printable(common.model), printable(engine.device()), engine.isa(),
               engine.threads(), engine.threads() == 1 ? "" : "s");
    if (engine.device() != "cpu" || !engine.fallback_reason().empty()) print_device(engine);
    fmt::print("load {:.2f} ms, first run {:.3f} ms, arena {} bytes\n", load_ms, first_ms, engine.arena_bytes());
    fmt::print("median {:.4f} ms, p99 {:.4f} ms over {} runs\n", quantile(times, 0.5), quantile(times, 0.99),
               times.size());
    if (options.profile) print_profile(steps);
    return;
  }
  Json json = device_json(engine);
  json.update({{"isa", engine.isa()},
               {"threads", engine.threads()},
               {"load_ms", load_ms},
               {"first_ms", first_ms},
               {"median_ms", quantile(times, 0.5)},
               {"p99_ms", quantile(times, 0.99)},
               {"runs", times.size()},
               {"arena_bytes", engine.arena_bytes()}});
  if (options.profile) json["steps"] = Json::array();
  for (const StepProfile& step : steps) {
    json["steps"].push_back({{"ops", step.ops},
                             {"kernel", step.kernel},
                             {"shape", to_json(step.shape)},
                             {"ms", step.time.count()},
                             {"macs", step.macs},
                             {"gmacs_per_s", giga_macs_per_second(step)}});
  }
  print_json(json);
}

}  // namespace junco::cli
