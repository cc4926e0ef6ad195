#include "ops/shape/where.h"

namespace junco {

void Where::run(const DynamicCall& call) const {
  const Shape& shape = call.inputs[0].shape();
  const std::span<int64_t> keys = comparison_keys(call.inputs[0], call.scratch);
  auto* row = call.outputs[0]->resize({std::ssize(keys) - std::ranges::count(keys, 0), shape.rank()}).data<int64_t>();
  for (int64_t position = 0; position < std::ssize(keys); ++position) {
    if (keys[position] == 0) continue;
    for (int64_t rest = position, axis = shape.rank() - 1; axis >= 0; --axis) {
      row[axis] = rest % shape[static_cast<int>(axis)];
      rest /= shape[static_cast<int>(axis)];
    }
    row += shape.rank();
  }
}

}  // namespace junco
