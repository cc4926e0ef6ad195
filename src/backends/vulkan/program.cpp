#include "backends/vulkan/program.h"

#include <cmath>
#include <cstring>

#include "backends/vulkan/lowering.h"
#include "base/pixel_conversion.h"
#include "ops/elements.h"

namespace junco::vulkan {
namespace {

/// Whether the device reads and writes the tensor as the host stores it.
bool needs_no_conversion(const TensorRef& tensor) {
  return tensor.type().is_float() || tensor.dtype() == DType::complex64 || travels_as_bytes(tensor.type());
}

/// Calls `convert(stored, piece, offset)` for each chunk of a tensor, with a float buffer and its offset in bytes.
/// Mapped memory may be uncached, so conversions work on chunks and touch the mapping only once.
template <typename Convert>
void for_each_piece(const TensorRef& tensor, const Convert& convert) {
  std::array<float, 2048> room;
  for (int64_t first = 0; first < tensor.elements(); first += std::ssize(room)) {
    convert(tensor.bytes + first * size_of(tensor.dtype()),
            std::span<float>(room).first(std::min<int64_t>(std::ssize(room), tensor.elements() - first)),
            first * sizeof(float));
  }
}

void write_port(const TensorRef& tensor, std::byte* mapped) {
  if (needs_no_conversion(tensor)) {
    std::memcpy(mapped, tensor.bytes, tensor.value->byte_size());
    return;
  }
  const float scale = tensor.quantization().scale();
  const auto zero = static_cast<float>(tensor.quantization().zero_point());
  for_each_piece(tensor, [&](const std::byte* stored, std::span<float> piece, size_t offset) {
    cast_numbers(tensor.dtype(), stored, DType::float32, piece.data(), std::ssize(piece));
    for (float& x : piece) x = (x - zero) * scale;
    std::memcpy(mapped + offset, piece.data(), piece.size_bytes());
  });
}

void read_port(const std::byte* mapped, const TensorRef& tensor) {
  if (needs_no_conversion(tensor)) {
    std::memcpy(tensor.bytes, mapped, tensor.value->byte_size());
    return;
  }
  const float inverse = 1 / tensor.quantization().scale();
  const int32_t zero = tensor.quantization().zero_point();
  const IntegerRange limits = integer_range(tensor.dtype());
  for_each_piece(tensor, [&](std::byte* stored, std::span<float> piece, size_t offset) {
    std::memcpy(piece.data(), mapped + offset, piece.size_bytes());
    if (!tensor.quantization().empty()) {
      for (float& x : piece) x = static_cast<float>(round_and_clamp(x * inverse, zero, limits));
    }
    cast_numbers(DType::float32, piece.data(), tensor.dtype(), stored, std::ssize(piece));
  });
}

}  // namespace

Program::Program(std::shared_ptr<GpuContext> context, const Graph& part)
    : context_(std::move(context)), device_(*context_->device), writers_(part.inputs.size()), commands_(device_) {
  TaskGraph work = lower(part, device_.traits);
  fuse(work, device_.traits);
  const Plan plan = make_plan(work, device_.traits, context_->float16);
  loaded_ = std::make_unique<LoadedPlan>(*context_, work, plan);
  for (size_t position = 0; position < plan.inputs.size(); ++position) {
    const auto [port, floats] = plan.inputs[position];
    inputs_.push_back({plan.storages[port], plan.storages[floats], part[part.inputs[position]].type});
  }
  for (const size_t storage : plan.outputs) outputs_.push_back(plan.storages[storage]);
  checks_ = work.checks;
  for (size_t position = 0; position < inputs_.size(); ++position) record_upload(plan, position);
  record(plan);
}

void Program::record_copy(const CommandBuffer& commands, const Storage& port) const {
  loaded_->buffer_of(port).record_copy(commands.handle(), {port.offset, port.offset + port.bytes()});
}

void Program::record_upload(const Plan& plan, size_t position) {
  Input& input = inputs_[position];
  const auto unpacking = std::ranges::find(plan.dispatches, std::optional(position), &Dispatch::unpacks);
  const bool is_staged = loaded_->buffer_of(input.port).is_staged();
  if (!is_staged && unpacking == plan.dispatches.end()) return;
  const CommandBuffer& upload = input.upload.emplace(device_);
  upload.begin();
  record_copy(upload, input.port);
  if (unpacking != plan.dispatches.end()) {
    if (is_staged) upload.wait_for_all();
    loaded_->record(upload, unpacking - plan.dispatches.begin());
  }
  upload.end();
}

void Program::record(const Plan& plan) const {
  commands_.begin();
  commands_.wait_for_all();
  std::optional<int> level;
  for (size_t index = 0; index < plan.dispatches.size(); ++index) {
    const Dispatch& dispatch = plan.dispatches[index];
    if (dispatch.unpacks) continue;
    if (level && level != dispatch.level) commands_.wait_for_shaders();
    level = dispatch.level;
    loaded_->record(commands_, index);
  }
  commands_.wait_for_all();
  if (std::ranges::any_of(loaded_->buffers(MemoryPool::outputs), &DeviceBuffer::is_staged)) {
    for (const Storage& port : outputs_) record_copy(commands_, port);
    commands_.wait_for_all();
  }
  commands_.end();
}

bool Program::take_pixels(size_t position, const Image& image, const Transform& transform,
                          const ImageInput& input) const {
  drop_pixels(position);
  // Antialiasing reads every pixel, so sending them all to the device would cost as much as the CPU's averaging.
  if (!image.vulkan && pixels::is_antialiased(transform, input)) return false;
  Input& own = inputs_[position];
  if (!own.preprocessor) {
    own.preprocessor =
        std::make_unique<Preprocessor>(*context_, loaded_->binding(own.floats, {0, own.floats.bytes()}), own.type);
  }
  own.conversion = own.preprocessor->record(image, transform, input);
  return own.conversion != nullptr;
}

void Program::drop_pixels(size_t position) const {
  Input& own = inputs_[position];
  own.conversion = nullptr;
  if (own.preprocessor) own.preprocessor->release();
}

void Program::run(const Call& call) const {
  for (size_t position = 0; position < inputs_.size(); ++position) {
    const Input& input = inputs_[position];
    writers_[position] = input.conversion;
    if (input.conversion != nullptr) continue;
    write_port(call.inputs[position], loaded_->host(input.port));
    if (input.upload) writers_[position] = input.upload->handle();
  }
  for (const DeviceBuffer& buffer : loaded_->buffers(MemoryPool::inputs)) buffer.synchronize();
  commands_.run(writers_);
  for (const DeviceBuffer& buffer : loaded_->buffers(MemoryPool::outputs)) buffer.synchronize();

  auto port = outputs_.begin();
  for (const TensorRef& output : call.outputs) read_port(loaded_->host(*port++), output);
  for (const IndexCheck& check : checks_) {
    const auto* indices = reinterpret_cast<const float*>(loaded_->host(*port));
    for (int64_t i = 0; i < port->elements; ++i) {
      checked_index(std::lrint(indices[i]), check.sizes[static_cast<int>(i % check.sizes.rank())]);
    }
    ++port;
  }
}

}  // namespace junco::vulkan
