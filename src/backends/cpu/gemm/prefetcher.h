#pragma once

// While a panel is multiplied, its first few tiles prefetch the next one between them. Otherwise the first tile of each
// panel would wait for memory, which would stand idle during the others.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

/// Prefetches `Rate` bytes for each byte of operands in a row, or nothing at a rate of 0. Where the rate is a scale of
/// x86's addresses, a loop needs only its own index and one more instruction.
template <int Rate>
class Prefetcher {
 public:
  JUNCO_INLINE explicit Prefetcher(const std::byte* first = nullptr) : next_(first) {}

  /// Comes before a loop whose index goes from `begin` to `end`.
  JUNCO_INLINE void start(ptrdiff_t begin, ptrdiff_t end) {
    origin_ = next_ - begin * Rate;
    next_ = origin_ + end * Rate;
  }

  /// Prefetches for `Bytes` of operands from `at` on.
  template <int Bytes>
  JUNCO_INLINE void fetch(ptrdiff_t& at) const {
    if constexpr (Rate > 0) opaque(at);
    JUNCO_UNROLL
    for (int line = 0; line < Bytes * Rate; line += 64) prefetch_to_l2(origin_ + at * Rate + line);
  }

 private:
  const std::byte* next_;
  const std::byte* origin_ = nullptr;
};

#if defined(__x86_64__)
/// The rate at which three or four tiles cover a panel of `nr` columns.
constexpr int prefetch_rate(int nr) { return nr > 32 ? 16 : nr > 16 ? 8 : nr > 8 ? 4 : 2; }
#else
/// By llvm-mca, prefetching costs Arm's loops up to 6%, and what it gains there has not been timed.
constexpr int prefetch_rate(int /*nr*/) { return 0; }
#endif

}  // namespace
}  // namespace junco::cpu
