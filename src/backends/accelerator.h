#pragma once

// The seam between the runtime and the devices beside the CPU. An accelerator replaces the nodes that it takes with
// `Offloaded` ones, which the CPU back end runs as it runs any other node.

#include <functional>

#include "graph/op.h"
#include "junco/device.h"
#include "junco/model.h"

namespace junco {

struct Image;
struct ImageInput;
struct Transform;

/// Nodes that a device runs as one, for the shapes that they had. It belongs to one engine, so unlike other ops it may
/// change as it runs.
class Offloaded : public Primitive {
 public:
  std::string name() const final { return "Offloaded<" + device + ">"; }
  std::vector<Shape> infer(const Operands& in) const final;
  int64_t macs(const Operands& /*in*/, const Shape& /*output*/) const final { return total_macs; }

  /// Returns whether the device will make the input at `position` from the image, until `drop_pixels`. The arguments
  /// have been checked against one another and against that input.
  virtual bool take_pixels(size_t /*position*/, const Image& /*image*/, const Transform& /*transform*/,
                           const ImageInput& /*input*/) const {
    return false;
  }
  virtual void drop_pixels(size_t /*position*/) const {}

  std::string device;           ///< Its key in `Engine::placement`.
  std::vector<Origin> origins;  ///< Of each node that it stands for.
  std::vector<Shape> shapes;    ///< Of its outputs.
  int64_t total_macs = 0;
};

/// A device as one engine has opened it. Its ops keep alive whatever they need of it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual DeviceInfo info() const = 0;

  /// Is offered subgraph `index` of `model` as imported, with its inputs' shapes set and what is kept as outputs.
  virtual void claim_file_ops(Graph& /*graph*/, const Model& /*model*/, size_t /*index*/) {}

  /// Is offered each graph that is compiled, once it is resolved and simplified.
  virtual void claim_nodes(Graph& /*graph*/) {}
};

/// Each is offered what those before it have left.
using Accelerators = std::vector<std::shared_ptr<Accelerator>>;

/// Nodes that can run without a node from outside between them.
struct Partition {
  bool is_taken = false;
  std::vector<int> nodes;        ///< Positions in the graph, in running order.
  std::vector<ValueId> inputs;   ///< What they read and do not write, constants too.
  std::vector<ValueId> outputs;  ///< What they write for other nodes, or as outputs of the graph.
};

/// Cuts the graph into stretches of taken nodes and of others, in a running order with as few taken ones as it can.
/// Dynamic ops and those that touch state keep their order.
std::vector<Partition> partition(const Graph& graph, const std::vector<bool>& taken);

/// Replaces each partition of taken nodes with the op that `compile` makes of it, and fills in that op's public
/// members. `compile` gets the partition as a graph with the same value ids, whose inputs, which are also the new
/// node's, leave out the constants. If it gives null the nodes stay.
void offload(Graph& graph, const std::vector<bool>& taken, std::string_view device,
             const std::function<std::shared_ptr<Offloaded>(const Graph& part)>& compile);

}  // namespace junco
