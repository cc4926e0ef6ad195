#pragma once

#include "formats/exported.h"
#include "junco/convert.h"
#include "runtime/model_data.h"

namespace junco {

/// Runs a float graph on the calibration data, quantises it, and reports what that costs.
EntryPoint calibrate_and_quantize(const ModelData& model, EntryPoint entry, const QuantizeOptions& options);

}  // namespace junco
