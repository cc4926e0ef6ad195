#pragma once

// The kernels for one row (GEMV). Each reads `Count` panels side by side, as they are packed.

#include "backends/cpu/gemm/compressed.h"

namespace junco::cpu {
namespace {

// How many bytes ahead a stream is prefetched, and how many more each panel's epilogue adds. Zen 3 reads a sixth slower
// with the distances that suit Zen 5.
constexpr int gemv_prefetch_distance = lanes == 8 ? 896 : 2048;
constexpr int gemv_epilogue_prefetch = lanes == 8 ? 128 : 512;

template <GemmKind Kind, int Vectors>
[[gnu::noinline]] void finish_gemv(const SumOf<Kind> (&products)[Vectors], const GemmArgs& args) {
  SumOf<Kind> sums[1][Vectors];
  start_tile<Kind>(sums, args, 0, 1);
  for_each_sum(sums, [&](SumOf<Kind>& sum, int /*m*/, int v) JUNCO_BODY {
    if constexpr (std::is_same_v<SumOf<Kind>, I32>) {
      sum = wrapping_add(sum, products[v]);
    } else {
      sum += products[v];
    }
  });
  finish_rows<Kind>(sums, args, 0, 1);
}

/// The panels of one call, and their sums of products. Missing panels repeat the first, and are not stored.
template <GemmKind Kind, int Vectors, int Count>
struct Streams {
  JUNCO_INLINE Streams(const GemmArgs* panels, int count) : panels(panels), count(count) {
    JUNCO_UNROLL
    for (int s = 0; s < Count; ++s) weights[s] = panels[s < count ? s : 0].weights;
    for_each_sum(sums, [](SumOf<Kind>& sum, int /*s*/, int /*v*/) JUNCO_BODY {
      sum = SumOf<Kind>{};
      asm volatile("" : : "m"(sum));  // Otherwise g++ clears them all with `rep stos`, which is slow to start.
    });
    // The per-column arrays come from memory too. They are needed only at the end.
    for (int s = 0; s < count; ++s) {
      for (int at = 0; at < Vectors * lanes; at += 16) {
        __builtin_prefetch(static_cast<const float*>(panels[s].bias) + at);
        if constexpr (Kind == GemmKind::f32) continue;
        __builtin_prefetch(panels[s].scales + at);
        __builtin_prefetch(panels[s].column_sums + at);
      }
    }
  }

  /// Prefetches for the `Bytes` at `offset` in each panel. Arithmetic fills the core's window of instructions, so that
  /// it does not look far enough ahead by itself. With one stream, this would only hinder the hardware's prefetcher.
  template <int Bytes>
  JUNCO_INLINE void prefetch(ptrdiff_t offset) const {
    constexpr int lines = Count > 1 ? (Bytes + 63) / 64 : 0;
    JUNCO_UNROLL
    for (int i = 0; i < Count * lines; ++i)
      __builtin_prefetch(weights[i % Count] + offset + gemv_prefetch_distance + i / Count * 64);
  }

  /// `end` is the size of a panel. The next ones follow them, and memory would stand idle during the epilogues.
  JUNCO_INLINE void finish(ptrdiff_t end) const {
    constexpr int ahead = gemv_epilogue_prefetch;
    for (int s = 0; s < count; ++s) {
      for (int at = s * ahead; at < (s + 1) * ahead; at += 64) prefetch<64>(end + at);
      finish_gemv<Kind>(sums[s], panels[s]);
    }
  }

  SumOf<Kind> sums[Count][Vectors];
  const std::byte* weights[Count];
  const GemmArgs* panels;
  int count;
};

template <typename Mac>
struct PlainWeights {
  static constexpr ptrdiff_t size = sizeof(typename Mac::Operands);
  JUNCO_INLINE static auto read(const std::byte* address) { return load<typename Mac::Operands>(address); }
};

template <GemmElement::Encoding Encoding>
struct HalfWeights {
  static constexpr ptrdiff_t size = vector_bytes / 2;
  JUNCO_INLINE static F32 read(const std::byte* address) { return load_halves<Encoding>(address); }
};

/// For panels of [K / KR][NR][KR]. Of the two kinds of spill, it takes only those of activations.
template <typename Mac, GemmKind Kind, int Vectors, int Count = gemv_streams, typename Weights = PlainWeights<Mac>>
void gemv(const GemmArgs* panels, int count) {
  Streams<Kind, Vectors, Count> streams(panels, count);
  const Windows& windows = panels->windows;
  SumOf<Kind> parts[Count][Vectors] = {};
  const auto add_step = [&](int64_t step, typename Mac::Operands operands) JUNCO_BODY {
    for_each_sum(parts, [&](SumOf<Kind>& part, int s, int v) JUNCO_BODY {
      part = Mac::add(part, operands, Weights::read(streams.weights[s] + (step * Vectors + v) * Weights::size));
    });
  };
  for (int64_t step = 0; step < windows.depth; ++step) {
    // With one instruction for each vector, prefetching only slows the hardware's own prefetcher.
    if constexpr (HasSpills<Mac>) streams.template prefetch<Vectors * Weights::size>(step * Vectors * Weights::size);
    if constexpr (Count == 1) {
      // Prefetches into L2 do gain here, though not beside the arithmetic of compressed weights.
      JUNCO_UNROLL
      for (ptrdiff_t line = 0; line < Vectors * Weights::size; line += 64)
        prefetch_to_l2(streams.weights[0] + step * Vectors * Weights::size + 2 * gemv_prefetch_distance + line);
    }
    add_step(step, Mac::broadcast(windows.first + step * Mac::kr * Mac::size));
  }
  if constexpr (HasSpills<Mac>) {
    const ActivationSpills& spills = *panels->activation_spills;
    for (int slot = 0; slot < spills.slot_count; ++slot)
      add_step(spills.slots[slot].step, splat(spills.slots[slot].operands));
  }
  for_each_sum(parts, [&](SumOf<Kind> part, int s, int v) JUNCO_BODY { streams.sums[s][v] = part; });
  streams.finish(windows.depth * Vectors * Weights::size);
}

/// Adds the products of four operands and each lane's four signed bytes. `ShortSums` stay 16 bits wide, and may wrap.
template <typename Mac>
JUNCO_INLINE void add_four(I32& sum, const std::byte* operands, I32 bytes) {
  for_each_step<Mac>(bytes, [&](int step, auto weights) JUNCO_BODY {
    const auto operand = Mac::broadcast(operands + step * Mac::kr * Mac::size);
    if constexpr (ShortSums<Mac>) {
      sum = Mac::add_short(sum, operand, weights);
    } else {
      sum = Mac::add(sum, operand, weights);
    }
  });
}

/// For compressed integers and integer operands. `KR` is that of the tiles, whose instruction may not be `Mac`.
template <typename Mac, int KR, GemmKind Kind, int Bits, int Vectors, int Count = gemv_streams>
void compressed_gemv(const GemmArgs* panels, int count) {
  constexpr int fields = 8 / Bits;
  constexpr bool has_blocks = Kind == GemmKind::qd8_f32_blocks;
  Streams<Kind, Vectors, Count> streams(panels, count);
  const Compression layout = *panels->compression;
  const std::byte* const operands = panels->windows.first;
  const int64_t length = panels->windows.depth * KR;
  auto* totals = streams.sums;
  opaque(totals);
  ptrdiff_t offset = 0;
  ptrdiff_t scales = 0;
  for (int64_t at = 0, next_block = 0; at < length;) {
    if (has_blocks && at == next_block) {
      scales = std::exchange(offset, offset + Vectors * lanes * layout.scale_bits / 8);
      for (ptrdiff_t line = scales; line < offset; line += 64) streams.template prefetch<64>(line);
      next_block += layout.block;
    }
    // Narrow fields are multiplied as they are. `excess` is what their offset adds to every sum. 16-bit sums
    // start that much lower instead, which takes one multiplication for all their steps.
    I32 parts[Count][Vectors] = {};
    I32 excess{};
    const int64_t end = has_blocks || ShortSums<Mac> ? min(at + min_block, length) : length;
    if constexpr (ShortSums<Mac>) {
      const auto offsets = bits<I32>(splat(static_cast<uint8_t>(-(1 << (Bits - 1)))));
      const I32 start = reduce_lanes(Mac::products(bits<I32>(load_some<U8>(operands + at, end - at)), offsets),
                                     [](I32 a, I32 b) JUNCO_BODY { return bits<I32>(bits<U16>(a) + bits<U16>(b)); });
      for_each_sum(parts, [&](I32& part, int /*s*/, int /*v*/) JUNCO_BODY { part = start; });
    }
    for (; at < end; at += 4 * fields, offset += Vectors * vector_bytes) {
      streams.template prefetch<Vectors * vector_bytes>(offset);
      _Pragma("GCC unroll 2") for (int field = 0; field < fields; ++field) {
        const std::byte* four = operands + (at + 4 * field) * Mac::size;
        if constexpr (Bits < 8 && !ShortSums<Mac>)
          add_four<Mac>(excess, four, bits<I32>(splat(uint8_t{1 << (Bits - 1)})));
        opaque(offset);  // Reading the words again for each field needs fewer registers than keeping them.
        for_each_sum(parts, [&](I32& part, int s, int v) JUNCO_BODY {
          const U32 word = load<U32>(streams.weights[s] + offset + v * vector_bytes);
          add_four<Mac>(part, four, Bits < 8 ? unsigned_field<Bits>(word, field) : signed_field<Bits>(word, field));
        });
      }
    }
    for_each_sum(parts, [&](I32& part, int s, int v) JUNCO_BODY {
      if constexpr (ShortSums<Mac>) {
        part = Mac::widen(part);
      } else {
        part -= excess;
      }
      SumOf<Kind>& sum = totals[s][v];
      if constexpr (has_blocks) {
        sum = fma(to_float(part), load_scales(layout, streams.weights[s] + scales, v), sum);
      } else {
        sum = wrapping_add(sum, part);
      }
    });
  }
  streams.finish(offset);
}

/// For compressed integers and float operands. Arithmetic limits this one, not memory, so it takes a panel at a time.
/// The length of a block must be a multiple of four.
template <int Vectors>
void weight_only_gemv(const GemmArgs* panels, int count) {
  const Compression& layout = *panels->compression;
  const BlockLayout blocks(layout, Vectors * lanes);
  for (const GemmArgs* args = panels; args != panels + count; ++args) {
    F32 sums[1][Vectors];
    start_tile<GemmKind::f32>(sums, *args, 0, 1);
    const std::byte* block = args->weights;
    for (int64_t first = 0; first < args->windows.depth; first += layout.block, block += blocks.size()) {
      I32 zero_points[Vectors];
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v) zero_points[v] = blocks.zero_point(block, v);
      F32 parts[1][Vectors] = {};
      blocks.for_each_four([&](int64_t at, ptrdiff_t offset, int shift) JUNCO_BODY {
        for_each_sum(parts, [&](F32& part, int /*m*/, int v) JUNCO_BODY {
          const U32 words = load<U32>(block + offset + v * vector_bytes) >> shift;
          JUNCO_UNROLL
          for (int j = 0; j < 4; ++j) {
            const F32 operand = FloatMac::broadcast(args->windows.first + 4 * (first + at + j));
            part = fma(operand, blocks.weight(words, j, zero_points[v]), part);
          }
        });
      });
      for_each_sum(sums, [&](F32& sum, int /*m*/, int v)
                             JUNCO_BODY { sum = fma(parts[0][v], load_scales(layout, block, v), sum); });
    }
    finish_rows<GemmKind::f32>(sums, *args, 0, 1);
  }
}

}  // namespace
}  // namespace junco::cpu
