#include "backends/cpu/isa.h"

#include <array>
#include <cstdlib>
#include <vector>

#if defined(__aarch64__)
#include <sys/auxv.h>
#else
#include <cpuid.h>
#endif

#include "base/fail.h"
#include "junco/engine.h"

namespace junco::cpu {

// cmake/kernels.cmake compiles these.
extern const VectorKernels vector_portable, vector_avx2, vector_avx512, vector_neon;
extern const DotKernels dot_portable, dot_avx2, dot_avxvnni, dot_avx512, dot_avx512vnni, dot_avx512vnni_narrow,
    dot_neon, dot_neondot, dot_neoni8mm;

namespace {

constexpr Isa portable{"portable", &vector_portable, &dot_portable, [] { return true; }, nullptr};

#if defined(__x86_64__)

// These also check that the system saves the registers.
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool has_avx512vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

unsigned cpuid_eax(unsigned leaf, unsigned subleaf) {
  unsigned eax = 0;
  unsigned other = 0;
  return __get_cpuid_count(leaf, subleaf, &eax, &other, &other, &other) != 0 ? eax : 0;
}

bool has_avxvnni() { return has_avx2() && (cpuid_eax(7, 1) & bit_AVXVNNI) != 0; }

/// AMD's family 19h, Zen 4, runs a 512-bit instruction as two halves.
bool splits_wide_vectors() {
  static const bool splits = __builtin_cpu_is("amd") && (cpuid_eax(1, 0) >> 20 & 0xff) == 0x19 - 0xf;
  return splits;
}

constexpr Isa avx2{"avx2", &vector_avx2, &dot_avx2, has_avx2, &portable};
constexpr Isa avxvnni{"avxvnni", &vector_avx2, &dot_avxvnni, has_avxvnni, &portable};
constexpr Isa avx512{"avx512", &vector_avx512, &dot_avx512, has_avx512, &avx2};
// AVX-VNNI's kernels in AVX-512's encoding, since a CPU may have either without the other.
constexpr Isa avx512vnni_narrow{"avx512vnni256", &vector_avx2, &dot_avx512vnni_narrow, has_avx512vnni, &portable};
constexpr Isa avx512vnni{"avx512vnni", &vector_avx512, &dot_avx512vnni, has_avx512vnni, &avx512vnni_narrow};
#ifdef JUNCO_FUZZ
constexpr std::array isas{&portable, &avx2};
#else
constexpr std::array isas{&portable, &avx2, &avxvnni, &avx512, &avx512vnni_narrow, &avx512vnni};
#endif

#else

bool has_dot() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

bool has_i8mm() { return has_dot() && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0; }

constexpr Isa neon{"neon", &vector_neon, &dot_neon, [] { return true; }, nullptr};
constexpr Isa neondot{"neondot", &vector_neon, &dot_neondot, has_dot, nullptr};
constexpr Isa neoni8mm{"neoni8mm", &vector_neon, &dot_neoni8mm, has_i8mm, nullptr};
constexpr std::array isas{&portable, &neon, &neondot, &neoni8mm};

#endif

}  // namespace

const std::vector<const Isa*>& present_isas() {
  // Asked once, as asking can trap to a hypervisor.
  static const std::vector<const Isa*> present = [] {
    std::vector<const Isa*> found;
    std::ranges::copy_if(isas, std::back_inserter(found), [](const Isa* isa) { return isa->is_present(); });
    return found;
  }();
  return present;
}

const Isa& chosen_isa() {
  const char* wanted = std::getenv("JUNCO_ISA");  // NOLINT(concurrency-mt-unsafe): the library never sets a variable.
  if (wanted == nullptr || *wanted == 0) return *present_isas().back();
  for (const Isa* isa : present_isas()) {
    if (isa->name == wanted) return *isa;
  }
  fail(ErrorCategory::invalid_argument, "JUNCO_ISA is '{}', but this CPU can run only: {}", wanted,
       join(available_isas()));
}

double cost_over_narrower([[maybe_unused]] const Isa& isa) {
#if defined(__x86_64__)
  // The margin under two is for the narrow kernels' extra loads.
  if (isa.vector->lanes == 16) return splits_wide_vectors() ? 1.85 : 1.2;
#endif
  return 0.5;  // Four lanes on x86 means no FMA.
}

}  // namespace junco::cpu

namespace junco {

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const cpu::Isa* isa : cpu::present_isas()) names.emplace_back(isa->name);
  return names;
}

}  // namespace junco
