#include "backends/vulkan/preprocessor.h"

#include "backends/vulkan/frame.h"
#include "backends/vulkan/shaders/constants.h"

namespace junco::vulkan {

Preprocessor::Preprocessor(GpuContext& context, const VkDescriptorBufferInfo& target, ElementType type)
    : context_(context), device_(*context.device), target_(target), type_(std::move(type)), commands_(device_) {
  const Api& api = device_.api;
  const std::array sizes{VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1},
                         VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1 + input_slots},
                         VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, 1}};
  const std::array layouts{context.pipelines.set_layout(), context.pipelines.image_set_layout()};
  descriptors_ = device_.make(
      api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool,
      {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, layouts.size(), sizes.size(), sizes.data()});
  const VkDescriptorSetAllocateInfo request{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptors_.get(),
                                            layouts.size(), layouts.data()};
  check(api.vkAllocateDescriptorSets(device_.handle(), &request, sets_.data()), "prepare the GPU");
}

void Preprocessor::reserve(int64_t bytes) {
  if (buffer_ && buffer_->bytes() >= bytes) return;
  // A region that grows a little with each frame must not cost an allocation each time.
  buffer_.emplace(device_, std::min(bytes + bytes / 4, device_.traits.max_binding_bytes), Transfer::in);
  const VkDescriptorBufferInfo all{buffer_->handle(), 0, static_cast<VkDeviceSize>(buffer_->bytes())};
  device_.bind(sets_[0], 0, {all.buffer, 0, static_cast<VkDeviceSize>(round_up(sizeof(Conversion), 16))});
  // The shaders use three bindings, but not every driver takes a set with gaps.
  for (uint32_t slot = 1; slot < 2 + input_slots; ++slot) device_.bind(sets_[0], slot, slot == 1 ? target_ : all);
}

void Preprocessor::bind(const Image& image) {
  const VulkanImage& given = *image.vulkan;
  require_argument(context_.is_lent,
                   "a Vulkan image can only be read on its own device; pass that device in `gpu.lent`");
  require_argument(given.layout == VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL || given.layout == VK_IMAGE_LAYOUT_GENERAL,
                   "a Vulkan image's layout must be SHADER_READ_ONLY_OPTIMAL or GENERAL, not VkImageLayout {}",
                   given.layout);
  const uint32_t longest = device_.properties.limits.maxImageDimension2D;
  require_argument(std::cmp_less_equal(std::max(image.size.width, image.size.height), longest),
                   "a Vulkan image cannot be {} by {} pixels on a device whose longest side is {}", image.size.width,
                   image.size.height, longest);
  const Api& api = device_.api;
  view_ = device_.make(api.vkCreateImageView, api.vkDestroyImageView,
                       {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                        .image = reinterpret_cast<VkImage>(given.handle),
                        .viewType = VK_IMAGE_VIEW_TYPE_2D,
                        .format = static_cast<VkFormat>(given.format),
                        .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}},
                       "view the Vulkan image");
  const VkDescriptorImageInfo info{nullptr, view_.get(), static_cast<VkImageLayout>(given.layout)};
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = sets_[1],
                                   .descriptorCount = 1,
                                   .descriptorType = VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
                                   .pImageInfo = &info};
  api.vkUpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
}

VkCommandBuffer Preprocessor::record(const Image& image, const Transform& transform, const ImageInput& input) {
  const DeviceTraits& traits = device_.traits;
  const FrameUpload frame(image, transform, input, type_);
  if (frame.bytes() > traits.max_binding_bytes) return nullptr;
  Pipeline& pipeline = image.vulkan ? from_image_ : from_bytes_;
  if (!pipeline) {
    const Specialization shader{image.vulkan ? "from_image" : "from_bytes", {static_cast<uint32_t>(traits.threads)}};
    pipeline = context_.pipelines.get({&shader, 1}).front();
    context_.pipelines.save();
  }
  reserve(frame.bytes());
  frame.write(buffer_->host());
  buffer_->synchronize();

  commands_.begin();
  if (image.vulkan) bind(image);
  buffer_->record_copy(commands_.handle(), {0, frame.bytes()});
  if (image.vulkan) {
    commands_.wait_for_application();
  } else if (buffer_->is_staged()) {
    commands_.wait_for_all();
  }
  commands_.dispatch(pipeline.get(), context_.pipelines.layout(), std::span(sets_).first(image.vulkan ? 2 : 1),
                     divide_up(int64_t{input.size.width} * input.size.height, traits.threads));
  commands_.end();
  return commands_.handle();
}

}  // namespace junco::vulkan
