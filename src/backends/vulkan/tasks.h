#pragma once

// The GPU back end's IR. Every tensor is a flat array of floats: a quantised tensor holds its dequantised values, and
// integers and booleans are converted. Only 8-bit inputs and outputs are words of four bytes.

#include <functional>
#include <string_view>
#include <variant>

#include "backends/vulkan/layout.h"
#include "backends/vulkan/shaders/constants.h"
#include "backends/vulkan/tiling.h"

namespace junco::vulkan {

/// A position in `TaskGraph::tensors`.
using TensorId = int;

/// As an input of an `EpilogueOp`, it means the op's `alpha`.
constexpr TensorId immediate = -1;

struct GpuTensor {
  int64_t elements = 0;
  bool allows_float16 = false;

  /// For a constant, writes its elements into a zeroed buffer. It runs at upload, so only one is expanded at a time.
  std::function<void(float*)> fill = {};
};

/// Fake quantisation: clamp(round(x * inverse_scale), lowest, highest) * scale.
struct FakeQuant {
  float inverse_scale = 1;
  float scale = 1;
  float lowest = 0;
  float highest = 0;
};

/// An elementwise op on up to three tensors of one size, which runs in a kernel's epilogue.
struct EpilogueOp {
  int operation = op_copy;
  float alpha = 0;
  float beta = 0;
  std::optional<FakeQuant> quant = {};  ///< If the result is quantised.

  std::array<int, 3> registers{};  ///< The registers that it reads, once it is fused into a kernel.
};

struct Gemm {
  GemmSize size;
  Tiling tiling;
};

/// One dispatch of a shader.
struct Kernel {
  /// How the shader accesses its output or one of its own inputs.
  struct Access {
    int64_t row = 1;         ///< It reads four elements at a time, from the start of each row of this length.
    bool is_reread = false;  ///< Whether it is read so often that a strided input is worth copying first.
  };

  std::string_view shader;
  int64_t workgroups = 0;
  std::vector<Access> accesses;  ///< The output's first.
  std::vector<int64_t> constants;
  std::array<float, 2> numbers{};
  std::vector<EpilogueOp> epilogue = {};  ///< The inputs of these ops follow the kernel's own.
  std::optional<Gemm> gemm = {};
};

/// Concatenates its inputs, each viewed as a matrix of `rows` rows, along the columns.
struct Concatenation {
  int64_t rows = 1;
};

struct Task {
  std::variant<Kernel, EpilogueOp, Layout, Concatenation> what;
  std::vector<TensorId> inputs;
  TensorId output = 0;
};

/// Indices that the model computes. A shader cannot fail, so the host checks them after the run.
struct IndexCheck {
  TensorId indices = 0;
  Shape sizes;  ///< Of the axes that they index in turn.
};

struct TaskInput {
  TensorId floats = 0;

  /// For an 8-bit input, the kernel that makes `floats` of the words that the host writes.
  std::optional<Task> unpacking = {};
};

struct TaskGraph {
  std::vector<GpuTensor> tensors;
  std::vector<Task> tasks;  ///< In running order.
  std::vector<TaskInput> inputs;
  std::vector<TensorId> outputs;  ///< The graph's, and then those of the checks.
  std::vector<IndexCheck> checks;
};

/// A kernel that only runs its epilogue.
Kernel elementwise(int64_t elements, const DeviceTraits& traits);

/// Fuses each elementwise op into the epilogue of its producer if possible, and otherwise into a new kernel.
void fuse(TaskGraph& work, const DeviceTraits& traits);

}  // namespace junco::vulkan
