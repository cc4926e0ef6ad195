#pragma once

// A partition in the GPU's terms. Every tensor is a run of floats, with no shape: a quantised one holds the real
// numbers that it stands for, and an integer or a boolean its own value.

#include <functional>
#include <string_view>
#include <variant>

#include "backends/vulkan/layout.h"
#include "backends/vulkan/shaders/codes.h"
#include "backends/vulkan/traits.h"

namespace junco::vulkan {

/// A position in `Work::tensors`.
using TensorId = int;

/// As an input of a stage, its `alpha`.
constexpr TensorId immediate = -1;

struct Floats {
  int64_t elements = 0;
  bool may_be_halved = false;

  /// For a constant, writes its elements over zeros. It waits until they are uploaded, so only one is on the host.
  std::function<void(float*)> fill = {};
};

/// Rounds a number to whole steps from zero, limits them, and gives what they stand for.
struct Grid {
  float steps_per_unit = 1;
  float step = 1;
  float lowest = 0;
  float highest = 0;
};

/// A function of each element of up to three tensors of one size.
struct Stage {
  int operation = op_copy;
  float alpha = 0;
  float beta = 0;
  std::optional<Grid> grid = {};  ///< If the result is quantised.

  std::array<int, 3> registers{};  ///< Those that it reads, once it is part of a kernel.
};

/// One dispatch of a shader.
struct Kernel {
  /// How the shader goes through its output or one of its own inputs.
  struct Access {
    int64_t row = 1;         ///< It takes four elements at a time, from the start of each run of so many.
    bool is_reread = false;  ///< So often that it pays to copy an input whose rows are scattered.
  };

  std::string_view shader;
  int64_t workgroups = 0;
  std::vector<Access> accesses;  ///< The output's first.
  std::vector<int64_t> constants;
  float number = 0;
  std::vector<Stage> stages = {};  ///< Their inputs follow the kernel's own.
};

/// Its inputs side by side, each cut into the same number of rows.
struct Joint {
  int64_t rows = 1;
};

struct Task {
  std::variant<Kernel, Stage, Layout, Joint> what;
  std::vector<TensorId> inputs;
  TensorId output = 0;
};

/// Indices that the model computes. A shader cannot fail, so the host checks them after the run.
struct IndexCheck {
  TensorId indices = 0;
  Shape sizes;  ///< Of the axes that they index in turn.
};

struct Work {
  std::vector<Floats> tensors;
  std::vector<Task> tasks;  ///< In running order.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;  ///< The graph's, and then those of the checks.
  std::vector<IndexCheck> checks;
};

/// The kernel that only runs stages.
Kernel elementwise(int64_t elements, const Traits& traits);

/// Makes each stage part of a kernel: of the one before it where it can, so that their tensor is never stored.
void fuse(Work& work, const Traits& traits);

}  // namespace junco::vulkan
