// Branches, loops, and the tensor lists that loops fill. A list is a tensor, as ops/lists.h describes.

#include "base/fail.h"
#include "formats/tensorflow/node_reader.h"
#include "ops/control_flow.h"
#include "ops/gather.h"
#include "ops/lists.h"
#include "ops/reshape.h"

namespace junco::tensorflow {
namespace {

std::vector<DType> types_of(const Graph& graph, std::span<const ValueId> ids) {
  std::vector<DType> types(ids.size());
  std::ranges::transform(ids, types.begin(), [&](ValueId id) { return graph[id].dtype(); });
  return types;
}

std::vector<std::shared_ptr<const Graph>> lower_bodies(const NodeReader& in, std::span<const ValueId> arguments) {
  require_support(!in.bodies.empty(), "no functions");
  std::vector<std::shared_ptr<const Graph>> graphs;
  for (const auto& body : in.bodies)
    graphs.push_back(std::make_shared<const Graph>(lower_body(*body, types_of(in.graph, arguments))));
  return graphs;
}

void use_branch(NodeReader& in, DType choice) {
  in.inputs[0] = in.cast(in.input(0), choice);
  const auto branches = lower_bodies(in, std::span(in.inputs).subspan(1));
  in.outputs = in.add_node(std::make_shared<Branch>(branches), in.inputs, types_of(*branches[0], branches[0]->outputs));
}

void use_loop(NodeReader& in) {
  const auto parts = lower_bodies(in, in.inputs);
  require(parts.size() == 2, "it needs a condition and a body");
  shape_lists(in.graph, in.inputs, parts[1], in.origin);
  in.outputs = in.add_node(std::make_shared<While>(parts[0], parts[1]), in.inputs, types_of(in.graph, in.inputs));
}

/// Input 0, whose items have the shape in another input if they have none yet.
ValueId shaped_list(NodeReader& in, size_t item_shape) {
  return in.add(ShapeItems(), {in.input(0), in.input(item_shape)});
}

void read_list(NodeReader& in) {
  if (in.is("TensorListReserve"))
    return in.give(in.add(NewList(), {in.input(1), in.input(0)}, in.type("element_dtype")));
  if (in.is("EmptyTensorList"))
    return in.give(in.add(NewList(), {in.number(0, DType::int32), in.input(0)}, in.type("element_dtype")));
  if (in.is("TensorListFromTensor")) return in.give(in.input(0));
  if (in.is("TensorListStack")) return in.give(shaped_list(in, 1));
  if (in.is("TensorListGetItem", "TensorListGather")) return in.give(in.add(GetItems(), in.inputs));
  if (in.is("TensorListSetItem")) return in.use(SetItem(in.flag("resize_if_index_out_of_bounds")));
  if (in.is("TensorListLength", "TensorListPushBack")) {
    const ValueId sizes = in.add(ShapeOf(), {in.input(0)}, DType::int32);
    const ValueId length = in.add(Gather(0, 0), {sizes, in.number(0, DType::int32)});
    return in.give(in.is("TensorListLength") ? length : in.add(SetItem(true), {in.input(0), length, in.input(1)}));
  }
}

}  // namespace

void read_control(NodeReader& in) {
  if (in.is("If", "StatelessIf")) return use_branch(in, DType::boolean);
  if (in.is("Case", "StatelessCase")) return use_branch(in, DType::int32);
  if (in.is("While", "StatelessWhile")) return use_loop(in);
  read_list(in);
}

}  // namespace junco::tensorflow
