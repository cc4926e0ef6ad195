#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "junco/model.h"

namespace junco {

/// The file's tensors are the graph's first values.
struct ImportedGraph : SubgraphInfo {
  Graph graph;
};

/// What any importer gives.
struct Imported {
  std::string format;
  std::string description;
  std::map<std::string, std::span<const std::byte>> metadata;
  std::vector<ImportedGraph> graphs;  ///< The main graph is the first.
  std::vector<Signature> signatures;
};

}  // namespace junco
