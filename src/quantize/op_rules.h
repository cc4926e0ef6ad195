#pragma once

// How each op is quantised, following TFLite's 8-bit specification.

#include <optional>

#include "graph/graph.h"
#include "quantize/statistics.h"

namespace junco::quantize {

enum class Rule {
  stays_float,
  weighted,  ///< A layer with constant weights, and perhaps a bias.
  rescales,  ///< Each operand has a scale of its own.
  selects,   ///< Its first output has some of the first input's values, with their scale.
  averages,  ///< Its output has the first input's scale, but other values.
  merges,    ///< All its inputs have the output's scale.
};

Rule rule_for(const Graph& graph, const Node& node);

/// The quantisation that TFLite prescribes for the op's output, if any.
std::optional<Quantization> fixed_output(const Node& node);

/// Whether it is a ReLU that the writer can fuse into the op before it, if both outputs have the same type.
bool is_fusable_relu(const Node& node);

/// Whether it pads with minus infinity for a max pool. The lowest int8 value does as well, so its output needs no
/// range.
bool pads_with_lowest(const Graph& graph, const Node& node);

/// For each value, the range beyond which no reader tells its elements apart.
std::vector<RealRange> useful_ranges(const Graph& graph);

}  // namespace junco::quantize
