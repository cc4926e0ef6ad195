#include "runtime/dynamic_executor.h"

#include "base/cancellation.h"
#include "base/fail.h"
#include "passes/compressed_weights.h"
#include "passes/passes.h"

namespace junco {
namespace {

Graph prepared(Graph graph, const Accelerators& accelerators) {
  accelerators.empty() ? fold_all_but_weights(graph) : fold_constants(graph);
  hoist_input_projections(graph);
  fuse_list_updates(graph);
  group_variable_ops(graph);
  return graph;
}

/// Propagates the caller's constant arguments into a subgraph, so that weights get packed.
Graph specialized(const Subgraph& subgraph, const Graph& caller) {
  Graph graph = *subgraph.graph;
  std::vector<int> listings(graph.values.size());
  for (const ValueId id : graph.inputs) ++listings[id];
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    Value& input = graph[graph.inputs[position]];
    input.is_state = false;  // The caller owns the state.
    const ValueId id = position < subgraph.arguments.size() ? subgraph.arguments[position] : no_value;
    if (id != no_value && caller[id].constant && caller[id].dtype() == input.dtype() &&
        listings[graph.inputs[position]] == 1) {
      input.shape = caller[id].shape;
      input.constant = caller[id].constant;
    }
  }
  return graph;
}

}  // namespace

DynamicExecutor::DynamicExecutor(Graph graph, ExecutorContext& context)
    : context_(context),
      frame_(prepared(std::move(graph), context.compile_context.accelerators)),
      node_states_(frame_.graph.nodes.size()) {
  std::vector<bool> is_written(frame_.slots.size());
  for (int64_t index = 0; index < std::ssize(node_states_); ++index) {
    const Node& node = frame_.graph.nodes[index];
    for (const ValueId id : node.outputs) is_written[id] = true;
    NodeState& state = node_states_[index];
    state.op = node.as<Dynamic>();
    if (state.op == nullptr) continue;
    state.starts_segment = true;
    state.inputs.resize(node.inputs.size());
    for (const ValueId id : node.outputs) state.outputs.push_back(&frame_.slots[id]);
    for (const Subgraph& subgraph : state.op->subgraphs(node)) {
      state.callees.push_back(std::make_unique<DynamicExecutor>(specialized(subgraph, frame_.graph), context));
    }
  }
  for (const ValueId id : frame_.graph.outputs) {
    temporaries_.emplace_back(temporary_values_.emplace_back(Value{frame_.graph[id].type}));
    is_movable_.push_back(is_written[id]);
    is_written[id] = false;
  }
  results_to_swap_.resize(temporaries_.size());
  reset_state();
}

GraphSegment* DynamicExecutor::segment_at(int64_t first, bool has_data) {
  NodeState& state = node_states_[first];
  if (GraphSegment* segment = state.segments.find(frame_)) return segment;
  while (has_data || state.needed.empty()) {
    int64_t end = first + 1;
    while (state.needed.empty() && end < std::ssize(node_states_) && !node_states_[end].starts_segment) ++end;
    try {
      return &compile({first, end});
    } catch (const ShapeNeedsData& need) {
      // Give the node its own segment, so that only it is recompiled when the data change and the shapes do not.
      node_states_[need.node].starts_segment = true;
      // Each such node costs a failed compilation of the nodes after it, so a long run of nodes is split.
      constexpr int64_t max_attempt_nodes = 1024;
      for (int64_t cut = need.node + max_attempt_nodes; cut < end; cut += max_attempt_nodes)
        node_states_[cut].starts_segment = true;
      if (need.node > first) continue;
      require_support(need.value != no_value && frame_.graph[need.value].dtype() != DType::string,
                      "{}: its output's shape depends on a string or an intermediate value, and cannot be inferred",
                      frame_.graph.nodes[first].origin.to_string());
      state.needed.push_back(need.value);
    }
  }
  return nullptr;
}

GraphSegment& DynamicExecutor::compile(Interval nodes) {
  NodeState& state = node_states_[nodes.begin];
  auto segment = std::make_unique<GraphSegment>(frame_, nodes, state.needed, context_.compile_context);
  // Split off the layers whose shapes did not change. A decoder whose KV cache grows with each token then recompiles
  // only its attention, and packs no weights again.
  if (const GraphSegment* earlier = state.segments.latest(); earlier != nullptr && earlier->nodes().end == nodes.end) {
    for (const Interval unchanged : segment->unchanged_layers(*earlier, frame_)) {
      node_states_[unchanged.begin].starts_segment = true;
      if (unchanged.end < nodes.end) node_states_[unchanged.end].starts_segment = true;
    }
  }
  return state.segments.add(std::move(segment));
}

InferredShapes DynamicExecutor::infer_shapes(std::span<const Shape> inputs) {
  Graph& graph = frame_.graph;
  for (size_t position = 0; position < inputs.size(); ++position)
    graph[graph.inputs[position]].shape = inputs[position];
  for (int64_t index = 0; index < std::ssize(node_states_);) {
    const NodeState& state = node_states_[index];
    if (state.op == nullptr) {
      GraphSegment* segment = segment_at(index, false);
      if (segment == nullptr) return {};
      segment->prepare(frame_);
      index = segment->nodes().end;
      continue;
    }
    const Node& node = graph.nodes[index++];
    const InferredShapes shapes = with_context([&] { return node.origin.to_string(); },
                                               [&] {
                                                 const Operands in(graph, node);
                                                 state.op->check(in);
                                                 return state.op->infer_shapes(in, state.callees);
                                               });
    if (!shapes) return {};
    for (size_t position = 0; position < shapes->size(); ++position)
      state.outputs[position]->resize((*shapes)[position]);
  }
  std::vector<Shape> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) outputs.push_back(graph[id].shape);
  return outputs;
}

void DynamicExecutor::release_compiled_constants() {
  int64_t end = 0;
  while (end < std::ssize(node_states_) && node_states_[end].needed.empty() &&
         node_states_[end].segments.latest() != nullptr) {
    end = node_states_[end].segments.latest()->nodes().end;
  }
  for (size_t id = 0; id < frame_.last_reads.size(); ++id) {
    if (frame_.last_reads[id] < end) frame_.graph.values[id].constant = nullptr;
  }
}

void DynamicExecutor::call(std::span<const TensorRef> inputs) {
  throw_if_stopped(context_.run->stop);
  for (size_t position = 0; position < inputs.size(); ++position) slot(graph().inputs[position]).view(inputs[position]);
  for (int64_t index = 0; index < std::ssize(node_states_);) {
    if (node_states_[index].op != nullptr) {
      with_context([&] { return graph().nodes[index].origin.to_string(); }, [&] { run_dynamic(index); });
      ++index;
    } else {
      GraphSegment& segment = *segment_at(index, true);
      segment.prepare(frame_);
      segment.run(frame_, context_.compile_context, *context_.run);
      index = segment.nodes().end;
    }
  }
}

void DynamicExecutor::run_dynamic(int64_t index) {
  const Node& node = graph().nodes[index];
  NodeState& state = node_states_[index];
  const RunContext& run = *context_.run;
  state.op->check(Operands(graph(), node));
  std::ranges::transform(node.inputs, state.inputs.begin(),
                         [&](ValueId id) { return id == no_value ? TensorRef() : value(id); });
  // The steps of a subgraph have their own entries in the profile.
  const bool is_timed = run.profile != nullptr && state.callees.empty();
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  const Scratch::Frame frame(context_.scratch);
  state.op->run({state.inputs, state.outputs, state.callees, context_.scratch, context_.resources, context_.strings});
  if (!is_timed) return;
  const auto [entry, is_new] = run.profile->first_entries.emplace(node.op, run.profile->steps.size());
  if (is_new)
    run.profile->steps.push_back(
        {node.origin.name, "dynamic", node.outputs.empty() ? Shape() : value(node.output()).shape()});
  run.profile->steps[entry->second].time += Clock::now() - start;
}

void DynamicExecutor::call(std::span<const TensorRef> inputs, std::span<DynamicTensor* const> outputs) {
  // Hand the loop-carried buffers to the body, so that it can update them in place.
  for (size_t position = 0; position < std::min(inputs.size(), outputs.size()); ++position) {
    DynamicTensor& carried = *outputs[position];
    const ValueId id = graph().inputs[position];
    if (!carried.is_owner() || carried.ref().bytes != inputs[position].bytes ||
        frame_.last_reads[id] == ExecutionFrame::forever)
      continue;
    slot(id).take(carried);
    carried.view({inputs[position].value, nullptr});
  }
  call(inputs);
  // A result may alias another of `outputs`, so all are secured before any is replaced.
  for (size_t position = 0; position < outputs.size(); ++position) {
    DynamicTensor& own = slot(graph().outputs[position]);
    if (is_movable_[position] && own.is_owner()) {
      results_to_swap_[position] = &own;
    } else if (own.ref().bytes == outputs[position]->ref().bytes && own.shape() == outputs[position]->shape()) {
      results_to_swap_[position] = nullptr;
    } else {
      (results_to_swap_[position] = &temporaries_[position])->copy(own.ref());
    }
  }
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (results_to_swap_[position] != nullptr) results_to_swap_[position]->swap(*outputs[position]);
  }
}

template <typename Visit>
void DynamicExecutor::for_each_callee(const Visit& visit) const {
  for (const NodeState& state : node_states_) {
    for (const auto& callee : state.callees) visit(static_cast<DynamicExecutor&>(*callee));
  }
}

std::vector<Shape> DynamicExecutor::shapes() const {
  std::vector<Shape> shapes;
  for (const Value& value : graph().values) shapes.push_back(value.shape);
  for (const NodeState& state : node_states_) {
    const GraphSegment* segment = state.segments.latest();
    for (size_t own = 0; segment != nullptr && own < segment->ids().size(); ++own) {
      shapes[segment->ids()[own]] = segment->program().shapes[own];
    }
  }
  return shapes;
}

void DynamicExecutor::add_nodes_to(Placement& placement) const {
  for (int64_t index = 0; index < std::ssize(node_states_);) {
    const GraphSegment* segment = node_states_[index].segments.latest();
    if (segment == nullptr) {
      ++placement["cpu"];
      ++index;
      continue;
    }
    for (const auto& [device, count] : segment->program().placement) placement[device] += count;
    index = segment->nodes().end;
  }
  for_each_callee([&](const DynamicExecutor& callee) { callee.add_nodes_to(placement); });
}

SoleReader DynamicExecutor::sole_reader(ValueId input) {
  if (node_states_.empty() || !node_states_[0].needed.empty()) return {};
  const GraphSegment* segment = node_states_[0].segments.find(frame_);
  if (segment == nullptr || frame_.last_reads[input] >= segment->nodes().end) return {};
  const auto own = std::ranges::find(segment->ids(), input);
  if (own == segment->ids().end()) return {};
  return segment->program().sole_reader(static_cast<ValueId>(own - segment->ids().begin()));
}

size_t DynamicExecutor::slot_bytes() const {
  size_t bytes = 0;
  for (const DynamicTensor& slot : frame_.slots) bytes += slot.memory().size();
  for_each_callee([&](const DynamicExecutor& callee) { bytes += callee.slot_bytes(); });
  return bytes;
}

void DynamicExecutor::reset_state() {
  for (const DynamicTensor& slot : frame_.slots) {
    if (slot.ref().value->is_state) clear_state(*slot.ref().value, slot.ref().bytes);
  }
  for_each_callee([](DynamicExecutor& callee) { callee.reset_state(); });
}

}  // namespace junco
