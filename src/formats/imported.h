#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "junco/error.h"
#include "junco/model.h"

namespace junco {

/// The file's tensors are the graph's first values.
struct ImportedGraph : SubgraphInfo {
  Graph graph;
  std::map<size_t, std::string> unsized_inputs =
      {};                             ///< By position: what the file says of a shape that it leaves open.
  std::optional<Error> failure = {};  ///< Why the graph is empty, in a file whose others could be imported.
};

/// What any importer gives.
struct Imported {
  std::string format;
  std::string description;
  std::map<std::string, std::span<const std::byte>> metadata;
  std::vector<ImportedGraph> graphs;  ///< The main graph is the first.
  std::vector<Signature> signatures;
  std::string tensorflow_version;
  std::vector<std::string> assets;
};

}  // namespace junco
