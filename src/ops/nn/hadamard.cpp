#include "ops/nn/hadamard.h"

#include <type_traits>

#include "ops/elements.h"

namespace junco {
namespace {

/// The butterflies of elements `gap` apart, and then of those twice as far apart. Small gaps come as compile-time
/// constants, without which the inner loop is too short to vectorise.
void two_butterfly_stages(float* numbers, int64_t count, auto gap) {
  for (int64_t start = 0; start < count; start += 4 * gap) {
    float* x = numbers + start;
    for (int64_t i = 0; i < gap; ++i) {
      const float a = x[i] + x[i + gap];
      const float b = x[i] - x[i + gap];
      const float c = x[i + 2 * gap] + x[i + 3 * gap];
      const float d = x[i + 2 * gap] - x[i + 3 * gap];
      x[i] = a + c;
      x[i + gap] = b + d;
      x[i + 2 * gap] = a - c;
      x[i + 3 * gap] = b - d;
    }
  }
}

void transform_blocks(float* numbers, int64_t count, int64_t size) {
  int64_t gap = 1;
  const auto advance = [&](auto known_gap) {
    if (4 * gap > size) return false;
    two_butterfly_stages(numbers, count, known_gap);
    gap *= 4;
    return true;
  };
  advance(std::integral_constant<int64_t, 1>());
  advance(std::integral_constant<int64_t, 4>());
  advance(std::integral_constant<int64_t, 16>());
  while (advance(gap)) {
  }
  for (int64_t start = 0; gap < size && start < count; start += size) {
    for (int64_t i = start; i < start + gap; ++i) {
      const float other = numbers[i + gap];
      numbers[i + gap] = numbers[i] - other;
      numbers[i] += other;
    }
  }
}

}  // namespace

std::vector<Shape> Hadamard::infer(const Operands& in) const {
  require_float32(in[0].type);
  require_same_dtype(in[0].type, in.result());
  require(size > 0 && std::has_single_bit<uint64_t>(size) && in[0].shape.back() % size == 0,
          "the transform's size, {}, must be a power of two that divides the last axis of shape {}", size, in[0].shape);
  return {in[0].shape};
}

void Hadamard::run(const Call& call) const {
  const int64_t piece = std::max<int64_t>(size, 2048);  // All stages of a piece run in the L1 cache.
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  for (int64_t first = 0, total = call.output().elements(); first < total; first += piece) {
    const int64_t count = std::min(piece, total - first);
    const float* input = call.inputs[0].data<float>() + first;
    float* numbers = call.output().data<float>() + first;
    std::transform(input, input + count, numbers, [scale](float x) { return x * scale; });
    transform_blocks(numbers, count, size);
  }
}

}  // namespace junco
