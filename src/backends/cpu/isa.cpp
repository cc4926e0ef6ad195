#include "backends/cpu/isa.h"

#include <array>
#include <cstdlib>
#include <vector>

#include "backends/cpu/gemm/amx_api.h"
#include "backends/cpu/kernels/api.h"
#include "base/fail.h"
#include "junco/engine.h"

namespace junco::cpu {

// cmake/kernels.cmake compiles these.
extern const VectorKernels vector_portable, vector_avx2, vector_avx512, vector_neon, float16_neonfp16;
extern const DotKernels dot_portable, dot_avx2, dot_avxvnni, dot_avx512, dot_avx512vnni, dot_avx512vnni256, dot_neon,
    dot_neondot, dot_neoni8mm;
extern const MatrixKernels matrix_amx;
extern const GemmTable half_avx512bf16;

namespace {

constexpr Isa portable{"portable", &vector_portable, &dot_portable};

#if defined(__x86_64__)
constexpr Isa avx2{"avx2", &vector_avx2, &dot_avx2, &CpuInfo::avx2, &portable};
constexpr Isa avxvnni{"avxvnni", &vector_avx2, &dot_avxvnni, &CpuInfo::avx_vnni, &portable};
constexpr Isa avx512{"avx512", &vector_avx512, &dot_avx512, &CpuInfo::avx512, &avx2};
// AVX-VNNI's kernels in AVX-512's encoding, since a CPU may have either without the other.
constexpr Isa avx512vnni256{"avx512vnni256", &vector_avx2, &dot_avx512vnni256, &CpuInfo::avx512_vnni, &portable};
constexpr Isa avx512vnni{"avx512vnni", &vector_avx512, &dot_avx512vnni, &CpuInfo::avx512_vnni, &avx512vnni256};
#ifdef JUNCO_FUZZ
constexpr std::array isas{&portable, &avx2};
#else
constexpr std::array isas{&portable, &avx2, &avxvnni, &avx512, &avx512vnni256, &avx512vnni};
#endif
#else
constexpr Isa neon{"neon", &vector_neon, &dot_neon};
constexpr Isa neondot{"neondot", &vector_neon, &dot_neondot, &CpuInfo::neon_dot};
constexpr Isa neoni8mm{"neoni8mm", &vector_neon, &dot_neoni8mm, &CpuInfo::neon_i8mm};
constexpr std::array isas{&portable, &neon, &neondot, &neoni8mm};

constexpr Isa with_float16(Isa isa, const Isa& float16) {
  isa.float16 = &float16;
  return isa;
}
#endif

#if defined(__x86_64__) && !defined(JUNCO_FUZZ)
#define JUNCO_HAS_AMX

/// Its table is made at run time, by code that only a CPU with AMX may run.
const Isa& amx() {
  static const Isa isa{"amx", &vector_avx512, &matrix_amx.extend(dot_avx512vnni), &CpuInfo::amx, &avx512vnni256};
  return isa;
}

constexpr Isa with_half(Isa isa, const GemmTable& half) {
  isa.half = &half;
  return isa;
}
#endif

/// Programs are cached by the address of their `Isa`, so this returns `full` itself if half precision is no faster.
const Isa& at_half_precision(const Isa& full) {
#if defined(JUNCO_HAS_AMX)
  if (full.feature == &CpuInfo::amx && request_amx()) {
    static const Isa half = with_half(full, matrix_amx.half);
    return half;
  }
  if (&full == &avx512vnni && host_cpu().has_fast_bf16_vectors) {
    static constexpr Isa half = with_half(avx512vnni, half_avx512bf16);
    return half;
  }
#elif defined(__aarch64__)
  static constexpr Isa float16{"neonfp16", &float16_neonfp16, &dot_neondot};
  static constexpr Isa halves[] = {with_float16(neondot, float16), with_float16(neoni8mm, float16)};
  for (const Isa& half : halves) {
    if (half.dot == full.dot && host_cpu().neon_float16) return half;
  }
#endif
  return full;
}

const Isa& at_full_precision() {
  const char* wanted = std::getenv("JUNCO_ISA");  // NOLINT(concurrency-mt-unsafe): the library never sets a variable.
  if (wanted == nullptr || *wanted == 0) return *supported_isas().back();
  for (const Isa* isa : supported_isas()) {
    if (isa->name == wanted) return *isa;
  }
  fail(ErrorCategory::invalid_argument, "JUNCO_ISA is '{}', but this CPU can run only: {}", wanted,
       join(available_isas()));
}

}  // namespace

const std::vector<const Isa*>& supported_isas() {
  static const std::vector<const Isa*> supported = [] {
    std::vector<const Isa*> found(isas.begin(), isas.end());
    std::erase_if(found, [](const Isa* isa) { return isa->feature != nullptr && !(host_cpu().*isa->feature); });
#if defined(JUNCO_HAS_AMX)
    if (host_cpu().amx) found.push_back(&amx());
#endif
    return found;
  }();
  return supported;
}

const Isa& chosen_isa(Precision precision) {
  const Isa& full = at_full_precision();
  return precision == Precision::half ? at_half_precision(full) : full;
}

}  // namespace junco::cpu

namespace junco {

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const cpu::Isa* isa : cpu::supported_isas()) names.emplace_back(isa->name);
  return names;
}

}  // namespace junco
