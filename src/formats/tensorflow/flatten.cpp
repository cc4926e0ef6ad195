#include "formats/tensorflow/flatten.h"

#include <set>
#include <unordered_map>
#include <utility>

#include "base/allowance.h"
#include "base/fail.h"
#include "formats/tensorflow/prune.h"
#include "formats/tensorflow/reference.h"

namespace junco::tensorflow {
namespace {

using Endpoints = std::vector<Endpoint>;

/// A node is listed, its inputs are visited, and it is translated.
constexpr int64_t steps_per_node = 4;

/// The output of a Switch that is not taken, and all that is computed from it.
constexpr Endpoint dead{-1, 0};

/// What became of a node.
struct Outcome {
  int node = -1;           // The flat node that has the same outputs, if there is one.
  Endpoints outputs = {};  // Otherwise.
  bool is_dead = false;
};

/// The main graph, or one call of a function.
struct Scope {
  std::string prefix;
  int depth = 0;
  std::map<std::pair<std::string_view, int>, Endpoint> given = {};
  std::unordered_map<std::string_view, const NodeDef*> nodes = {};
  std::unordered_map<const NodeDef*, std::optional<Outcome>> outcomes = {};  // Empty while its inputs are visited.
};

bool passes_inputs_on(std::string_view op) {
  static const std::set<std::string_view> ops{
      "Identity",      "IdentityN",       "RefIdentity", "StopGradient",   "PreventGradient",        "Snapshot",
      "CheckNumerics", "CheckNumericsV2", "EnsureShape", "ReadVariableOp", "PlaceholderWithDefault", "NoOp"};
  return ops.contains(op);
}

const std::vector<std::string>& callees_of(const NodeDef& node, std::string_view attribute) {
  const Attribute* found = node.find(attribute);
  require(found != nullptr && !found->strings.empty(), "node '{}' ({}) lacks its attribute '{}'", node.name, node.op,
          attribute);
  return found->strings;
}

size_t total_length(const std::vector<std::string>& strings) {
  size_t length = 0;
  for (const std::string& string : strings) length += 1 + string.size();
  return length;
}

/// What each copy of a node costs for its names and lists, which may be of any length. Constants are shared.
size_t work_of(const NodeDef& node) {
  constexpr size_t copies = 8;  // The op's name and the attributes go into each of the nodes that it is lowered to.
  size_t kept = node.op.size();
  for (const auto& [name, attribute] : node.attributes) {
    kept += 1 + total_length(attribute.strings) + attribute.integers.size() * sizeof(int64_t) +
            attribute.reals.size() * sizeof(float) + attribute.types.size() + attribute.shapes.size();
  }
  return node.name.size() + total_length(node.inputs) + copies * kept;
}

/// Builds one flat graph.
class Flattener {
 public:
  Flattener(const GraphDef& source, Budget& budget) : source_(source), budget_(budget) {}

  FlatGraph flatten_main(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
    Scope scope;
    for (const std::string& input : inputs) {
      const Reference reference(input);
      scope.given[{reference.node, reference.index}] = add_input(input);
    }
    return finish(evaluate(scope, source_.nodes, outputs));
  }

 private:
  void spend(size_t steps) {
    budget_.steps += static_cast<int64_t>(steps);
    require(budget_.steps / steps_per_node <= limits_.inlined_nodes,
            "its graph grows too large when its functions are inlined; raise the limit inlined_nodes, {}, if you trust "
            "the model",
            limits_.inlined_nodes);
  }

  int add(FlatNode node) {
    spend(node.name.size() / sizeof(FlatNode));
    flat_.nodes.push_back(std::move(node));
    return static_cast<int>(flat_.nodes.size()) - 1;
  }

  int add(const Scope& scope, const NodeDef& node, Endpoints inputs,
          std::vector<std::shared_ptr<const FlatGraph>> bodies = {}) {
    return add({scope.prefix + node.name, {std::shared_ptr<void>(), &node}, std::move(inputs), std::move(bodies)});
  }

  Endpoint add_input(std::string name) {
    static const auto placeholder = std::make_shared<const NodeDef>(NodeDef{"", "Placeholder"});
    ++flat_.input_count;
    return {add({std::move(name), placeholder})};
  }

  FlatGraph finish(Endpoints outputs) {
    require(std::ranges::count(outputs, dead) == 0, "an output lies on a branch that is never taken");
    flat_.outputs = std::move(outputs);
    prune(flat_);
    return std::move(flat_);
  }

  bool is_constant(Endpoint value) const { return value_if_constant(flat_.nodes[value.node]) != nullptr; }

  std::optional<bool> truth_of(Endpoint predicate) const {
    const Value* value = value_if_constant(flat_.nodes[predicate.node]);
    if (value == nullptr || value->dtype() != DType::boolean || value->shape.elements() != 1) return std::nullopt;
    return *value->data<bool>();
  }

  /// Null for a tensor that is given.
  static const NodeDef* producer(const Scope& scope, const Reference& reference) {
    if (scope.given.contains({reference.node, reference.index})) return nullptr;
    const auto found = scope.nodes.find(reference.node);
    require(found != scope.nodes.end(), "there is no node '{}{}'", scope.prefix, reference.node);
    return found->second;
  }

  /// What visited tensors have become. A dead control input sets `is_dead`, as any other does.
  static Endpoints look_up(const Scope& scope, const std::vector<std::string>& tensors, bool& is_dead) {
    Endpoints found;
    for (const std::string& tensor : tensors) {
      const Reference reference(tensor);
      const NodeDef* node = producer(scope, reference);
      const Outcome* outcome = node != nullptr ? &*scope.outcomes.at(node) : nullptr;
      if (reference.is_control) {
        is_dead |= outcome != nullptr && outcome->is_dead;
        continue;
      }
      if (outcome == nullptr) {
        found.push_back(scope.given.at({reference.node, reference.index}));
      } else if (const int output = reference.output_of(node->op); outcome->is_dead || outcome->node >= 0) {
        found.push_back(outcome->is_dead ? dead : Endpoint{outcome->node, output});
      } else {
        require(output < std::ssize(outcome->outputs), "there is no tensor '{}{}'", scope.prefix, tensor);
        found.push_back(outcome->outputs[output]);
      }
      is_dead |= found.back() == dead;
    }
    return found;
  }

  Endpoints evaluate(Scope& scope, const std::vector<NodeDef>& nodes, const std::vector<std::string>& wanted);
  Outcome translate(const Scope& scope, const NodeDef& node);
  Endpoints call(const Scope& caller, const NodeDef& node, const std::string& name,
                 std::span<const Endpoint> arguments);
  FlatGraph flatten_body(const Scope& caller, const NodeDef& node, const std::string& name,
                         std::span<const Endpoint> arguments, const std::vector<bool>& is_bound) const;
  Outcome add_branching(const Scope& scope, const NodeDef& node, const std::vector<std::string>& branches,
                        const Endpoints& inputs);
  Outcome add_loop(const Scope& scope, const NodeDef& node, const Endpoints& inputs);

  const GraphDef& source_;
  Budget& budget_;
  const ModelLimits limits_ = current_limits();
  FlatGraph flat_;
};

/// A graph may be a chain of any length, so this keeps its own stack.
Endpoints Flattener::evaluate(Scope& scope, const std::vector<NodeDef>& nodes, const std::vector<std::string>& wanted) {
  spend(1 + nodes.size() + wanted.size());
  Allowance::spend(static_cast<double>(total_length(wanted)));
  for (const NodeDef& node : nodes) {
    Allowance::spend(static_cast<double>(work_of(node)));
    require(scope.nodes.emplace(node.name, &node).second, "two nodes are named '{}{}'", scope.prefix, node.name);
  }
  const NodeDef root{.inputs = wanted};
  std::vector<std::pair<const NodeDef*, size_t>> path{{&root, 0}};
  while (path.size() > 1 || path[0].second < wanted.size()) {
    const NodeDef& node = *path.back().first;
    const size_t position = path.back().second++;
    spend(1);
    if (node.op.ends_with("NextIteration")) {
      // It closes a loop of TensorFlow 1. Cut open, the loop's ops can be listed as unsupported.
      scope.outcomes[&node] = Outcome{add(scope, node, {})};
      path.pop_back();
    } else if (position == node.inputs.size()) {
      scope.outcomes[&node] = translate(scope, node);
      path.pop_back();
    } else if (const NodeDef* input = producer(scope, Reference(node.inputs[position]))) {
      const auto [entry, is_new] = scope.outcomes.try_emplace(input);
      require(is_new || entry->second, "node '{}{}' depends on itself", scope.prefix, input->name);
      if (is_new) path.emplace_back(input, 0);
    }
  }
  bool is_dead = false;
  return look_up(scope, wanted, is_dead);
}

Outcome Flattener::translate(const Scope& scope, const NodeDef& node) {
  std::string_view op = node.op;
  bool is_dead = false;
  Endpoints inputs = look_up(scope, node.inputs, is_dead);
  if (op == "Merge" || op == "RefMerge") {
    std::erase(inputs, dead);
    if (inputs.size() == 1) return {.outputs = inputs};
    is_dead = inputs.empty();
  }
  if (is_dead) return {.is_dead = true};
  if (passes_inputs_on(op)) return {.outputs = inputs};
  if ((op == "Switch" || op == "RefSwitch") && inputs.size() == 2) {
    if (const std::optional<bool> truth = truth_of(inputs[1])) {
      return {.outputs = *truth ? Endpoints{dead, inputs[0]} : Endpoints{inputs[0], dead}};
    }
  }
  if (source_.functions.contains(node.op)) return {.outputs = call(scope, node, node.op, inputs)};
  if (op == "PartitionedCall" || op == "StatefulPartitionedCall") {
    return {.outputs = call(scope, node, callees_of(node, "f")[0], inputs)};
  }
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  if (op == "While") return add_loop(scope, node, inputs);
  if (op == "Case") return add_branching(scope, node, callees_of(node, "branches"), inputs);
  if (op == "If") {
    const std::vector branches{callees_of(node, "then_branch")[0], callees_of(node, "else_branch")[0]};
    const std::optional<bool> truth = inputs.empty() ? std::nullopt : truth_of(inputs[0]);
    if (!truth) return add_branching(scope, node, branches, inputs);
    return {.outputs = call(scope, node, branches[*truth ? 0 : 1], std::span(inputs).subspan(1))};
  }
  if (op == "Const") {
    const Attribute* value = node.find("value");
    require(value != nullptr && value->tensors.size() == 1 && inputs.empty(), "node '{}' (Const) has no value",
            node.name);
    return {.outputs = {{add(scope, node, {})}}};
  }
  return {add(scope, node, std::move(inputs))};
}

Endpoints Flattener::call(const Scope& caller, const NodeDef& node, const std::string& name,
                          std::span<const Endpoint> arguments) {
  const auto found = source_.functions.find(name);
  require(found != source_.functions.end(), "node '{}' calls the function '{}', which the file lacks", node.name, name);
  const FunctionDef& function = found->second;
  require(arguments.size() == function.arguments.size(), "node '{}' passes {} arguments to '{}', which takes {}",
          node.name, arguments.size(), name, function.arguments.size());
  require_support(caller.depth < limits_.call_depth,
                  "the function '{}' calls itself, or calls are nested more than {} deep, the limit call_depth", name,
                  limits_.call_depth);
  Scope scope{caller.prefix + node.name + "/", caller.depth + 1};
  spend(scope.prefix.size() / sizeof(FlatNode));
  for (size_t i = 0; i < arguments.size(); ++i) {
    Allowance::spend(static_cast<double>(sizeof(FlatNode) + function.arguments[i].name.size()));
    scope.given[{function.arguments[i].name, 0}] = arguments[i];
  }
  std::vector<std::string> wanted;
  wanted.reserve(function.results.size() + function.effects.size());
  for (const Port& result : function.results) wanted.push_back(result.tensor);
  for (const std::string& effect : function.effects) wanted.push_back("^" + effect);
  return evaluate(scope, function.nodes, wanted);
}

/// The arguments that are bound, which must be constants, move into the body.
FlatGraph Flattener::flatten_body(const Scope& caller, const NodeDef& node, const std::string& name,
                                  std::span<const Endpoint> arguments, const std::vector<bool>& is_bound) const {
  Flattener body(source_, budget_);
  Endpoints inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    inputs.push_back(body.add_input(text("{}/argument_{}", node.name, i)));
    if (is_bound[i]) body.flat_.nodes.back() = flat_.nodes[arguments[i].node];
  }
  return body.finish(body.call(caller, node, name, inputs));
}

Outcome Flattener::add_branching(const Scope& scope, const NodeDef& node, const std::vector<std::string>& branches,
                                 const Endpoints& inputs) {
  require(!inputs.empty(), "node '{}' ({}) has no inputs", node.name, node.op);
  const std::span arguments = std::span(inputs).subspan(1);
  Endpoints passed{inputs[0]};
  std::vector<bool> is_bound;
  for (const Endpoint argument : arguments) {
    is_bound.push_back(is_constant(argument));
    if (!is_bound.back()) passed.push_back(argument);
  }
  std::vector<std::shared_ptr<const FlatGraph>> bodies;
  bodies.reserve(branches.size());
  for (const std::string& branch : branches) {
    bodies.push_back(std::make_shared<FlatGraph>(flatten_body(scope, node, branch, arguments, is_bound)));
  }
  return {add(scope, node, std::move(passed), std::move(bodies))};
}

/// Weights go round a loop as values that the body hands back unchanged. As constants, they can be packed.
Outcome Flattener::add_loop(const Scope& scope, const NodeDef& node, const Endpoints& inputs) {
  std::vector<bool> is_bound(inputs.size());
  FlatGraph body = flatten_body(scope, node, callees_of(node, "body")[0], inputs, is_bound);
  require(body.outputs.size() == inputs.size(), "the body of node '{}' takes {} values but gives {}", node.name,
          inputs.size(), body.outputs.size());
  Outcome outcome{.outputs = inputs};
  Endpoints passed;
  const Endpoints results = std::exchange(body.outputs, {});
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool is_unchanged = results[i] == Endpoint{i};
    is_bound[i] = is_unchanged && is_constant(inputs[i]);
    if (is_bound[i]) {
      body.nodes[i] = flat_.nodes[inputs[i].node];
      continue;
    }
    if (!is_unchanged) outcome.outputs[i] = {static_cast<int>(flat_.nodes.size()), static_cast<int>(passed.size())};
    passed.push_back(inputs[i]);
    body.outputs.push_back(results[i]);
  }
  prune(body);
  FlatGraph condition = flatten_body(scope, node, callees_of(node, "cond")[0], inputs, is_bound);
  add(scope, node, std::move(passed),
      {std::make_shared<FlatGraph>(std::move(condition)), std::make_shared<FlatGraph>(std::move(body))});
  return outcome;
}

}  // namespace

FlatGraph flatten(const GraphDef& graph, const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs, Budget& budget) {
  return Flattener(graph, budget).flatten_main(inputs, outputs);
}

NodeDef constant_node(std::string name, const Value& value) {
  return {std::move(name), "Const", {}, {{"dtype", {.types = {value.dtype()}}}, {"value", {.tensors = {value}}}}};
}

const Value* value_if_constant(const FlatNode& node) {
  return node.definition->op == "Const" ? node.definition->find("value")->tensors.data() : nullptr;
}

}  // namespace junco::tensorflow
