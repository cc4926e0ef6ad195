#include "runtime/device_timing.h"

#include <fstream>
#include <future>
#include <map>

#include "backends/cpu/isa.h"
#include "base/fail.h"
#include "junco/fork.h"
#include "platform/atomic_file.h"
#include "platform/cores.h"
#include "platform/folders.h"
#include "runtime/precision.h"

namespace junco {
namespace {

struct Times {
  double device_ms = 0;
  double cpu_ms = 0;
};

/// The least time of a few runs, after one that warms up. A model may loop for ever on zeros, so there is a deadline.
double time_runs(Engine& engine) {
  constexpr std::chrono::seconds deadline(30);
  constexpr Milliseconds enough(200);
  constexpr int most_runs = 10;
  StopSource stop;
  std::promise<void> finished;
  [[maybe_unused]] const auto watchdog = std::async(std::launch::async, [&, ended = finished.get_future()] {
    ended.wait_for(deadline);
    stop.request_stop();
  });
  // Destroyed before `watchdog`, which then ends at once.
  const std::promise<void> running = std::move(finished);
  try {
    engine.run_cancellable(stop.get_token());
    Milliseconds least = Milliseconds::max();
    Milliseconds total{};
    for (int run = 0; run < most_runs && total < enough; ++run) {
      engine.run_cancellable(stop.get_token());
      least = std::min(least, engine.last_run_time());
      total += engine.last_run_time();
    }
    return least.count();
  } catch (const Error& error) {
    fail(ErrorCategory::unsupported, "it could not be timed on inputs of zeros, so name it to use it: {}",
         error.what());
  }
}

Times measure(const Model& model, EngineOptions options, const DeviceInfo& device) {
  options.variables.reset();
  options.twin.emplace();
  const auto time_on = [&](const std::string& name) {
    options.device = name;
    Engine engine(model, options);
    require_support(engine.placement().contains(name.substr(0, name.find(':'))), "it takes none of the model's ops");
    return time_runs(engine);
  };
  return {time_on(device.device), time_on("cpu")};
}

/// A hash of what decides the times. The weights' values hardly do, so they are not read.
std::string key_of(const Model& model, const EngineOptions& options, const DeviceInfo& device) {
  const PrecisionChoice precision = choose_precision(model, options);
  std::string facts = text("{} {} {} {} {} {} {} {} {} {} {}", JUNCO_VERSION, device.device, device.name,
                           host_cpu().name, cpu::chosen_isa().name, std::min(options.threads, usable_cores()),
                           options.threads, precision.cpu == Precision::half, precision.gpu == Precision::half,
                           options.delegates.size(), options.keep_all ? SIZE_MAX : options.keep.size());
  for (const auto& [name, shape] : options.shapes) facts += name + shape.to_string();
  for (const Shape& shape : options.input_shapes) facts += shape.to_string();
  for (const NodeInfo& node : model.nodes(options.signature)) facts += node.op;
  for (const TensorInfo& tensor : model.tensors(options.signature))
    facts += text("{}{}{}", tensor.name, tensor.dtype, tensor.shape);
  return text("{:016x}", std::hash<std::string>()(facts));
}

/// Empty if the user has no home.
std::filesystem::path cache_folder() {
  const std::filesystem::path cache = user_cache_directory();
  return cache.empty() ? "" : cache / "junco/device-times";
}

Times recall_or_measure(const std::filesystem::path& path, const std::function<Times()>& measure) {
  Times times;
  if (path.is_absolute() && std::ifstream(path) >> times.device_ms >> times.cpu_ms) return times;
  times = measure();
  if (!path.is_absolute()) return times;
  try {
    std::error_code reported_below;
    std::filesystem::create_directories(path.parent_path(), reported_below);
    AtomicFile file(path);
    if (std::ofstream(file.path()) << times.device_ms << ' ' << times.cpu_ms << '\n' << std::flush) file.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without the file, the next process times them again.
  }
  return times;
}

}  // namespace

void require_faster_than_cpu(const Model& model, const EngineOptions& options, const DeviceInfo& device) {
  // Held while timing, so that engines which start together do not disturb each other's times.
  static ForkSafeMutex mutex;
  static std::map<std::filesystem::path, Times> known;
  const std::filesystem::path path = cache_folder() / key_of(model, options, device);
  const std::lock_guard lock(mutex);
  if (!known.contains(path)) known[path] = recall_or_measure(path, [&] { return measure(model, options, device); });
  const auto [device_ms, cpu_ms] = known[path];
  require_support(device_ms < cpu_ms, "a run takes {:.3g} ms there, and {:.3g} ms on the CPU", device_ms, cpu_ms);
}

}  // namespace junco
