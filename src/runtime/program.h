#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backends/accelerator.h"
#include "backends/cpu/isa.h"
#include "backends/weight_cache.h"
#include "junco/engine.h"
#include "junco/stop_token.h"
#include "runtime/memory_plan.h"
#include "runtime/step_prefetcher.h"

namespace junco {

using Clock = std::chrono::steady_clock;

/// The times of one run's steps, in the order in which they first ran.
struct Profile {
  std::vector<StepProfile> steps;
  std::map<std::shared_ptr<const void>, size_t> first_entries;  ///< Each program's or dynamic node's first entry.
};

/// The threads, stop token and profile of one run.
struct RunContext {
  /// A shorter run loses more by moving its tensors between cores than extra threads can gain.
  static constexpr int64_t min_parallel_cycles = 150000;

  ThreadPool& pool_for(int64_t cycles) const { return cycles < min_parallel_cycles ? single_thread : pool; }

  ThreadPool& pool;
  ThreadPool& single_thread;
  const StopToken& stop;
  Profile* profile = nullptr;
};

/// How many nodes each device runs.
using Placement = std::map<std::string, int>;

/// The input of an offloaded node that is a value's only reader. `op` is null if the value has any other reader.
struct SoleReader {
  const Offloaded* op = nullptr;
  size_t position = 0;
};

/// A graph compiled for static shapes. Unless it has offloaded nodes it is immutable, so any number of engines can run
/// it at once.
struct Program {
  Steps steps;
  MemoryPlan memory;
  StepPrefetcher prefetcher;
  std::vector<Shape> shapes;                                  ///< Of each value of the graph that it was compiled from.
  std::map<ValueId, Value> exposed;                           ///< Inputs, outputs and state.
  int64_t parts = 1;                                          ///< The steps run once for each part of a split batch.
  int64_t cycles = 0;                                         ///< An estimate for one run.
  Placement placement;                                        ///< After the passes.
  size_t folded_bytes = 0;                                    ///< The size of the folded constants that it holds.
  std::vector<std::pair<ValueId, ValueId>> in_place_updates;  ///< Input and output pairs that may be updated in place.
  std::map<ValueId, SoleReader> sole_readers;                 ///< Of the inputs that have one.
  std::unique_ptr<SharedScratch> scratch = std::make_unique<SharedScratch>();

  SoleReader sole_reader(ValueId id) const { return sole_readers.contains(id) ? sole_readers.at(id) : SoleReader(); }
};

/// Compiles `graph`, whose input shapes must be set: runs the passes, the back ends and the memory planner.
/// Weights are packed on the threads of `pool`, if there is one.
Program compile_program(Graph graph, const cpu::Isa& isa, WeightCache& weights, Memory memory = Memory::own,
                        const Accelerators& accelerators = {}, ThreadPool* pool = nullptr);

/// Sets state to zero. As in LiteRT, only int8 state uses its zero point.
void clear_state(const Value& value, std::byte* elements);

/// One engine's memory for a program.
class ProgramInstance {
 public:
  explicit ProgramInstance(std::shared_ptr<const Program> program);

  const Program& program() const { return *program_; }

  /// The elements of an exposed value; the pointer keeps them alive.
  std::shared_ptr<std::byte> elements(ValueId id) const;

  /// Moves an input or an output that is not state to `elements`. Nothing is copied.
  void relocate(ValueId id, std::shared_ptr<std::byte> elements);

  /// The size of the arena, and of the inputs and outputs that have not been moved.
  size_t own_bytes() const;

  /// Checks `stop` before each step.
  void run(ThreadPool& pool, const StopToken& stop = {}, Profile* profile = nullptr);
  void reset_state() const;

  /// For `Memory::borrowed`: set the base addresses (the arena, the inputs, the outputs), then call `run_steps`.
  std::span<std::byte*> bases() { return bases_; }
  void run_steps(ThreadPool& pool, const StopToken& stop, Profile* profile);

 private:
  void allocate();
  std::span<StepProfile> entries_in(Profile& profile) const;

  std::shared_ptr<const Program> program_;
  std::vector<std::shared_ptr<std::byte>> owners_;  // By base, for `Memory::own`.
  std::vector<size_t> own_sizes_;
  std::vector<std::byte*> bases_;
  std::vector<View> views_;
  std::vector<ValueId> moving_;  // The values whose views may change from one run, or one part, to the next.
};

}  // namespace junco
