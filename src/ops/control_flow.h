#pragma once

#include "graph/dynamic.h"

namespace junco {

/// Runs one of two graphs, by the boolean in input 0, on its other inputs.
struct If final : Dynamic {
  If(std::shared_ptr<const Graph> when_true, std::shared_ptr<const Graph> when_false)
      : branches{std::move(when_true), std::move(when_false)} {}
  std::string name() const override { return "If"; }
  void check(const Operands& in) const override;
  Prediction predict(const Operands& in, Callees callees) const override;
  void run(const DynamicCall& call) const override;
  std::vector<Subgraph> subgraphs(const Node& node) const override;

  std::array<std::shared_ptr<const Graph>, 2> branches;
};

/// Passes its inputs through `body` for as long as `condition` holds for them. They may change shape on the way.
struct While final : Dynamic {
  While(std::shared_ptr<const Graph> condition, std::shared_ptr<const Graph> body)
      : condition(std::move(condition)), body(std::move(body)) {}
  std::string name() const override { return "While"; }
  void check(const Operands& in) const override;
  Prediction predict(const Operands& in, Callees callees) const override;
  void run(const DynamicCall& call) const override;
  std::vector<Subgraph> subgraphs(const Node& node) const override;

  std::shared_ptr<const Graph> condition;
  std::shared_ptr<const Graph> body;
};

/// Runs a graph that sets variables or tables up, unless that has been done.
struct CallOnce final : Dynamic {
  explicit CallOnce(std::shared_ptr<const Graph> graph) : graph(std::move(graph)) {}
  std::string name() const override { return "CallOnce"; }
  void check(const Operands& in) const override;
  Prediction predict(const Operands& in, Callees callees) const override;
  void run(const DynamicCall& call) const override;
  std::vector<Subgraph> subgraphs(const Node& node) const override;

  std::shared_ptr<const Graph> graph;
};

/// Appends to `graph` the nodes of `callee`, in place of the node `call`, whose op does not matter.
void inline_call(Graph& graph, const Node& call, const Graph& callee);

}  // namespace junco
