#include "ops/weighted.h"

#include "base/fail.h"

namespace junco {

void check_weighted(const Operands& in, int axis, int64_t channels) {
  const ElementType& input = in[0].type;
  const ElementType& weights = in[1].type;
  const Quantization& scales = weights.quantization;
  require_type(input.is_float() || input.is_quantized(), input);
  require_type((weights.is_byte() && !scales.empty()) || (weights.is_float() && input.is_float()), weights);
  require_type(input.is_float() ? in.result().is_float() : in.result().is_quantized(), in.result());
  require(!scales.per_axis() || (scales.axis == axis && std::ssize(scales.scales) == channels),
          "the weights have {} scales along axis {}, but {} output channels along axis {}", scales.scales.size(),
          scales.axis, channels, axis);
  if (in.has(2)) {
    require_type(in[2].dtype() == (input.is_float() ? DType::float32 : DType::int32), in[2].type);
    require(in[2].shape.elements() == channels, "the bias has {} elements, but there are {} output channels",
            in[2].shape.elements(), channels);
  }
}

}  // namespace junco
