#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "junco/error.h"
#include "junco/tensor.h"

namespace junco {

/// An input or output of a custom op, for the length of one call.
struct Operand {
  DType dtype = DType::unknown;  ///< `unknown` for an input that is left out.
  Shape shape;
  const Quantization* quantization = nullptr;
  std::byte* data = nullptr;  ///< Dense and row-major. An input's must not be written.

  /// The elements; none if `data` is null. Throws unless `T` is their type.
  template <typename T>
  std::span<T> as() const {
    if (dtype != dtype_of<T>()) {
      throw Error(ErrorCategory::invalid_model,
                  "an operand holds " + std::string(name_of(dtype)) + ", not " + std::string(name_of(dtype_of<T>())));
    }
    return {reinterpret_cast<T*>(data), data != nullptr ? static_cast<size_t>(shape.elements()) : 0};
  }
};

struct CustomCall {
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  std::span<const std::byte> options;  ///< As the file stores them for this node.
};

/// The user's code for a custom op. Both functions may throw, and may be called from several engines at once.
struct CustomOp {
  /// Checks all that `run` relies on, and returns the shape of each output. Only constant inputs have data yet.
  std::function<std::vector<Shape>(const CustomCall&)> shapes;

  /// Writes each element of the outputs. They must depend on the inputs and the options alone.
  std::function<void(const CustomCall&)> run;
};

/// By their names in the file.
using CustomOps = std::map<std::string, CustomOp>;

}  // namespace junco
