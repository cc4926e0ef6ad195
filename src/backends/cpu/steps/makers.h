#pragma once

// Each maker returns a step for the claim's first node, or null if it is not one that it can run.

#include "backends/cpu/claim.h"

namespace junco::cpu {

std::unique_ptr<Step> make_wide_product(Claim& claim);
std::unique_ptr<Step> make_winograd(Claim& claim);
std::unique_ptr<Step> make_depthwise(Claim& claim);
std::unique_ptr<Step> make_conv(Claim& claim);
std::unique_ptr<Step> make_batched_matmul(Claim& claim);
std::unique_ptr<Step> make_elementwise(Claim& claim);
std::unique_ptr<Step> make_pool(Claim& claim);
std::unique_ptr<Step> make_reduce(Claim& claim);
std::unique_ptr<Step> make_resize(Claim& claim);
std::unique_ptr<Step> make_movement(Claim& claim);
std::unique_ptr<Step> make_fourier(Claim& claim);
std::unique_ptr<Step> make_lstm(Claim& claim);

}  // namespace junco::cpu
