#pragma once

#include <array>

#include "ops/fixed_point.h"
#include "ops/lstm.h"

namespace junco {

/// One time step of an int8 `Lstm`, from the gates' matrix products on. Back ends bring their own products.
class IntegerLstmCell {
 public:
  /// `inputs` are the op's. Of the sequence and the two states only the types are used.
  IntegerLstmCell(const Lstm::Settings& settings, const Lstm::Sizes& sizes, std::span<const TensorRef> inputs);

  /// `from_input` and `from_state` hold, gate after gate, each cell's sum of weights times values less their zero
  /// point. `work` has room for as many numbers.
  void step(const int32_t* from_input, const int32_t* from_state, int8_t* state, int16_t* cell, int16_t* work) const;

 private:
  struct Gate {
    fixed_point::Multiplier input, recurrent, peephole, norm;
    const int32_t* bias = nullptr;  // Null for an input gate that is coupled to the forget gate.
    const int16_t* peephole_weights = nullptr;
    const int16_t* norm_weights = nullptr;
    int32_t least_variance = 1;
  };

  void compute_gate(int index, const int32_t* from_input, const int32_t* from_state, const int16_t* cell,
                    int16_t* work) const;
  void normalize(const Gate& gate, int16_t* values) const;

  Lstm::Sizes sizes_;
  std::array<Gate, Lstm::gates> gates_;
  int cell_integer_bits_;
  int32_t cell_limit_;
  int32_t hidden_zero_point_;
  int32_t state_zero_point_;
  int32_t projection_limit_ = INT16_MAX;
  fixed_point::Multiplier hidden_, projection_;
  const int8_t* projection_weights_ = nullptr;
  const int32_t* projection_bias_ = nullptr;
};

}  // namespace junco
