#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "graph/op.h"

namespace junco::tflite {

/// The op that the custom op `name` stands for, or null if it is unknown.
std::shared_ptr<const Op> import_custom_operator(std::string_view name, std::span<const uint8_t> options);

/// Throws unless the options of an Edge TPU op hold a compiled program. libedgetpu reads them without a check.
void check_edgetpu_options(std::span<const uint8_t> options);

}  // namespace junco::tflite
