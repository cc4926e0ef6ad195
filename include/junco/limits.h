#pragma once

#include <cstdint>
#include <string_view>

#include "junco/export.h"

namespace junco {

/// The most that a model may ask for. They are given when it is loaded, and hold for its engines and tasks too.
struct JUNCO_API ModelLimits {
  /// Of any tensor but a constant that the file holds in full.
  int64_t tensor_bytes = int64_t{4} << 30;

  /// Of the tensors, packed weights and arena that a model, or one engine, holds at a time. Mapped files do not count.
  int64_t memory_bytes = int64_t{16} << 30;

  /// Bytes read or written, and multiply-adds, to load a model or to build an engine, which computes all that depends
  /// only on constants. Each byte of the model's files adds 64.
  int64_t load_work = int64_t{1} << 30;

  /// Tensors and nodes of subgraphs and functions, counted once for each place that runs them.
  int64_t inlined_nodes = int64_t{1} << 21;

  int64_t subgraph_depth = 32;  ///< Of subgraphs that run subgraphs in a .tflite file; at most 256.
  int64_t call_depth = 64;      ///< Of functions that call functions in TensorFlow's files; at most 256.

  /// Sets the member of that name. Throws if there is none, or if it cannot have the value.
  void set(std::string_view name, int64_t value);

  /// Throws if a member is out of its range.
  void check() const;
};

}  // namespace junco
