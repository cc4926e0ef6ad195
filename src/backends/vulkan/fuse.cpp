#include <algorithm>
#include <set>

#include "backends/vulkan/tasks.h"

namespace junco::vulkan {
namespace {

/// A kernel with the stages that it has taken so far.
class Fusion {
 public:
  explicit Fusion(Task task) : task_(std::move(task)), results_{task_.output}, own_inputs_(std::ssize(task_.inputs)) {}

  const Task& task() const { return task_; }

  /// Returns whether it has room for the stage. If not, it is of no more use.
  bool take(const Task& next) {
    Stage stage = std::get<Stage>(next.what);
    std::ranges::transform(next.inputs, stage.registers.begin(), [&](TensorId id) { return register_of(id); });
    std::vector<Stage>& stages = std::get<Kernel>(task_.what).stages;
    stages.push_back(stage);
    results_.push_back(task_.output = next.output);
    return stages.size() <= stage_slots && task_.inputs.size() <= input_slots;
  }

 private:
  int register_of(TensorId id) {
    if (id == immediate) return alpha_register;
    if (const auto result = std::ranges::find(results_, id); result != results_.end()) {
      return static_cast<int>(result - results_.begin());
    }
    std::vector<TensorId>& inputs = task_.inputs;
    const auto slot = static_cast<int>(std::find(inputs.begin() + own_inputs_, inputs.end(), id) - inputs.begin());
    if (slot == std::ssize(inputs)) inputs.push_back(id);
    return first_input_register + slot;
  }

  Task task_;
  std::vector<TensorId> results_;  // By register.
  ptrdiff_t own_inputs_;
};

}  // namespace

Kernel elementwise(int64_t elements, const Traits& traits) {
  return {"elementwise", divide_up(elements, 4 * traits.threads), {{elements}}, {elements}};
}

void fuse(Work& work, const Traits& traits) {
  std::vector<Task>& tasks = work.tasks;
  const size_t outside = tasks.size();
  std::vector<std::vector<size_t>> readers(work.tensors.size());
  for (size_t index = 0; index < tasks.size(); ++index) {
    for (const TensorId id : tasks[index].inputs) {
      if (id != immediate) readers[id].push_back(index);
    }
  }
  for (const TensorId id : work.outputs) readers[id].push_back(outside);

  std::vector<bool> is_taken(tasks.size() + 1);
  is_taken[outside] = true;
  // A kernel runs where its last stage stood, since by then all that its stages read is ready.
  std::vector<std::optional<Task>> placed(tasks.size());
  for (size_t index = 0; index < tasks.size(); ++index) {
    if (is_taken[index]) continue;
    const Task& head = tasks[index];
    const bool is_stage = std::holds_alternative<Stage>(head.what);
    if (!is_stage && !std::holds_alternative<Kernel>(head.what)) {
      placed[index] = head;
      continue;
    }
    Fusion fusion(is_stage ? Task{elementwise(work.tensors[head.output].elements, traits), {}, immediate} : head);
    if (is_stage) fusion.take(head);

    // It takes its readers in order, and may stop wherever only its last result is still wanted.
    Task best = fusion.task();
    size_t last = index;
    std::vector<size_t> members;
    std::set<size_t> waiting(readers[head.output].begin(), readers[head.output].end());
    while (!waiting.empty()) {
      const size_t next = waiting.extract(waiting.begin()).value();
      if (is_taken[next] || !std::holds_alternative<Stage>(tasks[next].what) || !fusion.take(tasks[next])) break;
      members.push_back(next);
      if (waiting.empty()) {
        best = fusion.task();
        last = next;
      }
      waiting.insert(readers[tasks[next].output].begin(), readers[tasks[next].output].end());
    }
    for (const size_t member : members) is_taken[member] = member <= last;
    placed[last] = std::move(best);
  }
  tasks.clear();
  for (std::optional<Task>& task : placed) {
    if (task) tasks.push_back(*std::move(task));
  }
}

}  // namespace junco::vulkan
