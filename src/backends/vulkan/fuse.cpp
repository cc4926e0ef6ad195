#include <algorithm>
#include <set>

#include "backends/vulkan/tasks.h"

namespace junco::vulkan {
namespace {

/// A kernel with the epilogue that it has fused so far.
class Fusion {
 public:
  explicit Fusion(Task task) : task_(std::move(task)), results_{task_.output}, own_inputs_(std::ssize(task_.inputs)) {}

  const Task& task() const { return task_; }

  /// Appends an op to the epilogue. Returns false if the kernel is now too large, and must be discarded.
  bool take(const Task& next) {
    EpilogueOp epilogue_op = std::get<EpilogueOp>(next.what);
    std::ranges::transform(next.inputs, epilogue_op.registers.begin(), [&](TensorId id) { return register_of(id); });
    std::vector<EpilogueOp>& epilogue = std::get<Kernel>(task_.what).epilogue;
    epilogue.push_back(epilogue_op);
    results_.push_back(task_.output = next.output);
    return epilogue.size() <= max_epilogue_ops && task_.inputs.size() <= input_slots;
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

/// For each tensor, the positions of the tasks that read it. The host counts as a task after the last.
std::vector<std::vector<size_t>> readers_of(const TaskGraph& work) {
  std::vector<std::vector<size_t>> readers(work.tensors.size());
  for (size_t index = 0; index < work.tasks.size(); ++index) {
    for (const TensorId id : work.tasks[index].inputs) {
      if (id != immediate) readers[id].push_back(index);
    }
  }
  for (const TensorId id : work.outputs) readers[id].push_back(work.tasks.size());
  return readers;
}

/// Gathers tasks into groups, each of which becomes one kernel.
class Grouper {
 public:
  Grouper(const TaskGraph& work, const DeviceTraits& traits)
      : work_(work), traits_(traits), readers_(readers_of(work)), group_of_(work.tasks.size() + 1, none) {}

  std::vector<Task> fused_tasks() && {
    // Where branches join, the longest gets the ops. If a shorter one did, it would have to wait for the longest.
    for (const size_t index : kernels_from_the_deepest()) grow(index);
    for (size_t index = 0; index < work_.tasks.size(); ++index) {
      if (is_free_op(index)) grow(index);
    }
    for (size_t index = work_.tasks.size(); index-- > 0;) {
      if (is_op(index) && groups_[group_of_[index]].back() == index) merge_into_reader(group_of_[index]);
    }
    // A fused kernel runs at the position of its last epilogue op, since all its inputs are ready by then.
    std::vector<Task> tasks;
    for (size_t index = 0; index < work_.tasks.size(); ++index) {
      if (group_of_[index] == none) {
        tasks.push_back(work_.tasks[index]);
      } else if (const Group& group = groups_[group_of_[index]]; group.back() == index) {
        tasks.push_back(*fuse_group(group));
      }
    }
    return tasks;
  }

 private:
  /// The positions of its tasks: a kernel, if it has one, and then its elementwise ops in order.
  using Group = std::vector<size_t>;
  static constexpr size_t none = SIZE_MAX;

  bool is_op(size_t index) const {
    return index < work_.tasks.size() && std::holds_alternative<EpilogueOp>(work_.tasks[index].what);
  }
  bool is_free_op(size_t index) const { return is_op(index) && group_of_[index] == none; }
  const std::vector<size_t>& readers(size_t index) const { return readers_[work_.tasks[index].output]; }

  std::vector<size_t> kernels_from_the_deepest() const {
    std::vector<int> depths(work_.tensors.size());
    std::vector<size_t> kernels;
    for (size_t index = 0; index < work_.tasks.size(); ++index) {
      const Task& task = work_.tasks[index];
      int& depth = depths[task.output];
      for (const TensorId id : task.inputs) depth = id == immediate ? depth : std::max(depth, depths[id]);
      if (!std::holds_alternative<Kernel>(task.what)) continue;
      ++depth;
      kernels.push_back(index);
    }
    std::ranges::sort(kernels, {}, [&](size_t index) { return std::pair(-depths[work_.tasks[index].output], index); });
    return kernels;
  }

  /// Empty if the kernel would be too large.
  std::optional<Task> fuse_group(const Group& group) const {
    const Task& head = work_.tasks[group[0]];
    const int64_t elements = work_.tensors[head.output].elements;
    Fusion fusion(is_op(group[0]) ? Task{elementwise(elements, traits_), {}, immediate} : head);
    for (const size_t index : group) {
      if (is_op(index) && !fusion.take(work_.tasks[index])) return {};
    }
    return fusion.task();
  }

  /// Makes a group of a task and its readers, in order. It may end wherever only its last result has other readers.
  void grow(size_t head) {
    Group group{head};
    size_t size = 1;
    std::set<size_t> waiting(readers(head).begin(), readers(head).end());
    while (!waiting.empty()) {
      group.push_back(waiting.extract(waiting.begin()).value());
      if (!is_free_op(group.back()) || !fuse_group(group)) break;
      if (waiting.empty()) size = group.size();
      waiting.insert(readers(group.back()).begin(), readers(group.back()).end());
    }
    group.resize(size);
    for (const size_t index : group) group_of_[index] = groups_.size();
    groups_.push_back(std::move(group));
  }

  /// Moves a group of elementwise ops into the epilogue that alone reads its result, if there is one with room.
  void merge_into_reader(size_t number) {
    const Group& group = groups_[number];
    const std::vector<size_t>& next = readers(group.back());
    if (!is_op(group[0]) || next.empty()) return;
    const size_t target = group_of_[next[0]];
    if (!std::ranges::all_of(next, [&](size_t index) { return is_op(index) && group_of_[index] == target; })) return;
    Group both = groups_[target];
    for (const size_t index : group) {
      both.insert(std::upper_bound(both.begin() + (is_op(both[0]) ? 0 : 1), both.end(), index), index);
    }
    if (!fuse_group(both)) return;
    for (const size_t index : group) group_of_[index] = target;
    groups_[target] = std::move(both);
  }

  const TaskGraph& work_;
  const DeviceTraits& traits_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<size_t> group_of_;  // For each task, and for the host.
  std::vector<Group> groups_;
};

}  // namespace

Kernel elementwise(int64_t elements, const DeviceTraits& traits) {
  return {"elementwise", divide_up(elements, 4 * traits.threads), {{elements}}, {elements}};
}

void fuse(TaskGraph& work, const DeviceTraits& traits) { work.tasks = Grouper(work, traits).fused_tasks(); }

}  // namespace junco::vulkan
