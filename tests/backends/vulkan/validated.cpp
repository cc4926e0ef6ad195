#include "backends/vulkan/validated.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/fail.h"
#include "ops/elementwise/unary.h"

namespace junco::vulkan {
namespace {

VKAPI_ATTR VkBool32 VKAPI_CALL fail_test(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                         VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                                         const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  ADD_FAILURE() << data->pMessage;
  return VK_FALSE;
}

std::shared_ptr<Device> open_validated() {
  // Hazards between command buffers have no flag in Debian 12's headers.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread is at work.
  setenv("VK_LAYER_ENABLES", "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT", 1);
  const PFN_vkGetInstanceProcAddr find = open_loader("libvulkan.so.1");
  const VkDebugUtilsMessengerCreateInfoEXT listener{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity =
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = fail_test};
  const auto synchronization = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT, nullptr, 1, &synchronization};
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const std::array extensions{VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const VkInstanceCreateInfo info{VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  &features,
                                  0,
                                  &application,
                                  1,
                                  &layer,
                                  extensions.size(),
                                  extensions.data()};
  VkInstance made = nullptr;
  check(reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &made),
        "start Vulkan's validation layer");
  VkDebugUtilsMessengerEXT messenger = nullptr;
  check(reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(find(made, "vkCreateDebugUtilsMessengerEXT"))(
            made, &listener, nullptr, &messenger),
        "listen to the validation layer");
  const std::shared_ptr<VkInstance_T> instance(made, [=](VkInstance handle) {
    reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(find(handle, "vkDestroyDebugUtilsMessengerEXT"))(
        handle, messenger, nullptr);
    Api(find, handle).vkDestroyInstance(handle, nullptr);
  });
  return open_device(devices_of(find, instance).at(0));
}

/// Holds the device for all tests, and closes it while a leaked object can still fail them.
class Validation final : public testing::Environment {
 public:
  void SetUp() override {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no test has started.
    const char* seeds = std::getenv("JUNCO_GPU_SEEDS");
    if (seeds == nullptr) return;
    substitute = {std::stoi(seeds), [turn = 0](const Graph& graph, const RandomGraph::Expectation& of_cpu) mutable {
                    RandomGraph::Expectation expectation = all_on(validated_device(static_cast<Guise>(turn++ % 3)));
                    // Where the CPU quantises activations on the fly, the GPU does not.
                    if (of_cpu.tolerance < 0.01f) expectation.tolerance = std::max(of_cpu.tolerance, 4e-6f);
                    const auto* unary = graph.nodes[0].as<Unary>();
                    if (unary != nullptr && (unary->kind == UnaryKind::sin || unary->kind == UnaryKind::cos)) {
                      expectation.kernel = "elementwise";
                    }
                    return expectation;
                  }};
  }

  void TearDown() override { device = nullptr; }

  static inline std::shared_ptr<Device> device;
};

const testing::Environment* const validation = testing::AddGlobalTestEnvironment(new Validation);

}  // namespace

std::shared_ptr<Device> validated_device(Guise guise) {
  if (!Validation::device) Validation::device = open_validated();
  auto device = std::make_shared<Device>(Validation::device->handles, Validation::device);
  DeviceTraits& traits = device->traits;
  if (guise == Guise::desktop) {
    traits.threads = std::min<int64_t>(256, device->properties.limits.maxComputeWorkGroupInvocations);
    traits.cores = 132;
    traits.max_accumulators = 16;
    traits.has_shared_memory = traits.is_discrete = true;
    for (VkMemoryType& type : device->memory.memoryTypes) type.propertyFlags &= ~VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  } else if (guise == Guise::least) {
    traits.threads = 32;
    traits.shared_bytes = 4096;
    traits.workgroups = {7, 5, 65535};
    traits.max_binding_bytes = traits.max_buffer_bytes = 16 << 20;
    traits.alignment = 256;
    traits.cores = 1;
    traits.has_shared_memory = true;
  }
  return device;
}

RandomGraph::Expectation all_on(std::shared_ptr<Device> device, Precision precision) {
  return {.kernel = "gpu",
          .most_steps = 1,
          .accelerators = {make_accelerator(std::move(device), "gpu:0", {}, precision)},
          .steps = 1};
}

}  // namespace junco::vulkan
