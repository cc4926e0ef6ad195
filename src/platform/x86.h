#pragma once

// CPUID, for x86 only. Not every compiler's runtime has `__builtin_cpu_supports`. Inside the core, use `host_cpu`.

#include <cpuid.h>

namespace junco {

struct CpuidLeaf {
  explicit CpuidLeaf(unsigned leaf, unsigned subleaf = 0) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }

  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

inline bool has_bits(unsigned value, unsigned bits) { return (value & bits) == bits; }

/// XCR0, which says which registers the system saves for each thread.
inline unsigned saved_registers() {
  unsigned saved = 0;
  if (has_bits(CpuidLeaf(1).ecx, bit_OSXSAVE)) asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return saved;
}

/// With FMA and F16C.
inline bool has_avx2() {
  constexpr unsigned ymm_state = 0x6;
  static const bool has = has_bits(saved_registers(), ymm_state) &&
                          has_bits(CpuidLeaf(1).ecx, bit_AVX | bit_FMA | bit_F16C) &&
                          has_bits(CpuidLeaf(7).ebx, bit_AVX2);
  return has;
}

}  // namespace junco
