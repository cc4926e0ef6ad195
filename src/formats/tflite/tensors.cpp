#include "formats/tflite/tensors.h"

#include <cmath>

#include "base/fail.h"
#include "base/limits.h"
#include "base/packed_strings.h"
#include "base/strings.h"
#include "formats/tflite/sparse.h"
#include "ops/elements.h"

namespace junco::tflite {
namespace {

DType dtype_of(fb::TensorType type) {
  const auto index = static_cast<size_t>(type);
  return index < tensor_dtypes.size() ? tensor_dtypes[index] : DType::unknown;
}

Quantization import_quantization(const fb::QuantizationParameters* stored, const Shape& shape) {
  if (stored == nullptr) return {};
  Quantization quantization{.scales = copy_of<float>(stored->scale())};
  if (quantization.empty()) return {};
  std::vector<int32_t>& zero_points = quantization.zero_points = copy_of<int32_t>(stored->zero_point());
  if (zero_points.size() == 1) zero_points.resize(quantization.scales.size(), int32_t{zero_points[0]});
  require(zero_points.size() == quantization.scales.size(), "it has {} scales but {} zero points",
          quantization.scales.size(), zero_points.size());
  if (quantization.per_axis()) {
    // Old converters gave a bias the axis of its filter.
    quantization.axis = shape.rank() == 1 ? 0 : stored->quantized_dimension();
    require(quantization.axis >= 0 && quantization.axis < shape.rank() &&
                shape[quantization.axis] == std::ssize(quantization.scales),
            "{} scales do not fit axis {} of shape {}", quantization.scales.size(), quantization.axis, shape);
  }
  return quantization;
}

/// The quantisation that kernels may rely on: none unless the type is an integer, and with zero points in its range.
Quantization checked_quantization(const Quantization& declared, DType dtype) {
  if (!is_integer(dtype) || (declared.scales.size() == 1 && declared.scale() == 0)) return {};
  for (const float scale : declared.scales)
    require(std::isfinite(scale) && scale >= 0, "its scale is {}, but must be finite and not negative", scale);
  const IntegerRange limits = integer_range(size_of(dtype) == 1 ? dtype : DType::int16);
  for (const int32_t zero_point : declared.zero_points) {
    require(zero_point >= limits.min && zero_point <= limits.max, "its zero point, {}, is out of range for {}",
            zero_point, dtype);
  }
  return declared;
}

std::shared_ptr<const std::byte> import_strings(std::span<const std::byte> stored, int64_t count) {
  const auto strings = unpack_strings(stored.data(), stored.size(), count);
  require(strings.has_value(), "its {} bytes of data do not hold the {} strings of its shape", stored.size(), count);
  // Any number of tensors may share one buffer.
  for (const std::string_view string : *strings)
    ResourceBudget::spend(static_cast<double>(sizeof(std::string) + string.size()));
  return string_constant({strings->begin(), strings->end()});
}

std::shared_ptr<const std::byte> import_constant(const FileBytes& file, std::span<const std::byte> bytes,
                                                 const Value& value, const Sparsity* sparsity) {
  if (value.dtype() == DType::unknown) return file.share(bytes.data());
  if (value.dtype() == DType::string) return import_strings(bytes, value.shape.elements());
  if (sparsity != nullptr) return densify(*sparsity, value, bytes);
  require(bytes.size() >= value.byte_size(), "it has {} bytes of data, but {}{} needs {}", bytes.size(), value.dtype(),
          value.shape, value.byte_size());
  if (reinterpret_cast<uintptr_t>(bytes.data()) % size_of(value.dtype()) == 0) return file.share(bytes.data());
  ResourceBudget::spend(static_cast<double>(bytes.size()));
  const FileBytes aligned = FileBytes::copy(bytes);
  return aligned.share(aligned.span().data());
}

CompressedTensor import_packed(const ExternalBuffers::Contents& stored, StoredType type, const Shape& shape) {
  const int64_t size = divide_up(shape.elements() * bits_of(type), 8);
  require(std::ssize(stored.bytes) >= size, "it has {} bytes of data, but needs {}", stored.bytes.size(), size);
  return {{type, shape}, {{{DType::uint8}, {size}, stored.file.share(stored.bytes.data())}}};
}

ImportedTensor import_stored(const ExternalBuffers::Contents& stored, const fb::Tensor& tensor, int index) {
  TensorInfo info{.name = copy_of(tensor.name()),
                  .index = index,
                  .dtype = dtype_of(tensor.type()),
                  .shape = Shape(copy_of<int64_t>(tensor.shape())),
                  .shape_signature = Shape(copy_of<int64_t>(tensor.shape_signature()))};
  check_shape(info.shape, ErrorCategory::invalid_model);
  if (info.shape_signature.rank() == 0) info.shape_signature = info.shape;

  const bool is_constant =
      !tensor.is_variable() && (!stored.bytes.empty() || tensor.sparsity() != nullptr || tensor.external_buffer() != 0);
  const auto packed = is_constant && tensor.sparsity() == nullptr ? packed_type(tensor.type()) : std::nullopt;
  if (packed) info.dtype = packed == StoredType::uint4 ? DType::uint8 : DType::int8;

  std::string unsupported;
  if (info.dtype == DType::unknown) {
    unsupported = fb::EnumNameTensorType(tensor.type());
    if (unsupported.empty()) unsupported = text("type {}", static_cast<int>(tensor.type()));
  } else if (tensor.quantization() != nullptr &&
             tensor.quantization()->details_type() != fb::QuantizationDetails::NONE) {
    unsupported = "this kind of quantisation";
  } else {
    info.quantization = import_quantization(tensor.quantization(), info.shape);
  }

  Value value{.type = {info.dtype, checked_quantization(info.quantization, info.dtype)},
              .shape = info.shape,
              .is_state = tensor.is_variable()};
  if (tensor.sparsity() != nullptr) info.sparsity = std::make_shared<Sparsity>(import_sparsity(*tensor.sparsity()));
  std::optional<CompressedTensor> compressed;
  if (packed) {
    compressed = import_packed(stored, *packed, value.shape);
  } else if (is_constant) {
    value.constant = import_constant(stored.file, stored.bytes, value, info.sparsity.get());
  }
  return {std::move(value), std::move(info), std::move(unsupported), std::move(compressed)};
}

/// Makes a tensor of constant integers one of the float32 numbers that they stand for. It stays unsupported if its
/// blocks or their parameters have another form. `read` imports one of the graph's tensors.
void apply_blocks(ImportedTensor& tensor, const fb::BlockwiseQuantization& blocks, const auto& read) {
  const Value& integers = tensor.value;
  const int64_t block_size = block_size_of(blocks, integers.shape);
  if (!integers.type.is_byte() || (!integers.constant && !tensor.compressed) || block_size == 0) return;
  Value scales = read(blocks.scales()).value;
  if (!is_floating(scales.dtype()) || !is_per_block(scales, integers.shape, block_size)) return;
  if (scales.dtype() == DType::float64) {
    ResourceBudget::spend(static_cast<double>(scales.byte_size()));
    scales = constant_of({}, scales.shape, scales.data<double>());
  }
  const StoredType byte_type = integers.dtype() == DType::int8 ? StoredType::int8 : StoredType::uint8;
  CompressedTensor compressed = tensor.compressed.value_or(CompressedTensor{{byte_type, integers.shape}, {integers}});
  compressed.inputs.push_back(scales);
  // Writers that have no zero points leave that field at -1 or at 0.
  if (blocks.zero_points() > 0) {
    const ImportedTensor stored = read(blocks.zero_points());
    const Value zero_points = stored.compressed ? stored.compressed->expanded(stored.value.type) : stored.value;
    if (!is_integer(zero_points.dtype()) || !is_per_block(zero_points, integers.shape, block_size)) return;
    compressed.inputs.push_back(checked_zero_points(zero_points));
  }
  compressed.op.block_size = block_size;
  compressed.op.is_dynamic = true;
  tensor.info.dtype = DType::float32;
  tensor = {{{}, integers.shape}, std::move(tensor.info), {}, std::move(compressed)};
}

}  // namespace

std::span<const std::byte> stored_bytes(const FileBytes& file, const fb::Model& model, uint32_t index) {
  // Buffer 0 stands for "none".
  if (index == 0) return {};
  require(model.buffers() != nullptr && index < model.buffers()->size(), "there is no buffer {}", index);
  const fb::Buffer& buffer = *model.buffers()->Get(index);
  if (buffer.data() != nullptr) return std::as_bytes(std::span(buffer.data()->data(), buffer.data()->size()));
  if (buffer.offset() <= 1) return {};
  require(buffer.offset() <= file.span().size() && buffer.size() <= file.span().size() - buffer.offset(),
          "the file is truncated: its data lies past the end");
  return file.span().subspan(buffer.offset(), buffer.size());
}

ImportedTensor import_tensor(const FileBytes& file, const fb::Model& model, ExternalBuffers& external,
                             const fb::SubGraph& graph, int index) {
  const auto read = [&](int at) {
    require(at >= 0 && at < static_cast<int64_t>(graph.tensors()->size()), "there is no tensor {}", at);
    const fb::Tensor& stored = *graph.tensors()->Get(at);
    if (stored.external_buffer() != 0) return import_stored(external.find(stored.external_buffer()), stored, at);
    return import_stored({file, stored_bytes(file, model, stored.buffer())}, stored, at);
  };
  ImportedTensor tensor = read(index);
  const fb::QuantizationParameters* quantization = graph.tensors()->Get(index)->quantization();
  const auto* blocks = quantization == nullptr ? nullptr : quantization->details_as_BlockwiseQuantization();
  if (blocks != nullptr) apply_blocks(tensor, *blocks, read);
  return tensor;
}

}  // namespace junco::tflite
