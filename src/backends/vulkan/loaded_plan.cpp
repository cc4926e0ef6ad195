#include "backends/vulkan/loaded_plan.h"

#include <cstring>

#include "ops/numbers.h"

namespace junco::vulkan {
namespace {

/// Mirrors the uniform block of the same name in shaders/operands.glsl.
struct Uniforms {
  std::array<float, 4> kernel{};
  std::array<std::array<float, 4>, max_epilogue_ops> arguments{};
  std::array<FakeQuant, max_epilogue_ops> quant_params{};
};

Uniforms uniforms_of(const Dispatch& dispatch) {
  Uniforms uniforms{.kernel = {dispatch.kernel.numbers[0], dispatch.kernel.numbers[1]}};
  for (size_t slot = 0; const EpilogueOp& op : dispatch.kernel.epilogue) {
    uniforms.arguments[slot] = {op.alpha, op.beta};
    uniforms.quant_params[slot++] = op.quant.value_or(FakeQuant());
  }
  return uniforms;
}

/// The specialisation constants, in the order that shaders/constants.h defines.
std::vector<uint32_t> constants_of(const Dispatch& dispatch, const Plan& plan, const DeviceTraits& traits) {
  const Kernel& kernel = dispatch.kernel;
  const int64_t threads = kernel.gemm ? kernel.gemm->tiling.threads : traits.threads;
  std::vector<int64_t> words{threads, threads, kernel.workgroups};
  for (const EpilogueOp& epilogue_op : kernel.epilogue) {
    const auto [a, b, c] = epilogue_op.registers;
    words.push_back(epilogue_op.operation | a << 8 | b << 12 | c << 16 | op_is_used |
                    (epilogue_op.quant ? op_quantizes : 0));
  }
  words.resize(first_operand_id);
  for (size_t slot = 0; slot < dispatch.operands.size(); ++slot) {
    const View& view = dispatch.operands[slot];
    const Layout::Axis innermost = view.layout.innermost();
    words.push_back((dispatch.takes_vectors(slot) ? is_vector : 0) |
                    (dispatch.takes_quads(slot) && innermost.stride == 0 && innermost.size % 4 == 0 ? is_splat : 0) |
                    (plan.storages[view.storage].is_float16 ? is_float16 : 0) |
                    (slot >= kernel.accesses.size() ? is_epilogue_input : 0));
    // The outermost axis needs no size.
    const std::vector<Layout::Axis>& axes = view.layout.axes;
    for (size_t axis = 0; axis + 1 < Layout::max_axes; ++axis) {
      const auto [size, stride] = axis + 1 < axes.size() ? axes[axis] : Layout::Axis();
      words.insert(words.end(), {size, stride});
    }
    words.push_back(axes.empty() ? 0 : axes.back().stride);
    words.push_back(view.layout.offset - plan.bound(view, traits).begin / plan.storages[view.storage].element_bytes());
  }
  words.resize(first_kernel_id, 1);
  words.insert(words.end(), kernel.constants.begin(), kernel.constants.end());
  if (kernel.gemm) {
    const Tiling& tiling = kernel.gemm->tiling;
    words.insert(words.end(), {tiling.across, tiling.split, tiling.tile_rows, tiling.tile_quads, tiling.steps,
                               tiling.left_loads, tiling.right_loads, tiling.shared_quads});
  }
  return {words.begin(), words.end()};
}

}  // namespace

LoadedPlan::LoadedPlan(GpuContext& context, const TaskGraph& work, const Plan& plan)
    : context_(context), device_(*context.device) {
  constexpr std::array<Transfer, pool_count> transfers{Transfer::none, Transfer::once, Transfer::in, Transfer::out};
  for (size_t pool = 0; pool < pool_count; ++pool) {
    for (const int64_t bytes : plan.buffer_bytes[pool]) pools_[pool].emplace_back(device_, bytes, transfers[pool]);
  }
  write_constants(work, plan);
  prepare(plan);
  upload();
}

void LoadedPlan::record(const CommandBuffer& commands, size_t index) const {
  const Launch& launch = launches_[index];
  commands.dispatch(launch.pipeline.get(), context_.pipelines.layout(), {&launch.set, 1}, launch.workgroups);
}

VkDescriptorBufferInfo LoadedPlan::binding(const Storage& storage, const Interval& bytes) const {
  return {buffer_of(storage).handle(), static_cast<VkDeviceSize>(storage.offset + bytes.begin),
          static_cast<VkDeviceSize>(bytes.size())};
}

void LoadedPlan::write_constants(const TaskGraph& work, const Plan& plan) const {
  std::vector<float> reals;
  for (const Storage& storage : plan.storages) {
    if (storage.pool != MemoryPool::constants) continue;
    reals.assign(storage.elements, 0);
    work.tensors[storage.tensor].fill(reals.data());
    cast_numbers(DType::float32, reals.data(), storage.is_float16 ? DType::float16 : DType::float32, host(storage),
                 storage.elements);
  }
}

/// Gives each dispatch its pipeline, its uniforms and its descriptor set.
void LoadedPlan::prepare(const Plan& plan) {
  const Api& api = device_.api;
  const DeviceTraits& traits = device_.traits;
  const auto count = static_cast<uint32_t>(plan.dispatches.size());
  const std::array sizes{VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
                         VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * (1 + input_slots)}};
  descriptors_ =
      device_.make(api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool,
                   {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, count, sizes.size(), sizes.data()});
  const int64_t pitch = round_up(sizeof(Uniforms), traits.alignment);
  const DeviceBuffer& blocks =
      pools_[static_cast<size_t>(MemoryPool::constants)].emplace_back(device_, count * pitch, Transfer::once);
  VkDescriptorSetLayout layout = context_.pipelines.set_layout();
  const VkDescriptorSetAllocateInfo request{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptors_.get(),
                                            1, &layout};
  std::vector<Specialization> shaders;
  shaders.reserve(count);
  for (const Dispatch& dispatch : plan.dispatches) {
    shaders.push_back({dispatch.kernel.shader, constants_of(dispatch, plan, traits)});
  }
  const std::vector<Pipeline> pipelines = context_.pipelines.get(shaders);
  for (const Dispatch& dispatch : plan.dispatches) {
    const VkDeviceSize offset = launches_.size() * pitch;
    const Uniforms uniforms = uniforms_of(dispatch);
    std::memcpy(blocks.host() + offset, &uniforms, sizeof(uniforms));
    Launch launch{pipelines[launches_.size()], nullptr, dispatch.kernel.workgroups};
    check(api.vkAllocateDescriptorSets(device_.handle(), &request, &launch.set), "prepare the GPU");
    for (uint32_t slot = 0; slot < 2 + input_slots; ++slot) {
      // Unused input bindings point at the uniforms.
      VkDescriptorBufferInfo range{blocks.handle(), offset, sizeof(uniforms)};
      if (slot > 0 && slot <= dispatch.operands.size()) {
        const View& view = dispatch.operands[slot - 1];
        range = binding(plan.storages[view.storage], plan.bound(view, traits));
      }
      device_.bind(launch.set, slot, range);
    }
    launches_.push_back(std::move(launch));
  }
}

void LoadedPlan::upload() {
  std::vector<DeviceBuffer>& constants = pools_[static_cast<size_t>(MemoryPool::constants)];
  CommandBuffer commands(device_);
  commands.begin();
  for (const DeviceBuffer& buffer : constants) {
    buffer.synchronize();
    buffer.record_copy(commands.handle(), {0, buffer.bytes()});
  }
  commands.wait_for_all();
  commands.end();
  commands.run();
  for (DeviceBuffer& buffer : constants) buffer.free_staging();
}

}  // namespace junco::vulkan
