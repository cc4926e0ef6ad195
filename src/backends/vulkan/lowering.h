#pragma once

#include <map>

#include "backends/vulkan/tasks.h"
#include "graph/op.h"
#include "ops/nn/window.h"

namespace junco::vulkan {

/// Which of a graph's nodes the device can run.
std::vector<bool> supported_nodes(const Graph& graph, const DeviceTraits& traits);

/// Lowers a graph of such nodes to tasks.
TaskGraph lower(const Graph& graph, const DeviceTraits& traits);

/// Whether a shader converts inputs and outputs of this type. The host converts the other integers.
inline bool travels_as_bytes(const ElementType& type) {
  return type.dtype == DType::int8 || type.dtype == DType::uint8;
}

/// Thrown for a node that the GPU cannot run, so that trying to lower a node also tests it.
struct Unsupported {};

inline void require_gpu_support(bool condition) {
  if (!condition) throw Unsupported();
}

/// Drivers stop a thread that loops for long: some by a timer, and lavapipe silently after 65535 iterations.
constexpr int64_t max_iterations = 1 << 14;

class Lowering {
 public:
  Lowering(const Graph& graph, const DeviceTraits& traits) : graph(graph), traits(traits) {}

  /// `allows_float16` is for its output.
  void add(const Node& node, bool allows_float16);
  TaskGraph finish() &&;

  // Helpers for the functions that lower each family of ops.

  const Value& input(size_t position) const { return graph[node_->inputs[position]]; }
  const Value& output() const { return graph[node_->output()]; }
  TensorId tensor(size_t position) { return tensor_of(node_->inputs[position]); }
  int64_t elements(TensorId id) const { return work_.tensors[id].elements; }

  TensorId constant(int64_t elements, std::function<void(float*)> fill, bool allows_float16 = false);
  TensorId constant(const Value& value);
  TensorId emit(decltype(Task::what) what, std::vector<TensorId> inputs, int64_t elements);
  TensorId pointwise(const EpilogueOp& op, std::vector<TensorId> inputs);
  TensorId view(TensorId id, const Layout& layout);
  TensorId broadcast_to(TensorId id, const Shape& from, const Shape& to);

  /// Quantises to `type` and dequantises again, if it is quantised. Its range is often the only trace of a ReLU6.
  TensorId fake_quantize(TensorId id, const ElementType& type);
  TensorId quantize_dequantize(TensorId id, const FakeQuant& quant);

  /// For ops that copy quantised values unchanged: reinterprets those of `id`, of type `from`, in the output's type.
  TensorId reinterpret(TensorId id, const ElementType& from);

  /// Has the host check the indices in an input: now if they are constant, else after each run.
  void check_indices(size_t position, const Shape& sizes);

  const Graph& graph;
  const DeviceTraits& traits;

 private:
  TensorId add_tensor(GpuTensor tensor);
  TensorId tensor_of(ValueId id);

  TaskGraph work_;
  std::map<ValueId, TensorId> tensors_;
  const Node* node_ = nullptr;
  TensorId first_own_ = 0;  // The first tensor that this node has added.
};

/// A constant's values as floats.
std::vector<float> dequantized(const Value& constant);

/// The scale and range of a quantised type.
FakeQuant fake_quant_of(const ElementType& type);

// Each returns the tensor of a node's output if the op is of its family.
std::optional<TensorId> lower_elementwise(const Node& node, Lowering& to);
std::optional<TensorId> lower_movement(const Node& node, Lowering& to);
std::optional<TensorId> lower_gemm(const Node& node, Lowering& to);
std::optional<TensorId> lower_reduction(const Node& node, Lowering& to);

// Shared by convolutions and pooling.

/// The specialisation constants of shaders/window_geometry.glsl.
std::vector<int64_t> window_constants(const Window& window, const Shape& input, const Shape& output, int64_t height,
                                      int64_t width);

/// Reduces each window of an image to an output pixel, channel by channel. A second input holds depthwise weights.
TensorId reduce_windows(Lowering& to, int reduction, std::vector<TensorId> inputs, const Window& window, int64_t height,
                        int64_t width);

}  // namespace junco::vulkan
