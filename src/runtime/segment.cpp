#include "runtime/segment.h"

#include <cstring>
#include <unordered_map>

#include "ops/nn/decompress.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// Whether a value could be a shape, or a part of one.
bool is_shape_like(const Value& value) {
  return (value.dtype() == DType::int32 || value.dtype() == DType::int64) &&
         value.shape.elements() <= 2 * Shape::max_rank;
}

}  // namespace

ExecutionFrame::ExecutionFrame(Graph source)
    : graph(std::move(source)), last_reads(graph.values.size(), -1), from_shapes(graph.values.size()) {
  for (Value& value : graph.values) {
    DynamicTensor& slot = slots.emplace_back(value);
    if (value.constant) slot.view(constant_ref(value));
    if (value.is_state) slot.resize(value.shape);
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.as<Decompress>() != nullptr && compressed.emplace(node.output(), node).second;
  });
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    // A dynamic op may alias an output to an input, which must then stay live.
    const int until = graph.nodes[index].as<Dynamic>() != nullptr ? forever : index;
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id != no_value) last_reads[id] = std::max(last_reads[id], until);
    }
  }
  for (const auto& [weights, node] : compressed) {
    for (const ValueId id : node.inputs) last_reads[id] = std::max(last_reads[id], last_reads[weights]);
  }
  for (const ValueId id : graph.outputs) last_reads[id] = forever;
}

GraphSegment::GraphSegment(const ExecutionFrame& frame, Interval nodes, const std::vector<ValueId>& known,
                           CompileContext& compile_context)
    : nodes_(nodes), reads_only_shapes_(known.empty()) {
  Graph graph = extract(frame, known);
  const std::vector<ValueId> outputs = graph.outputs;
  try {
    instance_ = std::make_unique<ProgramInstance>(
        std::make_shared<const Program>(compile_program(std::move(graph), compile_context.isa, compile_context.weights,
                                                        Memory::borrowed, compile_context.accelerators)));
  } catch (const ShapeNeedsData& need) {
    throw ShapeNeedsData{positions_[need.node], need.value < std::ssize(ids_) ? ids_[need.value] : no_value};
  }
  for (const ValueId id : outputs) {
    const Value& value = program().exposed.at(id);
    outputs_.push_back({ids_[id], value.shape, value.constant});
  }
}

Graph GraphSegment::extract(const ExecutionFrame& frame, const std::vector<ValueId>& known) {
  Graph graph;
  std::unordered_map<ValueId, ValueId> own_ids;
  const auto add = [&](ValueId id) {
    ids_.push_back(id);
    return own_ids[id] = graph.add(frame.graph[id]);
  };
  const auto read = [&](ValueId id) {
    if (own_ids.contains(id)) return own_ids[id];
    const ValueId own = add(id);
    Value& value = graph[own];
    if (value.constant) return own;
    if (frame.from_shapes[id] || std::ranges::count(known, id) > 0) {
      const std::shared_ptr<std::byte> elements = allocate_bytes(value.byte_size());
      std::copy_n(frame.slots[id].ref().bytes, value.byte_size(), elements.get());
      value.constant = elements;
      value.is_state = false;
    } else {
      graph.inputs.push_back(own);
    }
    inputs_.push_back({id, value.shape, value.constant});
    return own;
  };
  const auto copy = [&](Node node, int64_t position) {
    for (ValueId& id : node.inputs) id = id == no_value ? no_value : read(id);
    for (ValueId& id : node.outputs) {
      const bool outlives = frame.last_reads[id] >= nodes_.end && !frame.compressed.contains(id);
      id = add(id);
      if (outlives) graph.outputs.push_back(id);
    }
    graph.nodes.push_back(std::move(node));
    positions_.push_back(position);
  };
  for (int64_t position = nodes_.begin; position < nodes_.end; ++position) {
    const Node& node = frame.graph.nodes[position];
    for (const ValueId id : node.inputs) {
      if (frame.compressed.contains(id) && !own_ids.contains(id)) copy(frame.compressed.at(id), position);
    }
    copy(node, position);
  }
  return graph;
}

bool GraphSegment::fits(const ExecutionFrame& frame) const {
  return std::ranges::all_of(inputs_, [&](const BoundValue& input) {
    const TensorRef given = frame.slots[input.id].ref();
    return given.shape() == input.shape &&
           (!input.constant || std::memcmp(given.bytes, input.constant.get(), given.value->byte_size()) == 0);
  });
}

void GraphSegment::prepare(ExecutionFrame& frame) {
  for (const auto& [input, output] : program().in_place_updates) {
    DynamicTensor& old = frame.slots[ids_[input]];
    if (old.is_owner() && frame.last_reads[ids_[input]] < nodes_.end) frame.slots[ids_[output]].take(old);
  }
  for (const BoundValue& output : outputs_) {
    const TensorRef target = frame.slots[output.id].resize(output.shape);
    if (output.constant) std::memcpy(target.bytes, output.constant.get(), target.value->byte_size());
    frame.from_shapes[output.id] = output.constant && reads_only_shapes_ && is_shape_like(*target.value);
  }
}

void GraphSegment::run(const ExecutionFrame& frame, CompileContext& compile_context, const RunContext& run) {
  const size_t arena_bytes = program().memory.arena_bytes;
  if (arena_bytes > compile_context.arena.size()) compile_context.arena = Buffer<std::byte>(arena_bytes);
  auto base = instance_->bases().begin();
  *base++ = compile_context.arena.data();
  for (const BoundValue& input : inputs_) {
    if (!input.constant) *base++ = frame.slots[input.id].ref().bytes;
  }
  for (const BoundValue& output : outputs_) *base++ = frame.slots[output.id].ref().bytes;
  instance_->run_steps(run.pool_for(program().cycles), run.stop, run.profile);
}

std::vector<Interval> GraphSegment::unchanged_layers(const GraphSegment& other, const ExecutionFrame& frame) const {
  // Packing fewer weights than this costs about as much as the rest of compiling does.
  constexpr size_t min_weight_bytes = size_t{64} * 1024;
  std::set<ValueId> changed;
  for (size_t own = 0; own < ids_.size(); ++own) {
    if (program().shapes[own] != other.program().shapes[own] || frame.from_shapes[ids_[own]]) changed.insert(ids_[own]);
  }
  const auto is_changed = [&](ValueId id) { return changed.contains(id); };
  std::vector<Interval> ranges;
  int64_t begin = nodes_.begin;
  size_t weight_bytes = 0;
  for (int64_t index = begin; index <= nodes_.end; ++index) {
    const Node* node = index < nodes_.end ? &frame.graph.nodes[index] : nullptr;
    if (node != nullptr && std::ranges::none_of(node->inputs, is_changed) &&
        std::ranges::none_of(node->outputs, is_changed)) {
      for (const ValueId id : node->inputs) {
        if (id != no_value && (frame.graph[id].constant || frame.compressed.contains(id)))
          weight_bytes += frame.graph[id].byte_size();
      }
      continue;
    }
    if (std::exchange(weight_bytes, 0) >= min_weight_bytes) ranges.push_back({begin, index});
    begin = index + 1;
    // Shape vectors that the node computes may have changed too, and would be compiled into their readers.
    if (node != nullptr)
      std::ranges::copy_if(node->outputs, std::inserter(changed, changed.end()),
                           [&](ValueId id) { return is_shape_like(frame.graph[id]); });
  }
  return ranges;
}

size_t GraphSegment::footprint() const {
  constexpr size_t bytes_per_value = 1024;
  return program().folded_bytes + bytes_per_value * program().memory.locations.size();
}

GraphSegment* SegmentCache::find(const ExecutionFrame& frame) {
  // A loop meets its shapes in the same order in every run, so the search starts where the last one ended.
  for (size_t tried = 0; tried < segments_.size(); ++tried) {
    if (segments_[latest_]->fits(frame)) return segments_[latest_].get();
    latest_ = latest_ + 1 == segments_.size() ? 0 : latest_ + 1;
  }
  return nullptr;
}

GraphSegment& SegmentCache::add(std::unique_ptr<GraphSegment> segment) {
  constexpr size_t max_bytes = size_t{4} << 20;
  constexpr size_t always_kept = 3;
  footprint_ += segment->footprint();
  // LRU would, in a loop that is too long for the cache, evict each segment just before it is needed.
  while (footprint_ > max_bytes && segments_.size() > always_kept) {
    const auto dropped = segments_.begin() + static_cast<ptrdiff_t>(random_() % segments_.size());
    footprint_ -= (*dropped)->footprint();
    segments_.erase(dropped);
  }
  latest_ = segments_.size();
  return *segments_.emplace_back(std::move(segment));
}

}  // namespace junco
