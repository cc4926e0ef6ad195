#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/file_bytes.h"
#include "formats/tflite/schema.h"
#include "graph/graph.h"
#include "junco/custom_op.h"

namespace junco::tflite {

/// As in "CONV_2D", or a custom op's own name.
std::string op_name(const fb::OperatorCode& code);

/// What the ops of all of a file's graphs have in common.
struct FileModel {
  const FileBytes& file;
  const fb::Model& stored;
  const CustomOps& custom_ops;
  std::map<std::pair<std::string, std::string>, int32_t> variable_handles = {};  ///< By container and name.
};

struct FileOperator {
  const fb::OperatorCode& code;
  const fb::Operator& op;
  std::vector<ValueId> intermediates;
  const std::vector<std::string>& obstacles;  ///< `ImportedTensor::obstacle` for each tensor.
  FileModel& model;
  std::function<std::shared_ptr<const Graph>(int index)> subgraph;  ///< Imports one that the op runs.
};

/// Appends the nodes for one op of the file. `node` comes with the op's operands and origin.
void import_operator(const FileOperator& source, Node node, Graph& graph);

}  // namespace junco::tflite
