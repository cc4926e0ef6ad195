#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace junco::tflite {

/// What a file calls the inputs, or the outputs, of its main graph.
struct PortNames {
  std::vector<std::string> tensors;         ///< In order.
  std::map<std::string, size_t> signature;  ///< From name to position.
};

struct Interface {
  std::string key;
  PortNames inputs;
  PortNames outputs;
};

/// A .tflite file of a graph in which all shapes are known and only primitives, `While` and `Branch` are left.
std::vector<uint8_t> export_model(const Graph& graph, const Interface& interface, DType weights);

/// Rewrites the primitives that no builtin op matches, or whose ranks LiteRT's kernels refuse, as several that do.
void legalize(Graph& graph);

/// Stores the large float constants of layers and lookups as float16 or int8. It comes after `legalize`, and no pass
/// may follow it, since that would fold them back.
void compress_weights(Graph& graph, DType dtype);

}  // namespace junco::tflite
