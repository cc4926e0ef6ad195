#pragma once

#include "backends/cpu/fusion.h"

namespace junco::cpu {

std::unique_ptr<Step> make_quantized_norm(Fusion& fusion);

}  // namespace junco::cpu
