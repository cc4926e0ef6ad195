#pragma once

#include <deque>
#include <string>

#include "backends/accelerator.h"
#include "backends/delegate/abi.h"
#include "backends/delegate/parameters.h"

namespace junco::delegate {

/// A node as a delegate sees it: one of the file's ops, a kernel that the delegate has put in place of some, or a node
/// that it cannot have. The last kind passes for another delegate's kernel.
struct Entry {
  Entry();
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

  void set_operands(std::span<const ValueId> inputs, std::span<const ValueId> outputs);

  // Zeros follow each struct, for a delegate that was built when it had grown.
  TfLiteNode node{};
  std::array<void*, 8> node_tail{};
  TfLiteRegistration registration{};
  std::array<void*, 8> registration_tail{};

  Parameters parameters;
  std::string custom_name;
  bool is_offered = false;
  std::vector<Node> nodes;  ///< Junco's own that it stands for, in running order.
};

/// The execution plan that a delegate reads and rewrites. The file's ops keep their indices in it.
class Plan {
 public:
  /// `graph` is subgraph `index` of the model, settled.
  Plan(const Graph& graph, const std::vector<bool>& is_sized, const Model& model, size_t index);

  /// Throws if there is no such entry.
  Entry& operator[](int index);

  /// In running order. A node's `origin.index` is its entry's index, and its operands are that entry's.
  const std::vector<Node>& steps() const { return outline_.nodes; }

  /// Those of the `wanted` entries that are on offer, in groups that can each run as one. A group's nodes are indices
  /// of entries.
  std::vector<Partition> preview(std::span<const int> wanted);

  /// Puts a new entry in place of each of those groups, and returns the groups by that entry's index.
  std::map<int, Partition> replace(std::span<const int> wanted);

 private:
  void offer(const Node& step, std::span<const Node> nodes, const tflite::fb::Operator& op,
             const tflite::fb::OperatorCode& code, const Model& model);
  void withhold(const Node& node);
  std::vector<Partition> cut(std::span<const int> wanted);

  std::deque<Entry> entries_;
  Graph outline_;
};

}  // namespace junco::delegate
