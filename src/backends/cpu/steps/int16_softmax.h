#pragma once

#include "backends/cpu/fusion.h"

namespace junco::cpu {

std::unique_ptr<Step> make_int16_softmax(Fusion& fusion);

}  // namespace junco::cpu
