#pragma once

#include "base/flat_vectors.h"
#include "tflite_generated.h"

namespace junco::tflite {

constexpr uint32_t schema_version = 3;

}  // namespace junco::tflite
