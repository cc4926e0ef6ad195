#include "backends/delegate/plan.h"

#include "backends/delegate/edgetpu.h"
#include "base/fail.h"
#include "formats/litertlm/import.h"
#include "formats/tflite/custom_options.h"

namespace junco::delegate {
namespace {

namespace fb = tflite::fb;
using tflite::Code;

/// One of the file's graphs, which was verified when the model was loaded.
struct Source {
  Source(const Model& model, size_t index)
      : file(*fb::GetModel(litertlm::tflite_part(model.data()).data())), graph(*file.subgraphs()->Get(index)) {}

  const fb::Operator& op(int index) const { return *graph.operators()->Get(index); }
  const fb::OperatorCode& code(int index) const { return *file.operator_codes()->Get(op(index).opcode_index()); }

  /// Whether a tensor is numeric, so that Junco stores it as TensorFlow Lite does.
  bool holds_numbers(const Graph& imported, ValueId id) const {
    const DType dtype = imported[id].dtype();
    return dtype != DType::unknown && dtype != DType::string && dtype != DType::resource &&
           graph.tensors()->Get(id)->type() != fb::TensorType::VARIANT;
  }

  const fb::Model& file;
  const fb::SubGraph& graph;
};

/// The nodes at the start of `nodes` that one op of the file became.
std::span<const Node> first_op(std::span<const Node> nodes) {
  const auto end = std::ranges::find_if(nodes, [&](const Node& node) {
    return node.origin.index != nodes[0].origin.index || node.as<Offloaded>() != nullptr;
  });
  return {nodes.begin(), end};
}

/// Whether a delegate's kernel for `step`, an op with the file's operands, could take the place of its `nodes`.
bool is_replaceable(const Node& step, std::span<const Node> nodes, const Source& source, const Graph& graph,
                    const std::vector<bool>& has_value) {
  const auto is_readable = [&](ValueId id) {
    return id == no_value || (has_value[id] && source.holds_numbers(graph, id));
  };
  const auto is_written = [&](ValueId id) {
    const auto writes = [&](const Node& node) { return std::ranges::count(node.outputs, id) > 0; };
    return source.holds_numbers(graph, id) && std::ranges::any_of(nodes, writes);
  };
  return !step.outputs.empty() && std::ranges::all_of(step.inputs, is_readable) &&
         std::ranges::all_of(step.outputs, is_written);
}

void check_edgetpu_op(const Node& step, std::span<const uint8_t> options) {
  require(std::ranges::count(step.inputs, no_value) == 0, "an input is missing");
  if (!options.empty()) tflite::check_edgetpu_options(options);  // The library itself refuses empty ones.
}

}  // namespace

PlanEntry::PlanEntry() {
  for (TfLiteIntArray** array : {&node.inputs, &node.outputs, &node.intermediates, &node.temporaries}) {
    *array = tflite::new_c_array<int>(0);
  }
  registration = {.builtin_code = static_cast<int32_t>(Code::DELEGATE), .custom_name = "Junco", .version = 1};
}

PlanEntry::~PlanEntry() {
  for (TfLiteIntArray* array : {node.inputs, node.outputs, node.intermediates, node.temporaries}) std::free(array);
}

void PlanEntry::set_operands(std::span<const ValueId> inputs, std::span<const ValueId> outputs) {
  std::free(std::exchange(node.inputs, tflite::c_array_of<int>(inputs)));
  std::free(std::exchange(node.outputs, tflite::c_array_of<int>(outputs)));
}

ExecutionPlan::ExecutionPlan(const Graph& graph, const std::vector<bool>& has_shape, const Model& model, size_t index)
    : entries_(model.subgraph(index).nodes.size()), plan_graph_{.values = graph.values, .outputs = graph.outputs} {
  const Source source(model, index);
  std::vector<bool> has_value;
  has_value.reserve(plan_graph_.values.size());
  for (Value& value : plan_graph_.values) has_value.push_back(std::exchange(value.constant, nullptr) || value.is_state);
  for (const ValueId id : graph.inputs) has_value[id] = true;

  for (std::span<const Node> rest = graph.nodes; !rest.empty();) {
    const std::span<const Node> nodes = first_op(rest);
    const Origin& origin = rest[0].origin;
    const NodeInfo& declared = model.subgraph(index).nodes[origin.index];
    const Node step{nullptr, declared.inputs, declared.outputs, origin};
    const Code code = tflite::builtin_code(source.code(origin.index));
    // A builtin op is offered only after Junco has validated it. An unknown custom op only its delegate can validate.
    const bool is_checked = std::ranges::all_of(step.outputs, [&](ValueId id) { return has_shape[id]; });
    const bool is_unknown_custom = code == Code::CUSTOM && rest[0].as<Opaque>() != nullptr;
    std::optional<Parameters> parameters;
    if ((is_checked || is_unknown_custom) && is_replaceable(step, nodes, source, graph, has_value)) {
      parameters = parameters_of(code, source.op(origin.index), graph, step);
    }
    const std::span<const Node> done = rest.first(parameters ? nodes.size() : std::max<size_t>(nodes.size(), 1));
    if (parameters) {
      entries_[origin.index].parameters = *parameters;
      offer(step, nodes, source.op(origin.index), source.code(origin.index), model);
    }
    for (const Node& node : done) {
      if (!parameters) add_unavailable(node);
      for (const ValueId id : node.outputs) has_value[id] = true;
    }
    rest = rest.subspan(done.size());
  }
}

void ExecutionPlan::offer(const Node& step, std::span<const Node> nodes, const fb::Operator& op,
                          const fb::OperatorCode& code, const Model& model) {
  PlanEntry& entry = entries_[step.origin.index];
  entry.is_offered = true;
  entry.nodes.assign(nodes.begin(), nodes.end());
  entry.set_operands(step.inputs, step.outputs);
  std::free(std::exchange(entry.node.intermediates, tflite::c_array_of<int>(copy_of<int>(op.intermediates()))));
  entry.registration = {.builtin_code = static_cast<int32_t>(tflite::builtin_code(code)), .version = code.version()};
  if (entry.parameters.size > 0) entry.node.builtin_data = entry.parameters.bytes.data();
  plan_graph_.nodes.push_back(step);
  if (tflite::builtin_code(code) != Code::CUSTOM) return;

  const std::span<const uint8_t> options = tflite::custom_options(op, litertlm::tflite_part(model.data()));
  with_context([&] { return step.origin.to_string(); },
               [&] {
                 require_support(options.size() <= INT32_MAX, "a delegate cannot be given options of over 2 GB");
                 if (step.origin.name == edgetpu::custom_op) check_edgetpu_op(step, options);
               });
  entry.custom_name = step.origin.name;
  entry.registration.custom_name = entry.custom_name.c_str();
  entry.node.custom_initial_data = options.data();
  entry.node.custom_initial_data_size = static_cast<int>(options.size());
}

void ExecutionPlan::add_unavailable(const Node& node) {
  int index = node.origin.index;
  if (!entries_[index].nodes.empty()) {
    index = static_cast<int>(entries_.size());
    entries_.emplace_back();
  }
  std::vector<ValueId> inputs = node.inputs;
  std::erase(inputs, no_value);
  entries_[index].nodes = {node};
  entries_[index].set_operands(inputs, node.outputs);
  plan_graph_.nodes.push_back({node.op, inputs, node.outputs, {index}});
}

PlanEntry& ExecutionPlan::operator[](int index) {
  if (index < 0 || index >= std::ssize(entries_)) fail(ErrorCategory::runtime, "there is no node {}", index);
  return entries_[index];
}

std::vector<Partition> ExecutionPlan::partition_entries(std::span<const int> wanted) {
  std::vector<bool> is_wanted(entries_.size());
  for (const int index : wanted) {
    const bool is_offered = (*this)[index].is_offered;
    is_wanted[index] = is_offered;
  }
  std::vector<bool> taken;
  for (const Node& step : steps()) taken.push_back(is_wanted[step.origin.index]);
  std::vector<Partition> parts = partition(plan_graph_, taken);
  for (Partition& part : parts) {
    const Node& first = steps()[part.nodes[0]];
    if (part.nodes.size() == 1 && first.origin.name == edgetpu::custom_op) {
      // libedgetpu matches operands by position, and writes even the outputs that nothing reads.
      part.inputs = first.inputs;
      part.outputs = first.outputs;
    } else {
      std::ranges::sort(part.inputs);
      std::ranges::sort(part.outputs);
    }
  }
  return parts;
}

std::vector<Partition> ExecutionPlan::preview(std::span<const int> wanted) {
  std::vector<Partition> parts = partition_entries(wanted);
  std::erase_if(parts, [](const Partition& part) { return !part.is_taken; });
  for (Partition& part : parts) {
    for (int& node : part.nodes) node = steps()[node].origin.index;
  }
  return parts;
}

std::map<int, Partition> ExecutionPlan::replace(std::span<const int> wanted) {
  std::map<int, Partition> replaced;
  std::vector<Node> next;
  for (Partition& part : partition_entries(wanted)) {
    if (!part.is_taken) {
      for (const int position : part.nodes) next.push_back(steps()[position]);
      continue;
    }
    const auto index = static_cast<int>(entries_.size());
    PlanEntry& kernel = entries_.emplace_back();
    kernel.set_operands(part.inputs, part.outputs);
    for (int& node : part.nodes) {
      node = steps()[node].origin.index;
      std::ranges::move(std::exchange(entries_[node].nodes, {}), std::back_inserter(kernel.nodes));
    }
    next.push_back({nullptr, part.inputs, part.outputs, {index}});
    replaced.emplace(index, std::move(part));
  }
  plan_graph_.nodes = std::move(next);
  return replaced;
}

}  // namespace junco::delegate
