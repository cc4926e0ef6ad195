#pragma once

// Pooling, reductions, argmax and argmin.

#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/simd/halfwords.h"

namespace junco::cpu {
namespace {

template <ReduceKind Kind>
struct Reduction {
  static constexpr float start = Kind == ReduceKind::maximum ? -infinity : Kind == ReduceKind::minimum ? infinity : 0;

  template <typename V>
  JUNCO_INLINE V operator()(V total, V value) const {
    if constexpr (Kind == ReduceKind::maximum) return max_number(value, total);
    if constexpr (Kind == ReduceKind::minimum) return min_number(value, total);
    return total + value;
  }
};

using Total = Reduction<ReduceKind::sum>;
using Largest = Reduction<ReduceKind::maximum>;
using Smallest = Reduction<ReduceKind::minimum>;

/// Reduces `read(address)` over the window that starts at `first`, for `Count` vectors of channels that lie `step`
/// bytes apart. Each row is reduced separately, which shortens the dependency chain and lessens the rounding error of a
/// sum.
template <typename Reduce, int Count, typename V, typename Read>
JUNCO_INLINE void reduce_window(const PoolArgs& args, const std::byte* first, ptrdiff_t step, V (&totals)[Count],
                                const Read& read) {
  for (int64_t row = 0; row < args.window.rows; ++row, first += args.row_step) {
    V parts[Count];
    JUNCO_UNROLL
    for (int i = 0; i < Count; ++i) parts[i] = read(first + i * step);
    for (int64_t column = 1; column < args.window.columns; ++column) {
      JUNCO_UNROLL
      for (int i = 0; i < Count; ++i) parts[i] = Reduce()(parts[i], read(first + column * args.pixel_step + i * step));
    }
    JUNCO_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = Reduce()(totals[i], parts[i]);
  }
}

/// Pools elements of `Size` bytes. `read(address, count)` and `write(address, total, count)` take one vector of them.
template <typename Reduce, int Size, typename V, typename Read, typename Write>
JUNCO_INLINE void pool_windows(const PoolArgs& args, V start, const Read& read, const Write& write) {
  constexpr int64_t width = sizeof(V) / sizeof(start[0]);
  for (int64_t pixel = 0; pixel < args.extent.rows; ++pixel) {
    const std::byte* from = args.input + pixel * args.window_step;
    std::byte* to = row_of(args.output, pixel);
    int64_t at = 0;
    const auto pool_vectors = [&]<int Count>() JUNCO_BODY {
      for (; at + Count * width <= args.extent.columns; at += Count * width) {
        V totals[Count];
        JUNCO_UNROLL
        for (V& total : totals) total = start;
        reduce_window<Reduce>(args, from + at * Size, width * Size, totals,
                              [&](const std::byte* address) JUNCO_BODY { return read(address, width); });
        JUNCO_UNROLL
        for (int i = 0; i < Count; ++i) write(to + (at + i * width) * Size, totals[i], width);
      }
    };
    // Windows are small, so the loops over them cost as much as the work on one vector.
#if defined(JUNCO_NEON)
    pool_vectors.template operator()<4>();
#endif
    pool_vectors.template operator()<2>();
    for (; at < args.extent.columns; at += width) {
      const int64_t count = args.extent.columns - at;
      V totals[] = {start};
      reduce_window<Reduce>(args, from + at * Size, 0, totals,
                            [&](const std::byte* address) JUNCO_BODY { return read(address, count); });
      write(to + at * Size, totals[0], count);
    }
  }
}

template <ReduceKind Kind, typename V = F32>
void pool_floats(const PoolArgs& shared) {
  const PoolArgs args = shared;
  const V scale = splat_as<V>(args.scale);
  pool_windows<Reduction<Kind>, sizeof(ElementOf<V>)>(
      args, splat_as<V>(Reduction<Kind>::start),
      [](const std::byte* from, int64_t count) JUNCO_BODY { return load_some<V>(from, count); },
      [&](std::byte* to, V total, int64_t count)
          JUNCO_BODY { store_some(to, Kind == ReduceKind::sum ? total * scale : total, count); });
}

/// The largest of the integers `stored ^ flip`.
template <typename V>
[[gnu::noinline]] void pool_largest(const PoolArgs& shared, V lowest, V flip) {
  const PoolArgs args = shared;
  pool_windows<Largest, sizeof(flip[0])>(
      args, lowest, [&](const std::byte* from, int64_t count) JUNCO_BODY { return load_some<V>(from, count) ^ flip; },
      [&](std::byte* to, V best, int64_t count) JUNCO_BODY { store_some(to, best ^ flip, count); });
}

/// The smallest integer is the largest with every bit flipped.
template <int Size, bool IsLargest>
void pool_extreme(const PoolArgs& args) {
  if constexpr (Size == 1) {
    pool_largest(args, U8{}, splat(static_cast<uint8_t>(IsLargest ? args.quant.flip : ~args.quant.flip)));
  } else {
    pool_largest(args, splat(int16_t{INT16_MIN}), splat(int16_t{IsLargest ? 0 : -1}));
  }
}

/// Up to `lanes` bytes or int16 elements, as `stored ^ flip`.
template <int Size>
JUNCO_INLINE I32 load_integers(const std::byte* from, int64_t count, int32_t flip) {
  return (Size == 1 ? widen_some(from, count) : sign_extend(load_halfwords(from, count))) ^ flip;
}

template <int Size>
JUNCO_INLINE void store_scaled_sums(const PoolArgs& args, std::byte* to, I32 sums, int64_t count) {
  const F32 scaled = to_float(sums + args.offset) * args.scale;
  if constexpr (Size == 1) {
    const I32 rounded = round_bounded(scaled);
    store_piece<4>(to, BytePacker(args.quant)(rounded, rounded, rounded, rounded), 0, count);
  } else {
    store_halfwords(to, round_to_int16(scaled, args.quant.zero_point), count);
  }
}

template <int Size>
void pool_sum(const PoolArgs& shared) {
  const PoolArgs args = shared;
  pool_windows<Total, Size>(
      args, I32{},
      [&](const std::byte* from, int64_t count)
          JUNCO_BODY { return load_integers<Size>(from, count, args.quant.flip); },
      [&](std::byte* to, I32 sums, int64_t count) JUNCO_BODY { store_scaled_sums<Size>(args, to, sums, count); });
}

/// Reduces a row of `stored ^ flip`, where `start` changes no result.
template <int Size, typename Reduce>
JUNCO_INLINE int32_t reduce_integers(const std::byte* row, int64_t length, int32_t flip, int32_t start) {
  I32 total = splat(start);
  int64_t at = 0;
  _Pragma("GCC unroll 2") for (; at + lanes <= length; at += lanes) {
    total = Reduce()(total, load_integers<Size>(row + at * Size, lanes, flip));
  }
  if (const auto left = static_cast<int32_t>(length - at); left > 0) {
    // A whole vector that overlaps the one before loads sooner than a partial one.
    const I32 last = load_integers<Size>(row + max<int64_t>(length - lanes, 0) * Size, length, flip);
    const I32 is_new = at > 0 ? lane_numbers >= lanes - left : lane_numbers < left;
    total = Reduce()(total, is_new ? last : splat(start));
  }
  return reduce_lanes(total, Reduce())[0];
}

template <int Size>
void sum_rows(const PoolArgs& shared) {
  const PoolArgs args = shared;
  for (int64_t row = 0; row < args.extent.rows; ++row) {
    const int32_t sum =
        reduce_integers<Size, Total>(args.input + row * args.window_step, args.window.columns, args.quant.flip, 0);
    store_scaled_sums<Size>(args, row_of(args.output, row), splat(sum), 1);
  }
}

/// The largest of the integers `stored ^ flip`.
template <int Size>
[[gnu::noinline]] int32_t largest_integer(const std::byte* row, int64_t length, int32_t flip) {
  return reduce_integers<Size, Largest>(row, length, flip, INT32_MIN);
}

template <int Size, bool IsLargest>
void extremes_of_rows(const PoolArgs& args) {
  const int32_t flip = IsLargest ? args.quant.flip : ~args.quant.flip;
  for (int64_t row = 0; row < args.extent.rows; ++row) {
    const int32_t best = largest_integer<Size>(args.input + row * args.window_step, args.window.columns, flip) ^ flip;
    __builtin_memcpy(row_of(args.output, row), &best, Size);
  }
}

inline PoolKernel by_kind(ReduceKind kind, PoolKernel sum, PoolKernel maximum, PoolKernel minimum) {
  switch (kind) {
    case ReduceKind::sum:
    case ReduceKind::mean: return sum;
    case ReduceKind::maximum: return maximum;
    case ReduceKind::minimum: return minimum;
    default: return nullptr;
  }
}

inline PoolKernel pool_kernel(ReduceKind kind, bool bytes) {
  using K = ReduceKind;
  return bytes ? by_kind(kind, pool_sum<1>, pool_extreme<1, true>, pool_extreme<1, false>)
               : by_kind(kind, pool_floats<K::sum>, pool_floats<K::maximum>, pool_floats<K::minimum>);
}

inline PoolKernel pool_int16_kernel(ReduceKind kind) {
  return by_kind(kind, pool_sum<2>, pool_extreme<2, true>, pool_extreme<2, false>);
}

inline PoolKernel reduce_integer_rows_kernel(ReduceKind kind, bool bytes) {
  return bytes ? by_kind(kind, sum_rows<1>, extremes_of_rows<1, true>, extremes_of_rows<1, false>)
               : by_kind(kind, sum_rows<2>, extremes_of_rows<2, true>, extremes_of_rows<2, false>);
}

/// Reduces `map(vector)` along a row, into every lane.
template <typename Reduce, typename Map>
JUNCO_INLINE F32 reduce_row(const float* row, int64_t length, const Map& map) {
  const F32 start = splat(Reduce::start);
  F32 totals[] = {start, start};
  int64_t at = 0;
  for (; at + 2 * lanes <= length; at += 2 * lanes) {
    totals[0] = Reduce()(totals[0], map(load<F32>(row + at)));
    totals[1] = Reduce()(totals[1], map(load<F32>(row + at + lanes)));
  }
  for (; at < length; at += lanes) {
    const auto left = static_cast<int32_t>(length - at);
    totals[0] = Reduce()(totals[0], lane_numbers < left ? map(load_some<F32>(row + at, left)) : start);
  }
  return reduce_lanes(Reduce()(totals[0], totals[1]), Reduce());
}

template <typename Reduce>
JUNCO_INLINE F32 reduce_row(const float* row, int64_t length) {
  return reduce_row<Reduce>(row, length, [](F32 x) JUNCO_BODY { return x; });
}

template <typename Reduce>
void reduce_rows(Rows input, Rows output, Extent extent, UnaryParameters parameters) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    *row_of<float>(output, row) = reduce_row<Reduce>(row_of<float>(input, row), extent.columns)[0] * parameters.alpha;
  }
}

inline UnaryKernel reduce_rows_kernel(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::sum:
    case ReduceKind::mean: return reduce_rows<Total>;
    case ReduceKind::maximum: return reduce_rows<Largest>;
    case ReduceKind::minimum: return reduce_rows<Smallest>;
    default: return nullptr;
  }
}

inline void min_max(Rows input, Extent extent, float* lowest, float* highest) {
  // The range always holds zero, so the zeros after a short load change nothing.
  F32 low[] = {splat(*lowest), F32{}, F32{}, F32{}};
  F32 high[] = {splat(*highest), F32{}, F32{}, F32{}};
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    for_each_chunk<4 * lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      JUNCO_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (count <= i * lanes) break;
        const F32 x = load_some<F32>(from + at + i * lanes, count - i * lanes);
        low[i] = min_number(x, low[i]);
        high[i] = max_number(x, high[i]);
      }
    });
  }
  *lowest = reduce_lanes(min(min(low[0], low[1]), min(low[2], low[3])), Smallest())[0];
  *highest = reduce_lanes(max(max(high[0], high[1]), max(high[2], high[3])), Largest())[0];
}

/// Finds the first maximum of the numbers that `read(address, count)` gives. `Size` is the size of an element.
template <int Size, typename V, typename Read>
JUNCO_INLINE void find_largest(const ArgMinMaxArgs& args, V lowest, const Read& read) {
  if (args.step == Size) {  // Neighbouring outputs go in the lanes.
    for_each_chunk<lanes>(args.outputs, [&](int64_t at, int64_t count) JUNCO_BODY {
      const std::byte* from = args.input + at * Size;
      V best = read(from, count);
      I32 position{};
      for (int32_t i = 1; i < args.count; ++i) {
        const V value = read(from + i * args.stride, count);
        position = value > best ? splat(i) : position;
        best = max(value, best);
      }
      store_some(args.positions + at, position, count);
    });
    return;
  }
  for (int64_t output = 0; output < args.outputs; ++output) {
    const std::byte* from = args.input + output * args.step;
    V best = lowest;
    I32 position{};
    for (int64_t next = 0; next < args.count; next += lanes) {
      // A last vector that overlaps the one before loads sooner than a partial one.
      const int64_t at = max<int64_t>(min(next, args.count - lanes), 0);
      const V value = lane_numbers < static_cast<int32_t>(args.count) ? read(from + at * Size, args.count) : lowest;
      position = value > best ? lane_numbers + static_cast<int32_t>(at) : position;
      best = max(value, best);
    }
    args.positions[output] =
        reduce_lanes(best == reduce_lanes(best, Largest()) ? position : splat(INT32_MAX), Smallest())[0];
  }
}

inline void arg_floats(const ArgMinMaxArgs& args) {
  const F32 sign = splat(args.largest ? 1.0f : -1.0f);
  find_largest<4>(args, splat(-infinity),
                  [&](const std::byte* from, int64_t count) JUNCO_BODY { return load_some<F32>(from, count) * sign; });
}

inline void arg_bytes(const ArgMinMaxArgs& args) {
  const auto flip = static_cast<uint8_t>(args.largest ? args.flip : ~args.flip);
  if (args.step != 1 || args.count > 256 || args.outputs < vector_bytes) {
    return find_largest<1>(args, splat(-1), [&](const std::byte* from, int64_t count) JUNCO_BODY {
      return widen_some(from, count) ^ flip;
    });
  }
  // The indices fit bytes too, so a vector holds four times as many. The last vector overlaps the one before.
  for (int64_t next = 0; next < args.outputs; next += vector_bytes) {
    const int64_t at = min(next, args.outputs - vector_bytes);
    U8 best = load<U8>(args.input + at) ^ flip;
    U8 position{};
    for (int64_t i = 1; i < args.count; ++i) {
      const U8 value = load<U8>(args.input + at + i * args.stride) ^ flip;
      position = value > best ? splat(static_cast<uint8_t>(i)) : position;
      best = max(value, best);
    }
    store(args.positions + at, widen<0>(position));
    store(args.positions + at + lanes, widen<1>(position));
    store(args.positions + at + 2 * lanes, widen<2>(position));
    store(args.positions + at + 3 * lanes, widen<3>(position));
  }
}

}  // namespace
}  // namespace junco::cpu
