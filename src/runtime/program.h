#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <vector>

#include "backends/accelerator.h"
#include "backends/cpu/isa.h"
#include "backends/weight_cache.h"
#include "runtime/memory_plan.h"
#include "runtime/run.h"

namespace junco {

/// How many nodes each device runs.
using Placement = std::map<std::string, int>;

/// The one input of a device's node through which a value is read. Null if anything else reads it.
struct SoleReader {
  const Offloaded* op = nullptr;
  size_t position = 0;
};

/// A graph compiled for concrete shapes. Unless an accelerator has a part in it, it never changes, so any number of
/// engines can run it at once.
struct Program {
  Steps steps;
  MemoryPlan memory;
  std::vector<Shape> shapes;                         ///< Of each value of the graph that it was compiled from.
  std::map<ValueId, Value> exposed;                  ///< Inputs, outputs and state.
  int64_t parts = 1;                                 ///< The steps run once for each part of a split batch.
  int64_t cycles = 0;                                ///< A rough count for a run.
  Placement placement;                               ///< After the passes.
  size_t folded_bytes = 0;                           ///< Of the constants that were computed for it, and that it holds.
  std::vector<std::pair<ValueId, ValueId>> updates;  ///< Inputs, each with an output that may be given its memory.
  std::map<ValueId, SoleReader> sole_readers;        ///< Of the inputs that have one.
  std::unique_ptr<SharedScratch> scratch = std::make_unique<SharedScratch>();

  SoleReader sole_reader(ValueId id) const { return sole_readers.contains(id) ? sole_readers.at(id) : SoleReader(); }
};

/// Takes `graph`, with its inputs' shapes set, through the passes, the back ends and the memory planner.
Program compile_program(Graph graph, const cpu::Isa& isa, WeightCache& weights, Memory memory = Memory::own,
                        const Accelerators& accelerators = {});

/// Sets state to zero; as in LiteRT, only int8 state heeds its zero point.
void clear_state(const Value& value, std::byte* elements);

/// One engine's memory for a program.
class Instance {
 public:
  explicit Instance(std::shared_ptr<const Program> program);

  const Program& program() const { return *program_; }

  /// The elements of an exposed value; the pointer keeps them alive.
  std::shared_ptr<std::byte> elements(ValueId id) const;

  /// Looks at `stop` before each step.
  void run(ThreadPool& pool, const std::stop_token& stop = {}, Profile* profile = nullptr);
  void reset_state() const;

  /// For a program that borrows its memory: set the bases, of which the arena is one, and then run the steps.
  std::span<std::byte*> bases() { return bases_; }
  void run_steps(ThreadPool& pool, const std::stop_token& stop, Profile* profile);

 private:
  std::span<StepProfile> entries_in(Profile& profile) const;

  std::shared_ptr<const Program> program_;
  std::shared_ptr<std::byte> arena_;
  std::vector<std::byte*> bases_;
  std::vector<View> views_;
  std::vector<ValueId> moving_;  // The values whose views change from one run, or one part, to the next.
  std::map<ValueId, std::shared_ptr<std::byte>> constant_outputs_;
};

}  // namespace junco
