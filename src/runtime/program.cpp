#include "runtime/program.h"

#include <cstring>
#include <numeric>
#include <set>

#include "backends/cpu/compile.h"
#include "backends/cpu/half_precision.h"
#include "base/cancellation.h"
#include "base/fail.h"
#include "graph/lazy_constant.h"
#include "ops/shape/update_slice.h"
#include "passes/compressed_weights.h"
#include "passes/passes.h"
#include "platform/denormals.h"

namespace junco {
namespace {

std::string ops_of(const Step& step) {
  std::vector<std::string> names;
  for (int last = -1; const Origin& origin : step.origins) {
    if (std::exchange(last, origin.index) != origin.index) names.push_back(origin.name);
  }
  return join(names, "+");
}

std::vector<std::pair<ValueId, ValueId>> find_in_place_updates(const Graph& graph) {
  std::vector<std::pair<ValueId, ValueId>> in_place_updates;
  const auto is_update = [](const Node& node) { return node.as<UpdateSlice>() != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_update)) return in_place_updates;
  const std::vector<int> uses = count_uses(graph);
  const std::set<ValueId> inputs(graph.inputs.begin(), graph.inputs.end());
  const std::multiset<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    if (!is_update(node)) continue;
    const ValueId input = node.inputs[0];
    if (uses[input] == 1 + static_cast<int>(outputs.count(input)) && inputs.contains(input) &&
        outputs.contains(node.output()) && !graph[input].is_state && graph[input].dtype() != DType::string) {
      in_place_updates.emplace_back(input, node.output());
    }
  }
  return in_place_updates;
}

Placement placement_of(const Graph& graph) {
  Placement placement{{"cpu", 0}};
  for (const Node& node : graph.nodes) {
    if (const auto* offloaded = node.as<Offloaded>()) {
      placement[offloaded->device] += static_cast<int>(offloaded->origins.size());
    } else if (node.as<LazyConstant>() == nullptr) {
      ++placement["cpu"];
    }
  }
  return placement;
}

std::map<ValueId, SoleReader> find_sole_readers(const Graph& graph) {
  std::map<ValueId, SoleReader> readers;
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes) {
    const auto* op = node.as<Offloaded>();
    for (size_t position = 0; op != nullptr && position < node.inputs.size(); ++position) {
      const ValueId id = node.inputs[position];
      if (uses[id] == 1 && std::ranges::count(graph.inputs, id) > 0) readers[id] = {op, position};
    }
  }
  return readers;
}

}  // namespace

Program compile_program(Graph graph, const cpu::Isa& isa, WeightCache& weights, Memory memory,
                        const Accelerators& accelerators, ThreadPool* pool) {
  Program program;
  const size_t value_count = graph.values.size();
  std::set<const std::byte*> given;
  for (const Value& value : graph.values) given.insert(value.constant.get());
  if (accelerators.empty()) keep_weights_compressed(graph);
  resolve(graph);
  for (size_t id = 0; id < value_count; ++id) program.shapes.push_back(graph.values[id].shape);
  simplify(graph);
  if (!accelerators.empty()) prepare_for_devices(graph);
  for (const auto& accelerator : accelerators) accelerator->claim_nodes(graph);
  optimize(graph);
  expand_unread_weights(graph);
  program.placement = placement_of(graph);
  for (const ValueId id : graph.inputs) program.exposed[id] = graph[id];
  for (const ValueId id : graph.outputs) program.exposed[id] = graph[id];
  program.parts = split_batch(graph);
  if (!accelerators.empty() && program.parts == 1) program.sole_readers = find_sole_readers(graph);
  if (memory == Memory::borrowed) program.in_place_updates = find_in_place_updates(graph);
  cpu::convert_to_float16(graph, isa);
  const size_t weight_bytes = constant_bytes(graph);
  program.steps = cpu::compile(graph, isa, weights, pool);
  program.memory = plan_memory(graph, program.steps, program.parts, memory);
  if (weight_bytes + program.memory.arena_bytes >= StepPrefetcher::min_model_bytes)
    program.prefetcher = StepPrefetcher(graph, program.steps, program.memory);
  for (const auto& step : program.steps) program.cycles += program.parts * step->cycles;
  for (ValueId id = 0; id < static_cast<ValueId>(value_count); ++id) {
    if (graph[id].is_state && program.memory.locations[id].offset >= 0) program.exposed[id] = graph[id];
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const std::byte* held = program.memory.locations[id].constant.get();
    if (held != nullptr && !given.contains(held)) program.folded_bytes += graph[id].byte_size();
  }
  return program;
}

void clear_state(const Value& value, std::byte* elements) {
  std::memset(elements, value.dtype() == DType::int8 ? value.type.quantization.zero_point() : 0, value.byte_size());
}

ProgramInstance::ProgramInstance(std::shared_ptr<const Program> program)
    : program_(std::move(program)), bases_(program_->memory.bases.size()) {
  const MemoryPlan& plan = program_->memory;
  const bool borrows = plan.memory == Memory::borrowed;
  if (!borrows) allocate();
  for (const MemoryLocation& location : plan.locations) {
    const bool varies = !location.constant && location.offset >= 0;
    if (varies && (borrows || location.base > 0)) moving_.push_back(static_cast<ValueId>(views_.size()));
    // Steps never write to their constant inputs.
    auto* data =
        varies && !borrows ? bases_[location.base] + location.offset : const_cast<std::byte*>(location.constant.get());
    views_.push_back({data, location.pitch});
  }
  if (!borrows) reset_state();
}

void ProgramInstance::allocate() {
  owners_.resize(bases_.size());
  own_sizes_.resize(bases_.size());
  owners_[0] = allocate_bytes(own_sizes_[0] = program_->memory.arena_bytes);
  for (const auto& [id, value] : program_->exposed) {
    const int base = program_->memory.locations[id].base;
    if (base == 0) continue;
    // An input or output that the caller replaces is never touched, and so costs nothing.
    owners_[base] = allocate_untouched_bytes(own_sizes_[base] = value.byte_size());
    // Copy a constant output, so that a user who writes to it cannot change the model.
    if (value.constant) std::copy_n(value.constant.get(), value.byte_size(), owners_[base].get());
  }
  std::ranges::transform(owners_, bases_.begin(), [](const auto& owner) { return owner.get(); });
}

std::shared_ptr<std::byte> ProgramInstance::elements(ValueId id) const {
  const MemoryLocation& location = program_->memory.locations[id];
  return {owners_[location.base], bases_[location.base] + location.offset};
}

void ProgramInstance::relocate(ValueId id, std::shared_ptr<std::byte> elements) {
  const int base = program_->memory.locations[id].base;
  if (elements.get() == bases_[base]) return;
  bases_[base] = elements.get();
  owners_[base] = std::move(elements);
  own_sizes_[base] = 0;
}

size_t ProgramInstance::own_bytes() const { return std::reduce(own_sizes_.begin(), own_sizes_.end()); }

void ProgramInstance::run(ThreadPool& pool, const StopToken& stop, Profile* profile) {
  const FlushDenormals flush;
  const ThreadPool::Lease lease(pool, *program_->scratch);
  run_steps(pool, stop, profile);
}

void ProgramInstance::run_steps(ThreadPool& pool, const StopToken& stop, Profile* profile) {
  const std::span<StepProfile> entries = profile != nullptr ? entries_in(*profile) : std::span<StepProfile>();
  Clock::time_point last = entries.empty() ? Clock::time_point() : Clock::now();
  for (int64_t part = 0; part < program_->parts; ++part) {
    for (const ValueId id : moving_) {
      const MemoryLocation& location = program_->memory.locations[id];
      views_[id].data = bases_[location.base] + location.offset + part * location.part_step;
    }
    for (size_t position = 0; position < program_->steps.size(); ++position) {
      throw_if_stopped(stop);
      program_->prefetcher.prefetch(position, views_);
      const Step& step = *program_->steps[position];
      pool.prefetch_when_idle(step.next_weights.divided);
      with_context([&] { return step.origins.front().to_string(); }, [&] { step.run({views_, pool}); });
      if (entries.empty()) continue;
      const Clock::time_point now = Clock::now();
      entries[position].time += now - std::exchange(last, now);
      entries[position].macs += step.macs;
    }
  }
}

std::span<StepProfile> ProgramInstance::entries_in(Profile& profile) const {
  const auto [first, is_new] = profile.first_entries.emplace(program_, profile.steps.size());
  if (is_new) {
    for (const auto& step : program_->steps) profile.steps.push_back({ops_of(*step), step->kernel, step->shape});
  }
  return std::span(profile.steps).subspan(first->second, program_->steps.size());
}

void ProgramInstance::reset_state() const {
  for (const auto& [id, value] : program_->exposed) {
    if (value.is_state) clear_state(value, views_[id].data);
  }
}

}  // namespace junco
