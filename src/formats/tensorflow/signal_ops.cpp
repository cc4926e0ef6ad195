// Complex numbers, Fourier transforms and audio features.

#include <bit>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "formats/tensorflow/node_reader.h"
#include "ops/audio.h"
#include "ops/concat.h"
#include "ops/convert.h"
#include "ops/fourier.h"
#include "ops/lowering.h"
#include "ops/matmul.h"
#include "ops/reshape.h"

namespace junco::tensorflow {
namespace {

using Part = ComplexPart::Kind;

// A transform that has no fast kernel is a matrix product, with 64 MiB of weights at this length.
constexpr int64_t longest_product = 4096;

ValueId part_of(NodeReader& in, Part kind) {
  const ValueId z = in.input(0);
  return in.add(ComplexPart(kind), {z}, in.dtype(z) == DType::complex128 ? DType::float64 : DType::float32);
}

ValueId complex_of(NodeReader& in, ValueId real, ValueId imaginary) {
  return in.add(Bitcast(), {in.add(Join(-1, true), {real, imaginary})},
                in.dtype(real) == DType::float64 ? DType::complex128 : DType::complex64);
}

/// What sample `time` of `length` adds to the real (even `part`) or imaginary part of frequency `part / 2`.
double wave(int64_t time, int64_t part, int64_t length) {
  const double angle =
      2 * std::numbers::pi * static_cast<double>(time * (part / 2) % length) / static_cast<double>(length);
  return part % 2 == 0 ? std::cos(angle) : -std::sin(angle);
}

int64_t length_of(const Operands& in) {
  const int64_t length = in.integer(1, "transform's length");
  require(length > 0 && in[0].shape.rank() > 0, "shape {} has no transform of length {}", in[0].shape, length);
  return length;
}

ValueId transform(const Operands& in, Editor& editor) {
  const int64_t length = length_of(in);
  Shape shape = in[0].shape;
  const int64_t samples = shape.back();
  const ValueId rows = reshaped(editor, in.id(0), {shape.product(0, shape.rank() - 1), 1, samples});
  shape[shape.rank() - 1] = length / 2 + 1;
  if (std::has_single_bit<uint64_t>(length))
    return reshaped(editor, editor.emit(Rfft(1, length), {rows}, in.result()), shape);
  require_support(length <= longest_product, "a length above {} that is no power of two", longest_product);
  const int64_t parts = 2 * shape.back();
  const ValueId waves = computed_constant<float>(
      editor, {samples, parts}, [&](int64_t i) { return i / parts < length ? wave(i / parts, i % parts, length) : 0; });
  shape.push_back(2);
  return editor.emit(Bitcast(), {reshaped(editor, editor.emit(MatMul(false), {rows, waves}), shape)}, in.result());
}

ValueId transform_back(const Operands& in, Editor& editor) {
  const int64_t length = length_of(in);
  require_support(length <= longest_product, "a length above {}", longest_product);
  Shape shape = in[0].shape;
  const int64_t parts = 2 * shape.back();
  const ValueId waves = computed_constant<float>(editor, {parts, length}, [&](int64_t i) {
    // All frequencies but the lowest and the highest stand for their mirror images too.
    const int64_t doubled = i / length / 2 * 2;
    const double copies = doubled > length ? 0 : doubled == 0 || doubled == length ? 1 : 2;
    return copies * wave(i % length, i / length, length) / static_cast<double>(length);
  });
  const ValueId pairs = editor.emit(Bitcast(), {in.id(0)}, ElementType{});
  const ValueId rows = reshaped(editor, pairs, {shape.product(0, shape.rank() - 1), parts});
  shape[shape.rank() - 1] = length;
  return reshaped(editor, editor.emit(MatMul(false), {rows, waves}), shape);
}

}  // namespace

void read_signal(NodeReader& in) {
  if (in.is("Real")) return in.give(part_of(in, Part::real));
  if (in.is("Imag")) return in.give(part_of(in, Part::imaginary));
  if (in.is("ComplexAbs")) return in.give(part_of(in, Part::magnitude));
  if (in.is("Complex")) return in.give(complex_of(in, in.input(0), in.input(1)));
  if (in.is("Angle", "Conj")) {
    const ValueId real = part_of(in, Part::real);
    const ValueId imaginary = part_of(in, Part::imaginary);
    return in.give(in.is("Angle") ? in.apply(BinaryKind::atan2, imaginary, real)
                                  : complex_of(in, real, in.apply(UnaryKind::negate, imaginary)));
  }
  if (in.is("RFFT")) return in.give(in.defer(transform, in.inputs, DType::complex64));
  if (in.is("IRFFT")) return in.give(in.defer(transform_back, in.inputs, DType::float32));
  if (in.is("RFFT2D")) return in.use(RfftOfSize(), DType::complex64);
  if (in.is("AudioSpectrogram"))
    return in.use(Spectrogram(in.integer("window_size"), in.integer("stride"), in.flag("magnitude_squared")));
  if (in.is("Mfcc")) {
    return in.use(Mfcc({.lowest = in.real("lower_frequency_limit", 20.0f),
                        .highest = in.real("upper_frequency_limit", 4000.0f),
                        .bands = in.integer("filterbank_channel_count", 40),
                        .coefficients = in.integer("dct_coefficient_count", 13)}));
  }
}

}  // namespace junco::tensorflow
