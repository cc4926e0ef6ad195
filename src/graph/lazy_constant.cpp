#include "graph/lazy_constant.h"

#include "base/buffer.h"
#include "base/resource_budget.h"
#include "graph/op.h"

namespace junco {

Value compute_constant(const Graph& graph, const Node& node) {
  Value result = graph[node.output()];
  ResourceBudget::check_tensor(result.dtype(), result.shape);
  ResourceBudget::spend(static_cast<double>(result.byte_size()));
  const std::shared_ptr<std::byte> elements = allocate_bytes(result.byte_size());
  std::vector<TensorRef> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(constant_ref(graph[id]));
  const TensorRef output{&result, elements.get()};
  Scratch scratch;
  node.as<Primitive>()->run({inputs, {&output, 1}, scratch});
  result.constant = elements;
  return result;
}

}  // namespace junco
