#include "runtime/program.h"

#include <cstring>

#include "backends/cpu/compile.h"
#include "base/denormals.h"
#include "base/fail.h"
#include "passes/passes.h"

namespace junco {

Program compile_program(Graph graph, const cpu::Isa& isa, WeightCache& weights) {
  Program program;
  const size_t value_count = graph.values.size();
  resolve(graph);
  for (size_t id = 0; id < value_count; ++id) program.shapes.push_back(graph.values[id].shape);
  optimize(graph);
  program.node_count = static_cast<int>(graph.nodes.size());
  for (const ValueId id : graph.inputs) program.exposed[id] = graph[id];
  for (const ValueId id : graph.outputs) program.exposed[id] = graph[id];
  program.parts = split_batch(graph);
  program.steps = cpu::compile(graph, isa, weights);
  program.memory = plan_memory(graph, program.steps, program.parts);
  for (const auto& step : program.steps) program.cycles += program.parts * step->cycles;
  for (ValueId id = 0; id < static_cast<ValueId>(value_count); ++id) {
    if (graph[id].is_state && program.memory.places[id].offset >= 0) program.exposed[id] = graph[id];
  }
  return program;
}

Instance::Instance(std::shared_ptr<const Program> program)
    : program_(std::move(program)), arena_(allocate_bytes(program_->memory.arena_bytes)) {
  for (const Place& place : program_->memory.places) {
    // Steps never write to their constant inputs.
    auto* data = place.offset >= 0 ? arena_.get() + place.offset : const_cast<std::byte*>(place.constant.get());
    views_.push_back({data, place.pitch});
  }
  for (const auto& [id, value] : program_->exposed) {
    // A user may write to an output, which must not reach the model's own bytes.
    if (value.constant) {
      std::copy_n(value.constant.get(), value.byte_size(),
                  (constant_outputs_[id] = allocate_bytes(value.byte_size())).get());
    }
  }
  reset_state();
}

std::shared_ptr<std::byte> Instance::elements(ValueId id) const {
  const auto constant = constant_outputs_.find(id);
  return constant != constant_outputs_.end()
             ? constant->second
             : std::shared_ptr<std::byte>(arena_, arena_.get() + program_->memory.places[id].offset);
}

void Instance::run(ThreadPool& pool, const std::stop_token& stop, std::span<StepProfile> profiles) {
  using Clock = std::chrono::steady_clock;
  const FlushDenormals flush;
  const ThreadPool::Loan loan(pool, *program_->scratch);
  Clock::time_point last = profiles.empty() ? Clock::time_point() : Clock::now();
  for (int64_t part = 0; part < program_->parts; ++part) {
    for (size_t id = 0; program_->parts > 1 && id < views_.size(); ++id) {
      const Place& place = program_->memory.places[id];
      if (place.part_step != 0) views_[id].data = arena_.get() + place.offset + part * place.part_step;
    }
    for (size_t position = 0; position < program_->steps.size(); ++position) {
      if (stop.stop_requested()) fail(ErrorCategory::cancelled, "the run was cancelled");
      const Step& step = *program_->steps[position];
      with_context([&] { return step.origins.front().to_string(); }, [&] { step.run({views_, pool}); });
      if (profiles.empty()) continue;
      const Clock::time_point now = Clock::now();
      profiles[position].time += now - std::exchange(last, now);
    }
  }
}

void Instance::reset_state() const {
  for (const auto& [id, value] : program_->exposed) {
    if (value.is_state)
      std::memset(views_[id].data, value.type.is_byte() ? value.type.quantization.zero_point() : 0, value.byte_size());
  }
}

}  // namespace junco
