#pragma once

#include <optional>

#include "backends/cpu/gemm/gemm.h"

namespace junco::cpu {

/// The weights of a convolution or matrix product, as the file stores them.
struct LayerWeights {
  GemmTypes types;
  WeightMatrix matrix;
};

/// Gives nothing unless the bias is constant, and the weights are too or come from a `Decompress` that the GEMM can
/// stand in for.
std::optional<LayerWeights> find_layer_weights(const Fusion& layer);

}  // namespace junco::cpu
