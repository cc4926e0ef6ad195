#pragma once

#include "backends/vulkan/device.h"
#include "backends/vulkan/gpu.h"
#include "support/random_graph.h"

namespace junco::vulkan {

/// The devices that the real one is made to pass for, so that each path through the back end is taken.
enum class Guise {
  itself,
  desktop,  ///< Many cores, shared memory, and memory behind copies that is not coherent.
  least,    ///< Limits at or below the lowest that Vulkan allows.
};

/// The best device, on handles that the test owns, under the validation layer with its checks of synchronisation. Any
/// message fails the running test. Each call gives a new object, whose traits and functions the test may change.
std::shared_ptr<Device> validated_device(Guise guise = Guise::itself);

/// That the whole graph is one program on `device`, and gives the reference kernels' results.
RandomGraph::Expectation all_on(std::shared_ptr<Device> device, Precision precision = Precision::full);

}  // namespace junco::vulkan
