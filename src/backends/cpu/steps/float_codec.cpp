#include "backends/cpu/steps/float_codec.h"

namespace junco::cpu {

std::optional<FloatCodec> FloatCodec::of(const VectorKernels& kernels, const ElementType& type) {
  if (type.quantization.scales.size() > (type.dtype == DType::int32 ? 0 : 1)) return std::nullopt;
  const auto stored_as = [&](Storage storage) { return FloatCodec(kernels.conversions(storage), type); };
  switch (type.dtype) {
    case DType::int8:
    case DType::uint8: return stored_as(Storage::byte);
    case DType::int16: return stored_as(Storage::int16);
    case DType::int32: return stored_as(Storage::int32);
    case DType::float16: return stored_as(Storage::float16);
    case DType::bfloat16: return stored_as(Storage::bfloat16);
    default: return std::nullopt;
  }
}

FloatCodec::FloatCodec(FloatConversions kernels, const ElementType& type)
    : kernels_(kernels),
      quant_(quant_of(type)),
      inverse_(inverse_quant_of(type)),
      size_(static_cast<ptrdiff_t>(size_of(type.dtype))) {}

void FloatCodec::widen(Rows stored, Rows floats, Extent extent) const {
  run_flat(stored, size_, floats, sizeof(float), extent,
           [&](Rows in, Rows out, Extent all) { kernels_.widen(in, out, all, quant_); });
}

void FloatCodec::narrow(Rows floats, Rows stored, Extent extent) const {
  run_flat(floats, sizeof(float), stored, size_, extent,
           [&](Rows in, Rows out, Extent all) { kernels_.narrow(in, out, all, inverse_); });
}

}  // namespace junco::cpu
