#pragma once

// Copies and transposes.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

template <typename T>
JUNCO_INLINE void copy_each(Rows input, Rows output, int64_t rows) {
  // Stores wait for their cache lines one after another, as when a position is written to a transposed KV cache.
  for (int64_t row = 0; output.pitch >= 1024 && row < min<int64_t>(rows, 256); ++row)
    __builtin_prefetch(row_of(output, row), 1, 2);
  for (int64_t row = 0; row < rows; ++row) store(row_of(output, row), load<T>(row_of(input, row)));
}

inline void copy(Rows input, Rows output, Extent extent) {
  const int64_t size = extent.columns;
  if (size == 1) return copy_each<uint8_t>(input, output, extent.rows);
  if (size == 4) return copy_each<uint32_t>(input, output, extent.rows);
  if (size == 8) return copy_each<uint64_t>(input, output, extent.rows);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    std::byte* to = row_of(output, row);
    if (size <= vector_bytes) {
      copy_short<vector_bytes / 2>(to, from, size);
    } else {
      for (int64_t at = 0; at < size - vector_bytes; at += vector_bytes) store(to + at, load<U8>(from + at));
      store(to + size - vector_bytes, load<U8>(from + size - vector_bytes));
    }
  }
}

/// Where lane `lane` of result `result` comes from, counting on through the lanes of all `Count` vectors.
template <int Count, int Lanes, bool Interleaves>
constexpr int narrow_source(int result, int lane) {
  const int position = result * Lanes + lane;
  return Interleaves ? position % Count * Lanes + position / Count : lane * Count + result;
}

/// The lanes of result `Result` that come from the vectors up to `Last`.
template <int Count, bool Interleaves, int Result, int Last, typename V, int... Lane>
JUNCO_INLINE V pick_lanes(const V (&vectors)[Count], std::integer_sequence<int, Lane...> all) {
  constexpr int size = sizeof...(Lane);
  constexpr int sources[] = {narrow_source<Count, size, Interleaves>(Result, Lane)...};
  if constexpr (Last == 1) {
    return __builtin_shufflevector(vectors[0], vectors[1], (sources[Lane] < 2 * size ? sources[Lane] : -1)...);
  } else {
    return __builtin_shufflevector(pick_lanes<Count, Interleaves, Result, Last - 1>(vectors, all), vectors[Last],
                                   (sources[Lane] / size == Last ? size + sources[Lane] % size : Lane)...);
  }
}

/// Interleaves `Count` rows of `length` elements into one, or does the reverse, as for the channels of an image.
template <typename T, int Bytes, int Count, bool Interleaves>
void transpose_narrow(Rows input, Rows output, int64_t length) {
  constexpr int size = Bytes / sizeof(T);
  typedef T Vector __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): g++ drops the attribute there.
  for (int64_t next = 0; next < length; next += size) {
    const int64_t at = min(next, length - size);
    const auto place = [at](Rows rows, bool is_planar, int i) JUNCO_BODY {
      return is_planar ? row_of<T>(rows, i) + at : row_of<T>(rows, 0) + at * Count + i * size;
    };
    Vector vectors[Count];
    JUNCO_UNROLL
    for (int i = 0; i < Count; ++i) vectors[i] = load<Vector>(place(input, Interleaves, i));
    repeat<Count>([&]<int I>() JUNCO_BODY {
      store(place(output, !Interleaves, I),
            pick_lanes<Count, Interleaves, I, Count - 1>(vectors, std::make_integer_sequence<int, size>()));
    });
  }
}

/// Runs `transpose_narrow`, and returns true, if one side is two or three adjacent elements wide.
template <typename T, int Bytes, int Count = 3>
JUNCO_INLINE bool try_narrow_transpose(Rows input, Rows output, Extent extent) {
  constexpr int size = Bytes / sizeof(T);
  if (extent.rows == Count && output.pitch == Count * sizeof(T) && extent.columns >= size) {
    transpose_narrow<T, Bytes, Count, true>(input, output, extent.columns);
    return true;
  }
  if (extent.columns == Count && input.pitch == Count * sizeof(T) && extent.rows >= size) {
    transpose_narrow<T, Bytes, Count, false>(input, output, extent.rows);
    return true;
  }
  if constexpr (Count > 2) return try_narrow_transpose<T, Bytes, Count - 1>(input, output, extent);
  return false;
}

/// Transposes in square tiles of `Bytes` a side. Tiles at the edges overlap their neighbours.
template <typename T, int Bytes>
void transpose(Rows input, Rows output, Extent extent) {
  constexpr int side = Bytes / sizeof(T);
  if (extent.rows < side || extent.columns < side) {
    if constexpr (sizeof(T) == 1 || sizeof(T) == 4) {
      if (try_narrow_transpose<T, Bytes>(input, output, extent)) return;
    }
    if constexpr (Bytes > 16) return transpose<T, 16>(input, output, extent);
    if (extent.rows < extent.columns) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        copy_each<T>({row_of(input, row), sizeof(T)}, {output.data + row * sizeof(T), output.pitch}, extent.columns);
      }
    } else {
      for (int64_t column = 0; column < extent.columns; ++column) {
        copy_each<T>({input.data + column * sizeof(T), input.pitch}, {row_of(output, column), sizeof(T)}, extent.rows);
      }
    }
    return;
  }
  typedef T Vector __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): g++ drops the attribute there.
  for (int64_t next_row = 0; next_row < extent.rows; next_row += side) {
    for (int64_t next_column = 0; next_column < extent.columns; next_column += side) {
      const int64_t row = min(next_row, extent.rows - side);
      const int64_t column = min(next_column, extent.columns - side);
      Vector tile[side];
      JUNCO_UNROLL
      for (int i = 0; i < side; ++i) tile[i] = load<Vector>(row_of<T>(input, row + i) + column);
      // Each round of zips rotates the bits of an element's index by one.
      JUNCO_UNROLL
      for (int round = 1; round < side; round *= 2) {
        Vector zipped[side];
        JUNCO_UNROLL
        for (int i = 0; i < side / 2; ++i) {
          zipped[2 * i] = zip<false>(tile[i], tile[i + side / 2]);
          zipped[2 * i + 1] = zip<true>(tile[i], tile[i + side / 2]);
        }
        JUNCO_UNROLL
        for (int i = 0; i < side; ++i) tile[i] = zipped[i];
      }
      JUNCO_UNROLL
      for (int i = 0; i < side; ++i) store(row_of<T>(output, column + i) + row, tile[i]);
    }
  }
}

inline CopyKernel transpose_kernel(size_t element_size) {
  // AVX2 cannot zip across its two halves in one instruction.
  constexpr int word_tile = lanes == 16 ? 64 : 16;
  switch (element_size) {
    case 1: return transpose<uint8_t, 16>;
    case 2: return transpose<uint16_t, 16>;
    case 4: return transpose<uint32_t, word_tile>;
    default: return transpose<uint64_t, word_tile>;
  }
}

}  // namespace
}  // namespace junco::cpu
