// Times each dispatch of a model on the first GPU, with the GPU's own clock, and prints CSV.
//
//   junco_bench_gpu_layers MODEL [TILINGS]
//
// With TILINGS, it times each distinct GEMM with that many tilings instead: half of them have the lowest estimates, and
// the others are drawn from the rest. bench/gpu_tilings.py fits the estimate to such a table.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <set>

#include "backends/accelerator.h"
#include "backends/vulkan/loaded_plan.h"
#include "backends/vulkan/lowering.h"
#include "base/fail.h"
#include "formats/registry.h"
#include "runtime/program.h"

namespace junco::vulkan {
namespace {

template <typename Function>
Function function_of(const Device& device, const char* name) {
  return reinterpret_cast<Function>(device.api.vkGetDeviceProcAddr(device.handle(), name));
}
#define JUNCO_FUNCTION(name) function_of<PFN_##name>(device, #name)

/// The median microseconds of each of these dispatches, which run in turn for `warm_up` first.
std::vector<double> time_dispatches(Device& device, const LoadedPlan& loaded, const Interval& dispatches,
                                    std::chrono::milliseconds warm_up) {
  const auto count = static_cast<uint32_t>(dispatches.size());
  const auto queries =
      device.make(JUNCO_FUNCTION(vkCreateQueryPool), JUNCO_FUNCTION(vkDestroyQueryPool),
                  {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP, count + 1});
  CommandBuffer commands(device);
  commands.begin();
  JUNCO_FUNCTION(vkCmdResetQueryPool)(commands.handle(), queries.get(), 0, count + 1);
  for (uint32_t index = 0; index <= count; ++index) {
    loaded.record(commands, dispatches.begin + (index + count - 1) % count);
    JUNCO_FUNCTION(vkCmdWriteTimestamp)(commands.handle(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, queries.get(), index);
    commands.wait_for_shaders();
  }
  commands.end();

  const auto warm = std::chrono::steady_clock::now() + warm_up;
  while (std::chrono::steady_clock::now() < warm) commands.run();

  constexpr int rounds = 15;
  std::vector<std::vector<double>> times(count);
  std::vector<uint64_t> ticks(count + 1);
  for (int round = 0; round < rounds; ++round) {
    commands.run();
    check(JUNCO_FUNCTION(vkGetQueryPoolResults)(device.handle(), queries.get(), 0, count + 1,
                                                std::span(ticks).size_bytes(), ticks.data(), sizeof(uint64_t),
                                                VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "read the GPU's clock");
    for (uint32_t index = 0; index < count; ++index) {
      times[index].push_back(static_cast<double>(ticks[index + 1] - ticks[index]) *
                             device.properties.limits.timestampPeriod / 1000);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[rounds / 2]);
  }
  return medians;
}

/// Copies of a GEMM's dispatch with other tilings.
std::vector<Dispatch> retiled(Dispatch dispatch, size_t count, const DeviceTraits& traits) {
  std::vector<Tiling> tilings = possible_tilings(dispatch.kernel.gemm->size, traits);
  std::ranges::sort(tilings, {}, &Tiling::cost);
  std::erase_if(tilings, [least = tilings.front().cost](const Tiling& tiling) { return tiling.cost > 3 * least; });
  count = std::min(count, tilings.size());
  std::shuffle(tilings.begin() + static_cast<ptrdiff_t>(count / 2), tilings.end(), std::mt19937(tilings.size()));
  std::vector<Dispatch> copies;
  for (const Tiling& tiling : std::span(tilings).first(count)) {
    dispatch.kernel.gemm->tiling = tiling;
    dispatch.kernel.workgroups = tiling.workgroups;
    copies.push_back(dispatch);
  }
  return copies;
}

/// Stands in for the GPU's accelerator, to get the partitions that it would get.
class Profiler final : public Accelerator {
 public:
  explicit Profiler(size_t tilings) : context_(open_device(find_devices().at(0)), {}), tilings_(tilings) {}

  DeviceInfo info() const override { return {}; }

  void claim_nodes(Graph& graph) override {
    const DeviceTraits& traits = context_.device->traits;
    offload(graph, supported_nodes(graph, traits), "gpu", [&](const Graph& part) {
      TaskGraph work = lower(part, traits);
      fuse(work, traits);
      Plan plan = make_plan(work, traits, false);
      if (tilings_ > 0) {
        for (const Dispatch& dispatch : std::exchange(plan.dispatches, {})) {
          if (!dispatch.kernel.gemm || !seen_.insert(dispatch.kernel.constants).second) continue;
          std::ranges::copy(retiled(dispatch, tilings_, traits), std::back_inserter(plan.dispatches));
        }
        // On an H100, whole stretches of a command buffer take a microsecond more. That must not follow the estimate.
        std::shuffle(plan.dispatches.begin(), plan.dispatches.end(), std::mt19937(tilings_));
      }
      if (!plan.dispatches.empty()) print_times(work, plan);
      return nullptr;
    });
  }

 private:
  void print_times(const TaskGraph& work, const Plan& plan) {
    const LoadedPlan loaded(context_, work, plan);
    // The shaders of a group are about as many as a model's, so they meet the caches in the same state.
    constexpr int64_t group = 64;
    std::vector<double> times;
    for (int64_t first = 0; first < std::ssize(plan.dispatches); first += group) {
      // An idle GPU slows its clock, and takes a while to raise it.
      const std::chrono::milliseconds warm_up(first == 0 ? 400 : 5);
      const Interval dispatches{first, std::min(first + group, std::ssize(plan.dispatches))};
      std::ranges::copy(time_dispatches(*context_.device, loaded, dispatches, warm_up), std::back_inserter(times));
    }
    for (size_t index = 0; const Dispatch& dispatch : plan.dispatches) {
      const Kernel& kernel = dispatch.kernel;
      const auto [size, tiling] = kernel.gemm.value_or(Gemm());
      std::string line = text("{},{},{:.2f},{},{},{:.0f}", kernel.shader, dispatch.level, times[index++],
                              kernel.workgroups, kernel.epilogue.size(), tiling.cost);
      for (const int64_t number : {size.layers, size.rows, size.columns, size.depth, size.taps, tiling.threads,
                                   tiling.across, tiling.split, tiling.tile_rows, tiling.tile_quads, tiling.steps}) {
        line += kernel.gemm ? text(",{}", number) : ",";
      }
      for (char gap = ','; const int64_t constant : kernel.constants)
        line += text("{}{}", std::exchange(gap, ' '), constant);
      line += ',';
      if (kernel.gemm) {
        for (const double term : cost_terms(tiling, size, context_.device->traits)) line += text(" {}", term);
      }
      std::puts(line.c_str());
    }
    std::fflush(stdout);
  }

  GpuContext context_;
  size_t tilings_;
  std::set<std::vector<int64_t>> seen_;
};

void profile(const std::filesystem::path& path, size_t tilings) {
  const Format* format = format_by_file_name(path);
  require_argument(format != nullptr, "{} is no .tflite or .onnx file", path.string());
  const Imported model = format->import_model(FileBytes::map(path), path, {});
  std::puts(
      "shader,level,microseconds,workgroups,epilogue_ops,estimate,layers,rows,columns,depth,taps,threads,across,split,"
      "tile_rows,tile_quads,steps,constants,terms");
  WeightCache weights;
  compile_program(model.graphs.at(0).graph, cpu::chosen_isa(), weights, Memory::own,
                  {std::make_shared<Profiler>(tilings)});
}

}  // namespace
}  // namespace junco::vulkan

int main(int count, char** arguments) try {
  junco::require_argument(count == 2 || count == 3, "usage: junco_bench_gpu_layers MODEL [TILINGS]");
  junco::vulkan::profile(arguments[1], count == 3 ? std::stoul(arguments[2]) : 0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
