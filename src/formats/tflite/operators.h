#pragma once

#include <string>
#include <vector>

#include "formats/tflite/schema.h"
#include "graph/graph.h"

namespace junco::tflite {

/// As in "CONV_2D", or a custom op's own name.
std::string op_name(const fb::OperatorCode& code);

struct FileOperator {
  const fb::OperatorCode& code;
  const fb::Operator& op;
  std::vector<ValueId> intermediates;
  const std::vector<std::string>& obstacles;  ///< `ImportedTensor::obstacle` for each tensor.
};

/// Appends the nodes for one op of the file. `node` comes with the op's operands and origin.
void import_operator(const FileOperator& source, Node node, Graph& graph);

}  // namespace junco::tflite
