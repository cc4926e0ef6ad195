#include "ops/nn/hadamard.h"

#include "ops/elements.h"
#include "ops/parallel.h"

namespace junco {
namespace {

/// Four floats, which every CPU has a register for.
using Quad = float __attribute__((vector_size(16)));

/// The transform of the four lanes.
Quad transform_lanes(Quad x) {
  x = Quad{x[1], x[0], x[3], x[2]} + x * Quad{1, -1, 1, -1};
  return Quad{x[2], x[3], x[0], x[1]} + x * Quad{1, 1, -1, -1};
}

/// Two stages of butterflies: of the elements `gap` apart, and of those twice as far apart. Each quad of `from` goes
/// through `prepare` first.
void two_stages(const float* from, float* to, int64_t count, int64_t gap, const auto& prepare) {
  for (int64_t start = 0; start < count; start += 4 * gap) {
    for (int64_t i = start; i < start + gap; i += 4) {
      const auto load = [&](int64_t part) {
        Quad x;
        std::memcpy(&x, from + i + part * gap, sizeof x);
        return prepare(x);
      };
      const auto store = [&](int64_t part, Quad x) { std::memcpy(to + i + part * gap, &x, sizeof x); };
      const Quad a = load(0), b = load(1), c = load(2), d = load(3);
      store(0, (a + b) + (c + d));
      store(1, (a - b) + (c - d));
      store(2, (a + b) - (c + d));
      store(3, (a - b) - (c - d));
    }
  }
}

void one_stage(float* numbers, int64_t count, int64_t gap) {
  for (int64_t start = 0; start < count; start += 2 * gap) {
    for (int64_t i = start; i < start + gap; ++i) {
      const float other = numbers[i + gap];
      numbers[i + gap] = numbers[i] - other;
      numbers[i] += other;
    }
  }
}

void transform_blocks(const float* input, float* output, int64_t count, int64_t size) {
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  int64_t gap = 1;
  if (size < 16) {
    std::transform(input, input + count, output, [scale](float x) { return x * scale; });
  } else {
    two_stages(input, output, count, 4, [scale](Quad x) { return transform_lanes(x * scale); });
    for (gap = 16; 4 * gap <= size; gap *= 4) two_stages(output, output, count, gap, [](Quad x) { return x; });
  }
  for (; gap < size; gap *= 2) one_stage(output, count, gap);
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
  const int64_t piece = std::max<int64_t>(2048 / size, 1);  // All stages of a piece run in the L1 cache.
  const int64_t total = call.output().elements();
  parallel_for(call, total / size, 2 * total, [&](Interval blocks, Scratch& /*scratch*/) {
    for (int64_t first = blocks.begin; first < blocks.end; first += piece) {
      transform_blocks(call.inputs[0].data<float>() + first * size, call.output().data<float>() + first * size,
                       std::min(piece, blocks.end - first) * size, size);
    }
  });
}

}  // namespace junco
