#pragma once

#include "backends/cpu/kernels/transformer_api.h"

namespace junco::cpu {
namespace {

constexpr TransformerKernels transformer_kernels{};

}  // namespace
}  // namespace junco::cpu
