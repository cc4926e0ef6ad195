#include "backends/vulkan/plan.h"

namespace junco::vulkan {
namespace {

class Planner {
 public:
  Planner(const TaskGraph& work, const DeviceTraits& traits, bool float16)
      : work_(work), traits_(traits), float16_(float16), producers_(work.tensors.size()), views_(work.tensors.size()) {
    for (const Task& task : work.tasks) producers_[task.output] = &task;
  }

  Plan plan() && {
    for (const TaskInput& input : work_.inputs) add(input);
    // Propagate destinations backwards, from the outputs and concatenations to the kernels that write them.
    Copies last;
    for (const TensorId id : work_.outputs) {
      const View port = allocate(MemoryPool::outputs, id);
      plan_.outputs.push_back(port.storage);
      if (!write_into(id, port)) last.emplace_back(id, port);
    }
    std::vector<Copies> copies(work_.tasks.size());
    for (size_t index = work_.tasks.size(); index-- > 0;) {
      const Task& task = work_.tasks[index];
      if (!std::holds_alternative<Concatenation>(task.what)) continue;
      const Copies parts = *parts_of(task, view_of(task.output));
      for (const auto& [id, view] : parts) {
        if (!write_into(id, view)) copies[index].emplace_back(id, view);
      }
    }
    for (size_t index = 0; index < work_.tasks.size(); ++index) {
      add(work_.tasks[index]);
      for (const auto& [id, view] : copies[index]) copy(id, view);
    }
    for (const auto& [id, view] : last) copy(id, view);
    schedule(plan_, traits_);
    return std::move(plan_);
  }

 private:
  using Copies = std::vector<std::pair<TensorId, View>>;

  View allocate(MemoryPool pool, TensorId id) {
    const GpuTensor& tensor = work_.tensors[id];
    const bool is_port = pool == MemoryPool::inputs || pool == MemoryPool::outputs;
    plan_.storages.push_back({pool, id, tensor.elements, float16_ && tensor.allows_float16 && !is_port});
    return {plan_.storages.size() - 1, Layout::dense(tensor.elements)};
  }

  View view_of(TensorId id) {
    if (!views_[id]) views_[id] = allocate(work_.tensors[id].fill ? MemoryPool::constants : MemoryPool::arena, id);
    return *views_[id];
  }

  /// The view of each input of a concatenation whose output is `whole`.
  std::optional<Copies> parts_of(const Task& task, const View& whole) const {
    const int64_t rows = std::get<Concatenation>(task.what).rows;
    const int64_t pitch = work_.tensors[task.output].elements / rows;
    Copies parts;
    for (int64_t first = 0; const TensorId id : task.inputs) {
      const int64_t width = work_.tensors[id].elements / rows;
      const std::optional<Layout> layout = whole.layout.at({{rows, width}, {pitch, 1}, first});
      if (!layout) return {};
      parts.emplace_back(id, View{whole.storage, *layout});
      first += width;
    }
    return parts;
  }

  /// Tries to make the producer of a tensor write it straight into `view`, and returns whether it can.
  bool write_into(TensorId id, const View& view) {
    const Task* task = producers_[id];
    if (task == nullptr || views_[id]) return false;
    if (const auto* picked = std::get_if<Layout>(&task->what)) {
      const std::optional<Layout> inverse = picked->inverse(work_.tensors[task->inputs[0]].elements);
      const std::optional<Layout> layout = inverse ? view.layout.at(*inverse) : std::nullopt;
      if (!layout || !write_into(task->inputs[0], {view.storage, *layout})) return false;
    } else if (std::holds_alternative<Concatenation>(task->what) && !parts_of(*task, view)) {
      return false;
    } else if (!work_.tensors[id].allows_float16) {
      plan_.storages[view.storage].is_float16 = false;
    }
    views_[id] = view;
    return true;
  }

  void add(const TaskInput& input) {
    const TensorId written = input.unpacking ? input.unpacking->inputs[0] : input.floats;
    views_[written] = allocate(MemoryPool::inputs, written);
    if (input.unpacking) {
      add(*input.unpacking);
      plan_.dispatches.back().unpacks = plan_.inputs.size();
    }
    plan_.inputs.push_back({views_[written]->storage, views_[input.floats]->storage});
  }

  void add(const Task& task) {
    if (const auto* picked = std::get_if<Layout>(&task.what); picked != nullptr && !views_[task.output]) {
      const TensorId id = task.inputs[0];
      if (!view_of(id).layout.at(*picked)) make_dense(id);
      views_[task.output] = {views_[id]->storage, *views_[id]->layout.at(*picked)};
    } else if (const auto* kernel = std::get_if<Kernel>(&task.what)) {
      Dispatch dispatch{*kernel, {view_of(task.output)}};
      for (const TensorId id : task.inputs) {
        const size_t slot = dispatch.operands.size();
        const bool is_scattered = std::abs(view_of(id).layout.innermost().stride) > 1;
        if (is_scattered && slot < kernel->accesses.size() && kernel->accesses[slot].is_reread) make_dense(id);
        dispatch.operands.push_back(*views_[id]);
      }
      add(std::move(dispatch));
    }
  }

  void add(Dispatch dispatch) {
    // Two threads must not each write half of a 32-bit word.
    if (!dispatch.takes_vectors(0)) plan_.storages[dispatch.operands[0].storage].is_float16 = false;
    plan_.dispatches.push_back(std::move(dispatch));
  }

  void copy(TensorId id, const View& target) {
    Dispatch dispatch{elementwise(work_.tensors[id].elements, traits_), {target, view_of(id)}};
    dispatch.kernel.epilogue = {{.registers = {first_input_register}}};
    add(std::move(dispatch));
  }

  void make_dense(TensorId id) {
    const View dense = allocate(MemoryPool::arena, id);
    copy(id, dense);
    views_[id] = dense;
  }

  const TaskGraph& work_;
  const DeviceTraits& traits_;
  bool float16_;
  std::vector<const Task*> producers_;
  std::vector<std::optional<View>> views_;
  Plan plan_;
};

}  // namespace

Interval Plan::bound(const View& view, const DeviceTraits& traits) const {
  const int64_t size = storages[view.storage].element_bytes();
  const Interval reach = view.layout.reach();
  return {reach.begin * size / traits.alignment * traits.alignment, round_up(reach.end * size, 4)};
}

Plan make_plan(const TaskGraph& work, const DeviceTraits& traits, bool float16) {
  return Planner(work, traits, float16).plan();
}

}  // namespace junco::vulkan
