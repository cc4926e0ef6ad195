#include "graph/graph.h"

#include "base/fail.h"
#include "graph/op.h"

namespace junco {
namespace {

std::string print_values(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> parts;
  for (const ValueId id : ids) {
    const auto constness = [&] { return graph[id].constant ? "const " : ""; };
    parts.push_back(id == no_value ? "-" : text("%{} {}{}{}", id, constness(), graph[id].dtype(), graph[id].shape));
  }
  return join(parts);
}

}  // namespace

std::string Origin::to_string() const { return text("node {} ({})", index, name); }

bool Node::holds(const std::type_info& type) const {
  const Op* const held = op.get();
  return held != nullptr && typeid(*held) == type;
}

size_t constant_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Value& value : graph.values) bytes += value.constant ? value.byte_size() : 0;
  return bytes;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const ValueId id : graph.outputs) ++uses[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != no_value) ++uses[id];
    }
  }
  return uses;
}

void verify(const Graph& graph) {
  std::vector<bool> known(graph.values.size());
  for (size_t id = 0; id < known.size(); ++id) known[id] = graph.values[id].constant || graph.values[id].is_state;
  const auto check_range = [&](ValueId id) {
    require(id >= 0 && static_cast<size_t>(id) < known.size(), "there is no tensor {} among {}", id, known.size());
  };
  const auto read = [&](ValueId id) {
    check_range(id);
    require(known[id], "tensor {} is read before anything writes it", id);
  };
  for (const ValueId id : graph.inputs) {
    check_range(id);
    known[id] = true;
  }
  for (const Node& node : graph.nodes) {
    with_context([&] { return node.origin.to_string(); },
                 [&] {
                   for (const ValueId id : node.inputs) {
                     if (id != no_value) read(id);
                   }
                   for (const ValueId id : node.outputs) {
                     check_range(id);
                     require(!known[id], "it writes tensor {}, which already has a value", id);
                     known[id] = true;
                   }
                 });
  }
  for (const ValueId id : graph.outputs) read(id);
}

std::string print(const Graph& graph) {
  std::string lines = text("inputs: {}\n", print_values(graph, graph.inputs));
  for (const Node& node : graph.nodes) {
    lines += text("{} = {}({})  # {}\n", print_values(graph, node.outputs), node.op->name(),
                  print_values(graph, node.inputs), node.origin.to_string());
  }
  return lines + text("outputs: {}\n", print_values(graph, graph.outputs));
}

}  // namespace junco
