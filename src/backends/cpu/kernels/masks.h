#pragma once

// The kernels that build and use masks and positions: comparisons, logical ops, select and int32 arithmetic.

#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/simd/halfwords.h"

namespace junco::cpu {
namespace {

/// One row of an operand whose elements are those of `V`.
template <typename V>
class OperandRow {
 public:
  JUNCO_INLINE OperandRow(const Operand& operand, int64_t row)
      : elements_(row_of<Element>(operand.rows, row)), same_(splat(*elements_)), per_row_(operand.per_row) {}

  JUNCO_INLINE V operator()(int64_t at, int64_t count) const {
    return per_row_ ? same_ : load_some<V>(elements_ + at, count);
  }

 private:
  using Element = decltype([](V vector) { return vector[0]; }(V{}));

  const Element* elements_;
  V same_;
  bool per_row_;
};

/// `results(left, right, position, count)` gives a vector of the output.
template <typename V, typename Results>
JUNCO_INLINE void map_operands(const Operand& a, const Operand& b, Rows output, Extent extent, const Results& results) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const OperandRow<V> left(a, row);
    const OperandRow<V> right(b, row);
    constexpr int size = sizeof(results(left, right, 0, 0)[0]);
    for (int64_t at = 0, count = extent.columns; count > 0; at += vector_bytes / size, count -= vector_bytes / size)
      store_some(row_of(output, row) + at * size, results(left, right, at, count), count);
  }
}

template <BinaryKind Kind>
void binary_int32(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& /*quant*/) {
  map_operands<I32>(a, b, output, extent, [](auto& left, auto& right, int64_t at, int64_t count) JUNCO_BODY {
    const I32 x = left(at, count);
    const I32 y = right(at, count);
    switch (Kind) {
      case BinaryKind::add: return wrapping_add(x, y);
      case BinaryKind::subtract: return bits<I32>(bits<U32>(x) - bits<U32>(y));
      case BinaryKind::multiply: return bits<I32>(bits<U32>(x) * bits<U32>(y));
      case BinaryKind::maximum: return max(x, y);
      default: return min(x, y);
    }
  });
}

/// Any byte but zero is true.
template <BinaryKind Kind>
void logical(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& /*quant*/) {
  map_operands<U8>(a, b, output, extent, [](auto& left, auto& right, int64_t at, int64_t count) JUNCO_BODY {
    const U8 x = left(at, count);
    const U8 y = right(at, count);
    return min(Kind == BinaryKind::logical_and ? min(x, y) : x | y, splat(uint8_t{1}));
  });
}

/// Tests `==`, `<` or `<=`. A true lane is -1, so with a zero point of 1 it packs to 0, and a false one to 1.
template <typename V, BinaryKind Kind>
[[gnu::noinline]] void compare_operands(const Operand& a, const Operand& b, Rows output, Extent extent, bool negated) {
  const U8 flip = splat(static_cast<uint8_t>(negated ? 0 : 1));
  for (int64_t row = 0; row < extent.rows; ++row) {
    const OperandRow<V> left(a, row);
    const OperandRow<V> right(b, row);
    const auto test = [&](int64_t at, int64_t count) JUNCO_BODY -> I32 {
      const V x = left(at, count);
      const V y = right(at, count);
      return Kind == BinaryKind::equal ? x == y : Kind == BinaryKind::less ? x < y : x <= y;
    };
    const auto pack = [&](I32 p, I32 q, I32 r, I32 s)
                          JUNCO_BODY { return narrow(p, q, r, s, splat(int16_t{1})) ^ flip; };
    std::byte* to = row_of(output, row);
    int64_t at = 0;
    for (; at + vector_bytes <= extent.columns; at += vector_bytes) {
      store(to + at,
            pack(test(at, lanes), test(at + lanes, lanes), test(at + 2 * lanes, lanes), test(at + 3 * lanes, lanes)));
    }
    for (; at < extent.columns; at += lanes) {
      const I32 last = test(at, extent.columns - at);
      store_piece<4>(to + at, pack(last, last, last, last), 0, extent.columns - at);
    }
  }
}

template <typename V, BinaryKind Kind>
void compare(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& /*quant*/) {
  using K = BinaryKind;
  if constexpr (Kind == K::greater || Kind == K::greater_equal) {
    compare_operands<V, Kind == K::greater ? K::less : K::less_equal>(b, a, output, extent, false);
  } else {
    compare_operands<V, Kind == K::not_equal ? K::equal : Kind>(a, b, output, extent, Kind == K::not_equal);
  }
}

template <typename V>
BinaryKernel find_comparison(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::equal: return compare<V, BinaryKind::equal>;
    case BinaryKind::not_equal: return compare<V, BinaryKind::not_equal>;
    case BinaryKind::less: return compare<V, BinaryKind::less>;
    case BinaryKind::less_equal: return compare<V, BinaryKind::less_equal>;
    case BinaryKind::greater: return compare<V, BinaryKind::greater>;
    case BinaryKind::greater_equal: return compare<V, BinaryKind::greater_equal>;
    default: return nullptr;
  }
}

inline BinaryKernel int32_kernel(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::add: return binary_int32<BinaryKind::add>;
    case BinaryKind::subtract: return binary_int32<BinaryKind::subtract>;
    case BinaryKind::multiply: return binary_int32<BinaryKind::multiply>;
    case BinaryKind::maximum: return binary_int32<BinaryKind::maximum>;
    case BinaryKind::minimum: return binary_int32<BinaryKind::minimum>;
    default: return find_comparison<I32>(kind);
  }
}

inline BinaryKernel logical_kernel(BinaryKind kind) {
  if (kind == BinaryKind::logical_and) return logical<BinaryKind::logical_and>;
  return kind == BinaryKind::logical_or ? logical<BinaryKind::logical_or> : nullptr;
}

/// One byte for each element of `V`, zero-extended.
template <typename V>
JUNCO_INLINE V widen_conditions(const uint8_t* from, int64_t count) {
  if constexpr (sizeof(V{}[0]) == 4) {
    return widen_some(from, count);
  } else if constexpr (sizeof(V{}[0]) == 2) {
    return count >= vector_bytes / 2 ? widen_to_int16(from) : bits<V>(zip<false>(load_first<U8>(from, count), U8{}));
  } else {
    return load_some<U8>(from, count);
  }
}

template <typename V>
void select_rows(const Operand& condition, const Operand& a, const Operand& b, Rows output, Extent extent) {
  constexpr int size = sizeof(V{}[0]);
  const bool per_row = condition.per_row;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const uint8_t* conditions = row_of<uint8_t>(condition.rows, row);
    const V same = V{} + *conditions;
    const OperandRow<V> left(a, row);
    const OperandRow<V> right(b, row);
    for (int64_t at = 0, count = extent.columns; count > 0; at += vector_bytes / size, count -= vector_bytes / size) {
      const V chosen = per_row ? same : widen_conditions<V>(conditions + at, count);
      store_some(row_of(output, row) + at * size, chosen == 0 ? right(at, count) : left(at, count), count);
    }
  }
}

inline SelectKernel select_kernel(size_t element_size) {
  switch (element_size) {
    case 1: return select_rows<U8>;
    case 2: return select_rows<I16>;
    case 4: return select_rows<I32>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace junco::cpu
