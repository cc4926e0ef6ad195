#pragma once

#include "junco/tensor.h"

namespace junco::vision {

/// Shows decoders the table that quantisation split into the outputs NAME/axisA_part0, NAME/axisA_part1 and so on.
class JoinedOutputs {
 public:
  explicit JoinedOutputs(const std::vector<TensorInfo>& outputs = {});

  /// Each table is float32, in the place of its first part, and has the index of its second: its scores.
  const std::vector<TensorInfo>& infos() const { return infos_; }

  /// Takes the tensors that the constructor's infos describe.
  std::vector<Tensor> operator()(const std::vector<Tensor>& outputs) const;

  bool joins_any() const { return joins_any_; }

 private:
  struct Source {
    std::vector<size_t> positions;
    int axis = 0;
  };

  std::vector<TensorInfo> infos_;
  std::vector<Source> sources_;
  bool joins_any_ = false;
};

}  // namespace junco::vision
