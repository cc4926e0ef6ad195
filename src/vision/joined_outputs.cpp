#include "vision/joined_outputs.h"

#include <set>

#include "base/fail.h"
#include "vision/float_view.h"

namespace junco::vision {

JoinedOutputs::JoinedOutputs(const std::vector<TensorInfo>& outputs) {
  std::set<size_t> taken;
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (taken.contains(position)) continue;
    TensorInfo& info = infos_.emplace_back(outputs[position]);
    Source& source = sources_.emplace_back(Source{{position}, info.name.ends_with("/axis1_part0") ? 1 : 2});
    if (!info.name.ends_with(text("/axis{}_part0", source.axis)) || info.shape.rank() != 3 || info.shape[0] != 1)
      continue;
    const std::string prefix = info.name.substr(0, info.name.size() - 1);
    for (size_t later = position + 1; later < outputs.size(); ++later) {
      const Shape& shape = outputs[later].shape;
      const int other_axis = 3 - source.axis;
      if (outputs[later].name != text("{}{}", prefix, source.positions.size()) || shape.rank() != 3 || shape[0] != 1 ||
          shape[other_axis] != info.shape[other_axis])
        continue;
      info.shape[source.axis] += shape[source.axis];
      source.positions.push_back(later);
      taken.insert(later);
    }
    if (source.positions.size() == 1) continue;
    info = {prefix.substr(0, prefix.rfind('/')),
            outputs[source.positions[1]].index,
            DType::float32,
            info.shape,
            info.shape,
            {}};
    joins_any_ = true;
  }
}

std::vector<Tensor> JoinedOutputs::operator()(const std::vector<Tensor>& outputs) const {
  std::vector<Tensor> joined;
  for (const auto& [positions, axis] : sources_) {
    if (positions.size() == 1) {
      joined.push_back(outputs[positions[0]]);
      continue;
    }
    const TensorInfo& info = infos_[joined.size()];
    const std::span<float> table = joined.emplace_back(info).as<float>();
    const int64_t rows = axis == 1 ? 1 : info.shape[1];
    for (int64_t first = 0; const size_t position : positions) {
      Shape expected = info.shape;
      expected[axis] = outputs[position].shape().rank() == 3 ? outputs[position].shape()[axis] : 0;
      const FloatView part(outputs[position], expected);
      if (table.empty()) break;
      const int64_t length = expected.elements() / rows;
      require(first + length <= std::ssize(table) / rows, "its output '{}' has changed its shape",
              outputs[position].name());
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(part.data() + row * length, length, table.begin() + row * (std::ssize(table) / rows) + first);
      first += length;
    }
  }
  return joined;
}

}  // namespace junco::vision
