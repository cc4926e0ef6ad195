#pragma once

#include <map>
#include <set>

#include "formats/exported.h"
#include "junco/convert.h"
#include "quantize/statistics.h"

namespace junco::quantize {

/// For each float value that is not a constant.
using Calibration = std::map<ValueId, Statistics>;

struct Quantized {
  EntryPoint entry;
  std::map<ValueId, ValueId> counterparts;  ///< From the float graph's values to the ones that stand for them.
  std::map<std::string, int> float_ops;
};

/// Takes a graph from `prepare`, and the joins that it returned. `Statistics::best_range` takes the weight.
Quantized to_int8(const EntryPoint& source, const std::set<ValueId>& joins, const Calibration& calibration,
                  double clipping_weight, const QuantizeOptions& options);

}  // namespace junco::quantize
