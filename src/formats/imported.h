#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "junco/model.h"

namespace junco {

struct ImportedGraph {
  Graph graph;
  std::vector<TensorInfo> tensors;  ///< As the file declares them. They are the graph's first values.
  std::vector<NodeInfo> nodes;      ///< The file's own ops.
};

/// What any importer gives.
struct Imported {
  std::string format;
  std::string description;
  std::map<std::string, std::span<const std::byte>> metadata;
  std::vector<ImportedGraph> graphs;  ///< The main graph is the first.
  std::vector<Signature> signatures;
  std::vector<size_t> signature_graphs;  ///< The graph that each signature runs.
};

}  // namespace junco
