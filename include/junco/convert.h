#pragma once

#include <map>
#include <string>

#include "junco/dtype.h"
#include "junco/shape.h"

namespace junco {

/// For `Model::to_tflite`.
struct ConvertOptions {
  std::string signature = {};                ///< The entry point to write; the main graph when empty.
  std::map<std::string, Shape> shapes = {};  ///< Input shapes, by name, in place of the file's.
  DType weights = DType::float32;            ///< What to store float weights as: float32, float16 or int8.
};

}  // namespace junco
