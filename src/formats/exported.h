#pragma once

// What an exporter is given, whatever its format.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace junco {

/// Maps a signature's name for an input, or an output, to its position in the graph's list.
using PortNames = std::map<std::string, size_t>;

/// The names that a file gives to a graph and its tensors.
struct GraphNames {
  struct Signature {
    std::string key;
    PortNames inputs;
    PortNames outputs;
  };

  std::vector<Signature> signatures;
  std::vector<std::string> tensors;  ///< By value id. It covers the inputs, but not values that were added later.
  std::vector<std::string> outputs;  ///< By position.
};

/// A graph that users run. All its shapes are known, and it has only primitives, `While` and `If`.
struct EntryPoint {
  Graph graph;
  GraphNames names;
};

/// How to store float weights; see `ConvertOptions`.
struct WeightFormat {
  DType dtype = DType::float32;
  int int4_block = 0;
};

struct ExportMetadata {
  std::string description;
  std::map<std::string, std::span<const std::byte>> buffers;
};

}  // namespace junco
