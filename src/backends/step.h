#pragma once

// The interface between the runtime and the back ends. A back end turns nodes into steps (kernel calls), and the
// runtime allocates their tensors and runs them in order.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/cache_lines.h"
#include "graph/graph.h"
#include "platform/thread_pool.h"

namespace junco {

/// A tensor's address. Its rows, along the last axis, are `pitch` bytes apart.
struct View {
  std::byte* data = nullptr;
  ptrdiff_t pitch = 0;
};

/// One engine's memory and threads. Steps are shared between engines, so they hold no mutable state.
struct StepContext {
  std::span<const View> views;  ///< By value.
  ThreadPool& pool;
};

/// Says that a step only copies between `part` and a region of `whole`. If `part` is allocated there, no copy is
/// needed.
struct Alias {
  enum class Kind {
    same,        ///< All of it.
    contiguous,  ///< Adjacent bytes, from `offset`.
    columns,     ///< The bytes from `offset` in each row.
  };

  ValueId part = no_value;
  ValueId whole = no_value;
  Kind kind = Kind::same;
  ptrdiff_t offset = 0;
};

struct Step {
  virtual ~Step() = default;
  virtual void run(const StepContext& context) const = 0;

  /// Adds the members that `run` reads, and the small arrays that they point to, so that they can be prefetched.
  virtual void list_parameters(CacheLines& lines) const { lines.add_object(*this); }

  std::vector<ValueId> inputs;  ///< Those that `run` reads through the context.
  std::vector<ValueId> outputs;
  bool accepts_strided_rows = false;  ///< Whether it accepts tensors with padding between their rows.
  bool updates_in_place = false;      ///< Whether its output may be in the memory of its first input.
  std::vector<Alias> aliases;         ///< The step is dropped if it has aliases and the planner grants them all.

  /// Parts of a step's packed weights that earlier steps prefetch.
  struct Weights {
    std::span<const std::byte> first;    ///< What it reads first.
    std::span<const std::byte> divided;  ///< All of them, if each thread reads only a part.
  };
  Weights weights;
  Weights next_weights;  ///< Those of the next step that has any, if it runs soon.

  std::vector<Origin> origins;  ///< Of each node that it computes.
  std::string kernel;
  Shape shape;
  int64_t macs = 0;
  int64_t cycles = 0;  ///< An estimate, which decides how many threads are worth using.
};

using Steps = std::vector<std::unique_ptr<Step>>;

}  // namespace junco
