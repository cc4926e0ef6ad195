#include "backends/vulkan/pipelines.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "backends/vulkan/packed_spirv.h"
#include "backends/vulkan/shaders/constants.h"
#include "base/fail.h"
#include "junco/files.h"
#include "platform/thread_pool.h"

namespace junco::vulkan {
namespace {

struct Shader {
  std::string_view name;
  std::span<const uint8_t> code;
};

#include "shaders_generated.h"

/// False for a device, a pipe or a user's file, which saving would replace. A cache may be truncated anywhere.
bool is_cache_or_free(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return true;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  std::ifstream stream(file, std::ios::binary);
  std::string start(gpu_cache_mark.size(), '\0');
  start.resize(stream.read(start.data(), std::ssize(start)).gcount());
  return stream.is_open() && gpu_cache_mark.starts_with(start);
}

}  // namespace

Pipelines::Pipelines(const Device& device, std::filesystem::path file) : device_(device), file_(std::move(file)) {
  const Api& api = device.api;
  std::array<VkDescriptorSetLayoutBinding, 2 + input_slots> bindings{};
  for (uint32_t i = 0; i < bindings.size(); ++i) {
    bindings[i] = {i, i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                   VK_SHADER_STAGE_COMPUTE_BIT};
  }
  set_layout_ =
      device.make(api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout,
                  {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, bindings.size(), bindings.data()});
  const VkDescriptorSetLayoutBinding image{0, VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  image_set_layout_ = device.make(api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout,
                                  {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, 1, &image});
  const std::array sets{set_layout_.get(), image_set_layout_.get()};
  layout_ = device.make(api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout,
                        {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, sets.size(), sets.data()});

  if (!is_cache_or_free(file_)) file_.clear();
  std::string header;
  std::string contents;
  if (std::ifstream stream(file_, std::ios::binary); std::getline(stream, header)) {
    contents.assign(std::istreambuf_iterator<char>(stream), {});
  }
  saved_bytes_ = header == header_of(contents) ? contents.size() : 0;
  cache_ = device.make(api.vkCreatePipelineCache, api.vkDestroyPipelineCache,
                       {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0, saved_bytes_, contents.data()});
}

/// The file's first line, a checksum. Drivers trust a cache, and some crash on a damaged or outdated one.
std::string Pipelines::header_of(std::string_view contents) const {
  const VkPhysicalDeviceProperties& properties = device_.properties;
  const std::hash<std::string_view> hash;
  return text("{} {:x} {:x} {:x} {:x} {:x}", gpu_cache_mark, properties.vendorID, properties.deviceID,
              properties.driverVersion,
              hash({reinterpret_cast<const char*>(properties.pipelineCacheUUID), VK_UUID_SIZE}), hash(contents));
}

void Pipelines::save() {
  const auto read = [&](size_t& size, void* data) {
    return device_.api.vkGetPipelineCacheData(device_.handle(), cache_.get(), &size, data) == VK_SUCCESS;
  };
  size_t size = 0;
  if (file_.empty() || !read(size, nullptr) || size == saved_bytes_) return;
  std::string contents(size, '\0');
  if (!read(size, contents.data())) return;
  contents.resize(saved_bytes_ = size);

  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status old = fs::status(file_, ignored);
  if (fs::exists(old) && (old.permissions() & fs::perms::owner_write) == fs::perms::none) return;
  const fs::path target = fs::exists(old) ? fs::canonical(file_, ignored) : file_;
  // Rename into place, so that another process sees either the old file or the new one.
  const fs::path temporary = fs::path(target) += text(".{:08x}.part", std::random_device()());
  fs::create_directories(target.parent_path(), ignored);
  if (std::ofstream(temporary, std::ios::binary) << header_of(contents) << '\n' << contents << std::flush) {
    if (fs::exists(old)) fs::permissions(temporary, old.permissions(), ignored);
    if (is_cache_or_free(target)) fs::rename(temporary, target, ignored);
  }
  fs::remove(temporary, ignored);
}

VkShaderModule Pipelines::module_of(std::string_view name) {
  const Shader& shader = *std::ranges::find(shaders, name, &Shader::name);
  Owned<VkShaderModule>& module = modules_[shader.name];
  if (!module) {
    const std::vector<uint32_t> code = unpack_spirv(shader.code);
    module = device_.make(
        device_.api.vkCreateShaderModule, device_.api.vkDestroyShaderModule,
        {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, std::span(code).size_bytes(), code.data()});
  }
  return module.get();
}

std::vector<Pipeline> Pipelines::get(std::span<const Specialization> wanted) {
  std::erase_if(pipelines_, [](const auto& entry) { return entry.second.expired(); });
  std::vector<Pipeline> pipelines(wanted.size());
  std::vector<std::pair<size_t, VkShaderModule>> missing;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (pipelines_.try_emplace(wanted[index]).second) missing.emplace_back(index, module_of(wanted[index].shader));
  }
  // A driver takes about a tenth of a second for each, which is most of the time that a model takes to load.
  ThreadPool pool(std::clamp(static_cast<int>(missing.size()), 1, usable_cores()));
  pool.run(std::ssize(missing), [&](int64_t task, Scratch& /*scratch*/) {
    const auto [index, module] = missing[task];
    pipelines[index] = compile(module, wanted[index]);
  });
  for (size_t index = 0; index < wanted.size(); ++index) {
    std::weak_ptr<VkPipeline_T>& known = pipelines_[wanted[index]];
    if (pipelines[index]) known = pipelines[index];
    pipelines[index] = known.lock();
  }
  return pipelines;
}

Pipeline Pipelines::compile(VkShaderModule module, const Specialization& wanted) const {
  const auto& [name, constants] = wanted;
  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * uint32_t{sizeof(id)}, sizeof(id)};
  const VkSpecializationInfo specialization{static_cast<uint32_t>(entries.size()), entries.data(),
                                            std::span(constants).size_bytes(), constants.data()};
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, 0,
                                                   VK_SHADER_STAGE_COMPUTE_BIT, module, "main", &specialization},
                                         .layout = layout_.get()};
  VkPipeline made = nullptr;
  check(device_.api.vkCreateComputePipelines(device_.handle(), cache_.get(), 1, &info, nullptr, &made),
        text("compile the {} shader", name));
  return {made, Destroy<VkPipeline>{device_.handle(), device_.api.vkDestroyPipeline}};
}

}  // namespace junco::vulkan
