#include "ops/pool.h"

#include "base/fail.h"
#include "ops/elements.h"
#include "ops/reduce.h"

namespace junco {

Window Pool::window_for(const Shape& input) const {
  return {window.y.padded(padding, input[1], height), window.x.padded(padding, input[2], width)};
}

std::vector<Shape> Pool::infer(const Operands& in) const {
  require_rank(in[0], 4, "input");
  require_type(is_real(in[0].type), in[0].type);
  require_type(is_real(in.result()), in.result());
  require_same_dtype(in[0].type, in.result());
  const Shape& input = in[0].shape;
  require(input[1] > 0 && input[2] > 0, "the input, of shape {}, has no pixels", input);
  const Window full = window_for(input);
  return {{input[0], full.y.output_size(input[1], height), full.x.output_size(input[2], width), input[3]}};
}

void Pool::run(const Call& call) const {
  const Shape& input = call.inputs[0].shape();
  const Shape& output = call.output().shape();
  const Window full = window_for(input);
  const std::span<double> stored = read_stored<double>(call.inputs[0], call.scratch);
  const std::span<double> results = call.scratch.take<double>(output.elements());
  for (int64_t i = 0; i < output.elements(); ++i) {
    const int64_t image = i / output.product(1, 4);
    const int64_t y = i / output.product(2, 4) % output[1];
    const int64_t x = i / output[3] % output[2];
    const Range rows = full.y.taps_inside(y, height, input[1]);
    const Range columns = full.x.taps_inside(x, width, input[2]);
    double total = reduction_start(kind);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t pixel = (image * input[1] + full.y.source(y, row)) * input[2] + full.x.source(x, column);
        total = reduction_step(kind, total, stored[pixel * input[3] + i % input[3]]);
      }
    }
    results[i] = reduction_end(kind, total, rows.size() * columns.size(), call.inputs[0].type(), call.inputs[0].type());
  }
  write_stored(results, call.output());
}

}  // namespace junco
