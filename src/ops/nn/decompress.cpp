#include "ops/nn/decompress.h"

#include <array>

#include "base/arithmetic.h"
#include "base/float16.h"
#include "ops/elements.h"

namespace junco {
namespace {

/// Widens elements `range` of `packed` to a byte each. `sign` is an element's sign bit, or 0 if it has none.
template <int Bits>
void unpack_bits(const uint8_t* __restrict packed, Interval range, uint8_t sign, uint8_t* __restrict elements) {
  constexpr int per_byte = 8 / Bits;
  const auto element = [sign](uint8_t byte, int64_t position) {
    return static_cast<uint8_t>((((byte >> position * Bits) & ((1 << Bits) - 1)) ^ sign) - sign);
  };
  int64_t at = range.begin;
  for (; at < range.end && at % per_byte != 0; ++at) *elements++ = element(packed[at / per_byte], at % per_byte);
  const int64_t whole_bytes = (range.end - at) / per_byte;
  const uint8_t* bytes = packed + at / per_byte;
  for (int64_t i = 0; i < whole_bytes; ++i) {
    for (int position = 0; position < per_byte; ++position)
      elements[i * per_byte + position] = element(bytes[i], position);
  }
  elements += whole_bytes * per_byte;
  for (at += whole_bytes * per_byte; at < range.end; ++at) *elements++ = element(packed[at / per_byte], at % per_byte);
}

void unpack_integers(StoredType stored, const uint8_t* packed, Interval range, uint8_t* elements) {
  if (stored == StoredType::int2) return unpack_bits<2>(packed, range, 2, elements);
  if (bits_of(stored) == 4) return unpack_bits<4>(packed, range, stored == StoredType::int4 ? 8 : 0, elements);
  std::copy_n(packed + range.begin, range.size(), elements);
}

float scale_at(const TensorRef& scales, int64_t block) {
  if (scales.type().is_float()) return scales.data<float>()[block];
  const uint16_t half = scales.data<uint16_t>()[block];
  return scales.dtype() == DType::float16 ? from_float16(half) : from_bfloat16(half);
}

void dequantize_range(const Decompress& op, std::span<const TensorRef> inputs, Interval range,
                      float* __restrict numbers) {
  std::array<uint8_t, 2048> unpacked;
  const uint8_t sign = op.stored == StoredType::uint8 ? 0 : 0x80;
  int64_t block = range.begin / op.block_size;
  for (int64_t first = range.begin; first < range.end; first += std::ssize(unpacked)) {
    const int64_t end = std::min(first + std::ssize(unpacked), range.end);
    unpack_integers(op.stored, inputs[0].data<uint8_t>(), {first, end}, unpacked.data());
    for (int64_t at = first; at < end;) {
      const float scale = scale_at(inputs[1], block);
      const auto zero_point = static_cast<float>(sign + (inputs.size() > 2 ? inputs[2].data<int32_t>()[block] : 0));
      const int64_t count = std::min((block + 1) * op.block_size, end) - at;
      const uint8_t* integers = &unpacked[at - first];
      for (int64_t i = 0; i < count; ++i) numbers[i] = (static_cast<float>(integers[i] ^ sign) - zero_point) * scale;
      numbers += count;
      at += count;
      if (at == (block + 1) * op.block_size) ++block;
    }
  }
}

}  // namespace

std::vector<Shape> Decompress::infer(const Operands& in) const {
  const int64_t count = shape.elements();
  const int64_t needed = divide_up(count * bits_of(stored), 8);
  require(in.known(0).byte_size() >= static_cast<size_t>(needed), "it has {} bytes of data, but needs {}",
          in[0].byte_size(), needed);
  if (bits_of(stored) < 16 && in.result().is_byte()) return {shape};
  require_float32(in.result());
  if (bits_of(stored) == 16) return {shape};
  require(block_size > 0 && count % block_size == 0, "blocks of {} do not divide shape {}", block_size, shape);
  require_type(in[1].type.is_float() || is_half(in[1].dtype()), in[1].type);
  if (in.has(2)) require_dtype(DType::int32, in[2].type);
  for (size_t position = 1; position < in.count(); ++position) {
    require(in.known(position).shape.elements() == count / block_size,
            "there are {} blocks, but {} scales or zero points", count / block_size, in[position].shape.elements());
  }
  return {shape};
}

void Decompress::run(const Call& call) const { expand(call.inputs, {0, shape.elements()}, call.output().bytes); }

void Decompress::expand(std::span<const TensorRef> inputs, Interval range, std::byte* output) const {
  if (bits_of(stored) == 16) {
    cast_numbers(stored == StoredType::float16 ? DType::float16 : DType::bfloat16,
                 inputs[0].data<uint16_t>() + range.begin, DType::float32, output, range.size());
  } else if (inputs.size() > 1) {
    dequantize_range(*this, inputs, range, reinterpret_cast<float*>(output));
  } else {
    unpack_integers(stored, inputs[0].data<uint8_t>(), range, reinterpret_cast<uint8_t*>(output));
  }
}

}  // namespace junco
