#include "ops/convert.h"

#include "base/fail.h"
#include "ops/elements.h"

namespace junco {
namespace {

bool is_scaled(const ElementType& type) {
  return (type.is_byte() || type.dtype == DType::int16) && !type.quantization.empty();
}

bool is_whole(DType dtype) { return is_integer(dtype) || dtype == DType::boolean; }

bool is_number(DType dtype) { return is_whole(dtype) || dtype == DType::float32 || dtype == DType::float64; }

}  // namespace

std::vector<Shape> Convert::infer(const Operands& in) const {
  const ElementType& from = in[0].type;
  require_type(from.is_float() || from.dtype == DType::float16 || is_scaled(from) ||
                   (from.dtype == DType::int32 && !from.quantization.empty()),
               from);
  require_type(in.result().is_float() || is_scaled(in.result()), in.result());
  for (const Quantization* quantization : {&from.quantization, &in.result().quantization}) {
    require(!quantization->per_axis() || (quantization->axis < in[0].shape.rank() &&
                                          in[0].shape[quantization->axis] == std::ssize(quantization->scales)),
            "{} scales do not fit axis {} of shape {}", quantization->scales.size(), quantization->axis, in[0].shape);
  }
  return {in[0].shape};
}

void Convert::run(const Call& call) const {
  const std::span<float> values = real_buffer(call.output(), call.scratch);
  read_real(call.inputs[0], values);
  write_real(values, call.output());
}

std::vector<Shape> Cast::infer(const Operands& in) const {
  require_type(is_number(in[0].dtype()) || (in[0].dtype() == DType::float16 && in.result().is_float()), in[0].type);
  require_type(is_number(in.result().dtype), in.result());
  return {in[0].shape};
}

void Cast::run(const Call& call) const {
  const TensorRef& input = call.inputs[0];
  if (input.dtype() == DType::float16) {
    Convert().run(call);
  } else if (is_whole(input.dtype()) && is_whole(call.output().dtype())) {
    write_stored(read_stored<int64_t>(input, call.scratch), call.output());
  } else {
    write_stored(read_stored<double>(input, call.scratch), call.output());
  }
}

}  // namespace junco
