// Replaces the back end in a build without Vulkan.

#include "backends/vulkan/gpu.h"
#include "base/fail.h"

namespace junco::vulkan {

std::vector<Gpu> list_gpus() { return {}; }

std::shared_ptr<Accelerator> open_gpu(size_t /*index*/, const GpuOptions& /*options*/, Precision /*precision*/) {
  fail(ErrorCategory::unsupported, "this build of Junco cannot use a GPU; build it with -DJUNCO_VULKAN=ON");
}

}  // namespace junco::vulkan
