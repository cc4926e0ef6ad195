#pragma once

// Android's Neural Networks API, through libneuralnetworks.so or the library that JUNCO_NNAPI_LIBRARY names.

#include "backends/accelerator.h"

namespace junco::nnapi {

/// Each as "nnapi:NAME", the best first, or just "nnapi" before Android 10. None if there is no library.
std::vector<DeviceInfo> devices();

/// The device called `name`, or the best if that is empty. Throws, with the cause, if there is none. `needs_hardware`
/// refuses one that runs on the CPU, where Junco's own kernels serve better, and so any before Android 10, which may.
std::unique_ptr<Accelerator> open(std::string_view name = {}, bool needs_hardware = false);

}  // namespace junco::nnapi
