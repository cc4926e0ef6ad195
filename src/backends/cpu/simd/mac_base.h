#pragma once

// What the multiply-accumulate instructions of mac.h share.

#include "backends/cpu/gemm/microkernel.h"
#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

template <typename V>
struct FloatingMac {
  using Sum = V;
  using Operands = V;
  static constexpr int size = sizeof(ElementOf<V>);
  static constexpr int kr = 1;
  static constexpr int spare = 0;
  static constexpr GemmElement operand{GemmElement::ieee_float, 8 * size}, weight = operand, accumulator = operand;

  JUNCO_INLINE static V broadcast(const std::byte* address) { return splat(load<ElementOf<V>>(address)); }
};

template <int Size, int KR, bool Signed>
struct IntegerMac {
  using Sum = I32;
  using Operands = I32;
  static constexpr int size = Size;
  static constexpr int kr = KR;
  static constexpr uint8_t flip = Signed ? 0x80 : 0;
  static constexpr auto integer = GemmElement::signed_integer;
  static constexpr GemmElement operand{Size == 1 && !Signed ? GemmElement::unsigned_integer : integer, 8 * Size};
  static constexpr GemmElement weight{integer, 8 * Size}, accumulator{integer, 32};

  JUNCO_INLINE static I32 broadcast(const std::byte* address) { return splat(load<int32_t>(address)); }
};

template <typename Mac>
concept ByLane = Mac::is_by_lane;

template <typename Mac>
concept IsInOrder = Mac::is_in_order;

template <typename Mac>
concept PairsRows = Mac::pairs_rows;

template <typename Mac>
concept PairsBytes = requires {
  Mac::arrange(I32{});
};

}  // namespace
}  // namespace junco::cpu
