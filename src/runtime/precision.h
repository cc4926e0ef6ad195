#pragma once

#include "junco/engine.h"

namespace junco {

/// The precision that the caller or the model asks for, and what that allows each kind of device.
struct PrecisionChoice {
  Precision wanted = Precision::full;
  Precision cpu = wanted;
  Precision gpu = wanted;
};

/// Without the option, a model's `reduced_precision_support` metadata decides. It names the 16-bit types that the model
/// tolerates, so a device whose half precision is of another kind keeps to full precision.
PrecisionChoice choose_precision(const Model& model, const EngineOptions& options);

}  // namespace junco
