#pragma once

#include "formats/tflite/operator_reader.h"

namespace junco::tflite {

/// Old converters labelled the signed 8-bit weights of float layers UINT8, and LiteRT reads them as signed.
void correct_weight_types(OperatorReader& in);

}  // namespace junco::tflite
