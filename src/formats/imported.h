#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "junco/model.h"

namespace junco {

struct ImportedGraph {
  Graph graph;
  std::vector<TensorInfo> tensors;    ///< As the file declares them. They are the graph's first values.
  std::vector<std::string> op_names;  ///< Of each op in the file.
};

/// What any importer gives.
struct Imported {
  std::string format;
  std::string description;
  std::vector<ImportedGraph> graphs;  ///< The main graph is the first.
  std::vector<Signature> signatures;
  std::vector<size_t> signature_graphs;  ///< The graph that each signature runs.
};

}  // namespace junco
