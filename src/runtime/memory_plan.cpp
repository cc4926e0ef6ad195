#include "runtime/memory_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "runtime/arena_layout.h"

namespace junco {
namespace {

/// The memory of one value, or of several that differ only in shape. It may be nested in another storage.
struct Storage {
  ValueId leader = no_value;  // The storage that this one was merged into; itself if none.
  ValueId parent = no_value;
  ptrdiff_t offset = 0;  // In the parent.
  int height = 0;        // How many levels of storages are nested in it.
  bool has_parents_pitch = false;
  bool must_be_dense = false;
  bool is_input = false;
  bool is_output = false;
  bool is_fixed = false;  // A constant or state, which is never aliased.
  int first_use = INT32_MAX;
  int last_use = -1;
  int base = 0;
};

class Planner {
 public:
  Planner(const Graph& graph, const Steps& steps, int64_t parts)
      : graph_(graph), parts_(parts), storages_(graph.values.size()) {
    for (ValueId id = 0; id < std::ssize(storages_); ++id) {
      storages_[id] = {.leader = id, .is_fixed = graph[id].constant || graph[id].is_state};
    }
    for (const ValueId id : graph.inputs) storages_[id].is_input = storages_[id].must_be_dense = true;
    for (const ValueId id : graph.outputs) storages_[id].is_output = storages_[id].must_be_dense = true;
    for (const auto& step : steps) {
      if (!step->accepts_strided_rows) for_each_value(*step, [&](ValueId id) { storages_[id].must_be_dense = true; });
    }
  }

  /// Grants as many aliases as possible, and removes the copy steps that they make unnecessary.
  void grant_aliases(Steps& steps) {
    // Reshapes come first, so that each storage's needs are known before it is put inside another.
    for (const bool merging : {true, false}) {
      for (auto& step : steps) {
        if (!step || step->aliases.empty() ||
            (step->aliases[0].part != no_value && step->aliases[0].kind == Alias::Kind::same) != merging)
          continue;
        const auto granted = std::ranges::count_if(
            step->aliases, [&](const Alias& alias) { return merging ? merge(alias) : nest(alias); });
        if (granted == std::ssize(step->aliases)) step.reset();
      }
    }
    std::erase(steps, nullptr);
  }

  /// Lets a step that can update a value in place do so, if nothing reads the old contents afterwards.
  void update_in_place(const Steps& steps) {
    std::vector<int> last_reads(storages_.size(), -1);
    for (int index = 0; index < std::ssize(steps); ++index) {
      for (const ValueId id : steps[index]->inputs) last_reads[root_of(id)] = index;
    }
    for (int index = 0; index < std::ssize(steps); ++index) {
      const Step& step = *steps[index];
      if (!can_update_in_place(step)) continue;
      Storage& old = of(step.inputs[0]);
      Storage& updated = of(step.outputs[0]);
      if (old.is_fixed || old.is_input || old.is_output || updated.is_fixed || last_reads[old.leader] != index)
        continue;
      last_reads[old.leader] = last_reads[updated.leader];
      old.is_output = updated.is_output;
      updated.leader = old.leader;
    }
  }

  MemoryPlan lay_out(const Steps& steps, Memory memory) {
    const auto end = static_cast<int>(steps.size());
    std::vector<bool> used(storages_.size());
    const auto use = [&](ValueId id, int first, int last) {
      used[id] = true;
      Storage& root = storages_[root_of(id)];
      root.first_use = std::min(root.first_use, graph_[id].is_state ? 0 : first);
      root.last_use = std::max(root.last_use, graph_[id].is_state ? end : last);
    };
    for (int index = 0; index < end; ++index) for_each_value(*steps[index], [&](ValueId id) { use(id, index, index); });
    int bases = 0;
    for (const auto* ports : {&graph_.inputs, &graph_.outputs}) {
      for (const ValueId id : *ports) {
        use(id, 0, end);
        of(id).base = ++bases;
      }
    }

    MemoryPlan plan{.locations = std::vector<MemoryLocation>(storages_.size()),
                    .bases = find_base_uses(steps, bases),
                    .memory = memory};
    const std::vector<ptrdiff_t> offsets = place_roots(plan.arena_bytes);
    for (ValueId id = 0; id < std::ssize(storages_); ++id) {
      if (!used[id]) continue;
      MemoryLocation& location =
          plan.locations[id] = {graph_[id].constant, offsets[root_of(id)], row_bytes(id), part_step(root_of(id))};
      location.base = storages_[root_of(id)].base;
      if (location.base > 0) location.offset = 0;
      bool inherits = true;
      for (const Storage* inner = &of(id); inner->parent != no_value; inner = &of(inner->parent)) {
        location.offset += inner->offset;
        inherits = inherits && inner->has_parents_pitch;
        if (inherits) location.pitch = row_bytes(inner->parent);
      }
    }
    return plan;
  }

 private:
  template <typename Visit>
  static void for_each_value(const Step& step, const Visit& visit) {
    std::ranges::for_each(step.inputs, visit);
    std::ranges::for_each(step.outputs, visit);
  }

  ptrdiff_t row_bytes(ValueId id) const {
    return graph_[id].shape.back() * static_cast<ptrdiff_t>(size_of(graph_[id].dtype()));
  }

  ptrdiff_t part_step(ValueId root) const {
    return storages_[root].is_input || storages_[root].is_output ? static_cast<ptrdiff_t>(graph_[root].byte_size()) : 0;
  }

  Storage& of(ValueId id) {
    while (storages_[id].leader != id) id = storages_[id].leader;
    return storages_[id];
  }

  ValueId root_of(ValueId id) {
    while (of(id).parent != no_value) id = of(id).parent;
    return of(id).leader;
  }

  /// Whether the step's first input and its output are whole storages, and no other input is a view of the first.
  bool can_update_in_place(const Step& step) {
    return step.updates_in_place && of(step.inputs[0]).parent == no_value && of(step.outputs[0]).parent == no_value &&
           std::ranges::count(step.inputs, root_of(step.inputs[0]), [&](ValueId id) { return root_of(id); }) == 1;
  }

  std::vector<BaseUse> find_base_uses(const Steps& steps, int last_base) {
    std::vector<BaseUse> uses(last_base + 1);
    const auto base_of = [&](ValueId id) { return storages_[root_of(id)].base; };
    for (int index = 0; index < std::ssize(steps); ++index) {
      const Step& step = *steps[index];
      for (const ValueId id : step.inputs) uses[base_of(id)].last_read = index;
      for (const ValueId id : step.outputs) {
        BaseUse& use = uses[base_of(id)];
        if (use.first_write < index) continue;
        use.first_write = index;
        use.updates = can_update_in_place(step) ? base_of(step.inputs[0]) : 0;
      }
    }
    return uses;
  }

  // An output never shares with an input, which the user may fill for the next run before reading it.
  bool merge(const Alias& alias) {
    Storage& part = of(alias.part);
    Storage& whole = of(alias.whole);
    if (whole.is_fixed || (part.is_output && (whole.is_input || whole.is_output))) return false;
    whole.must_be_dense = whole.must_be_dense || part.must_be_dense;
    whole.is_output = whole.is_output || part.is_output;
    part.leader = whole.leader;
    return true;
  }

  bool nest(const Alias& alias) {
    if (alias.part == no_value) return false;
    Storage& part = of(alias.part);
    Storage& whole = of(alias.whole);
    const bool by_columns = alias.kind == Alias::Kind::columns;
    if (part.parent != no_value || part.is_fixed || part.is_input || part.is_output || whole.is_fixed ||
        (by_columns ? part.must_be_dense : whole.has_parents_pitch) || root_of(alias.whole) == part.leader) {
      return false;
    }
    // Bounds the nesting, so that roots are quick to find. A long chain of concatenations is copied now and then.
    constexpr int max_depth = 256;
    std::vector<Storage*> outer{&whole};
    while (outer.back()->parent != no_value) outer.push_back(&of(outer.back()->parent));
    if (part.height + std::ssize(outer) > max_depth) return false;
    for (int height = part.height; Storage * storage : outer) storage->height = std::max(storage->height, ++height);
    whole.must_be_dense = whole.must_be_dense || !by_columns;
    part.parent = alias.whole;
    part.offset = alias.offset;
    part.has_parents_pitch = by_columns;
    return true;
  }

  std::vector<ptrdiff_t> place_roots(size_t& arena_bytes) const {
    std::vector<ValueId> roots;
    std::vector<BufferLifetime> buffers;
    for (ValueId id = 0; id < std::ssize(storages_); ++id) {
      if (storages_[id].last_use < 0 || storages_[id].base > 0 || graph_[id].constant) continue;
      const auto size =
          std::max<ptrdiff_t>({static_cast<ptrdiff_t>(graph_[id].byte_size()), parts_ * part_step(id), 1});
      roots.push_back(id);
      buffers.push_back({round_up(size, buffer_alignment), storages_[id].first_use, storages_[id].last_use});
    }
    arena_bytes = lay_out_arena(buffers);
    std::vector<ptrdiff_t> offsets(storages_.size(), -1);
    for (size_t i = 0; i < roots.size(); ++i) offsets[roots[i]] = buffers[i].offset;
    return offsets;
  }

  const Graph& graph_;
  int64_t parts_;
  std::vector<Storage> storages_;
};

}  // namespace

bool MemoryPlan::can_overwrite(ValueId input, ValueId output) const {
  const int base = locations[input].base;
  const int last_read = bases[base].last_read;
  const BaseUse& written = bases[locations[output].base];
  return last_read < written.first_write || (last_read == written.first_write && written.updates == base);
}

MemoryPlan plan_memory(const Graph& graph, Steps& steps, int64_t parts, Memory memory) {
  Planner planner(graph, steps, parts);
  planner.grant_aliases(steps);
  planner.update_in_place(steps);
  return planner.lay_out(steps, memory);
}

}  // namespace junco
