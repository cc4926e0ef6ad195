#include "platform/cpu.h"

#include <cpuinfo.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "platform/cores.h"

namespace junco {
namespace {

/// cpuinfo fails and prints an error without these files, as in a chroot or on AWS Lambda, so it is not called there.
bool initialize_cpuinfo() {
  const auto files = {"/proc/cpuinfo", "/sys/devices/system/cpu/possible", "/sys/devices/system/cpu/present"};
  return std::ranges::all_of(files, [](const char* file) { return access(file, R_OK) == 0; }) && cpuinfo_initialize();
}

#if defined(__x86_64__)
// The arguments of `arch_prctl`, which headers older than Linux 5.16 lack.
constexpr long arch_get_xcomp_supp = 0x1021;
constexpr long arch_req_xcomp_perm = 0x1023;
constexpr long xfeature_xtiledata = 18;

bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

/// Reads the features that Debian 12's cpuinfo or clang 14's runtime is too old to know.
void detect_recent_features(CpuInfo& cpu) {
  const auto extended_features = [](unsigned subleaf) {
    struct {
      unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    } found;
    __get_cpuid_count(7, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
  };
  const unsigned vector_bits = extended_features(1).eax;
  cpu.avx_vnni = cpu.avx2 && (vector_bits & 1u << 4) != 0;
  cpu.avx512_bf16 = cpu.avx512_vnni && (vector_bits & 1u << 5) != 0;

  constexpr unsigned amx_bits = 1u << 22 | 1u << 24 | 1u << 25;  // BF16, TILE and INT8.
  // Linux reports the state that it has enabled in XCR0. A sandbox that cannot grant AMX fails this call.
  uint64_t enabled = 0;
  cpu.amx = cpu.avx512_bf16 && (extended_features(0).edx & amx_bits) == amx_bits &&
            syscall(SYS_arch_prctl, arch_get_xcomp_supp, &enabled) == 0 && (enabled >> xfeature_xtiledata & 1) != 0;
}
#endif

CpuInfo detect_cpu() {
  CpuInfo cpu;
  const bool has_cpuinfo = initialize_cpuinfo();
  // On a CPU with big and little cores, cpuinfo lists a big one first.
  if (const cpuinfo_processor* first = has_cpuinfo ? cpuinfo_get_processor(0) : nullptr) {
    const auto per_core = [&](const cpuinfo_cache* cache, int fallback) {
      if (cache == nullptr || cache->size == 0) return fallback;
      const uint32_t cores = cache->processor_count / std::max(first->core->processor_count, 1u);
      return static_cast<int>(cache->size / std::max(cores, 1u));
    };
    cpu.l1_bytes = per_core(first->cache.l1d, cpu.l1_bytes);
    cpu.l2_bytes = per_core(first->cache.l2, cpu.l2_bytes);
    cpu.name = first->package->name;
  }
#if defined(__x86_64__)
// Where cpuinfo cannot run, the compiler's runtime still finds the fast kernels.
#define JUNCO_HAS(feature) (has_cpuinfo ? cpuinfo_has_x86_##feature() : __builtin_cpu_supports(#feature) != 0)
  cpu.avx2 =
      JUNCO_HAS(avx2) && has_f16c() && (has_cpuinfo ? cpuinfo_has_x86_fma3() : __builtin_cpu_supports("fma") != 0);
  cpu.avx512 = cpu.avx2 && JUNCO_HAS(bmi2) && JUNCO_HAS(avx512f) && JUNCO_HAS(avx512bw) && JUNCO_HAS(avx512dq) &&
               JUNCO_HAS(avx512vl);
  cpu.avx512_vnni = cpu.avx512 && JUNCO_HAS(avx512vnni);
  detect_recent_features(cpu);
  // Debian 12's cpuinfo, of June 2022, does not know Zen 4.
  cpu.has_fast_bf16_vectors = cpu.avx512_bf16 && __builtin_cpu_is("amd");
  cpu.double_pumps_avx512 = cpu.avx512 && __builtin_cpu_is("amdfam19h");
  cpu.has_one_integer_multiplier = __builtin_cpu_is("amdfam17h");
#else
  // For Arm, cpuinfo only guesses the caches from the core's model.
  if (const int bytes = host_topology().cache_bytes(1); bytes > 0) cpu.l1_bytes = bytes;
  if (const int bytes = host_topology().cache_bytes(2); bytes > 0) cpu.l2_bytes = bytes;
  // Debian 12's cpuinfo has no query for i8mm, and it guesses `sdot` from the core's model, so Linux is asked instead.
  cpu.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  cpu.neon_i8mm = cpu.neon_dot && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  cpu.neon_float16 = cpu.neon_dot && (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0;
  cpu.splits_vector_loads = has_cpuinfo && cpuinfo_get_core(0)->uarch == cpuinfo_uarch_cortex_a55;
#endif
  return cpu;
}

}  // namespace

const CpuInfo& host_cpu() {
  static const CpuInfo cpu = detect_cpu();
  return cpu;
}

bool request_amx() {
#if defined(__x86_64__)
  // Asking twice is harmless, so there is no lock, which a forked child could inherit in its locked state.
  enum Answer { unknown, granted, refused };
  static std::atomic<Answer> answer = unknown;
  if (answer == unknown) {
    answer = syscall(SYS_arch_prctl, arch_req_xcomp_perm, xfeature_xtiledata) == 0 ? granted : refused;
  }
  return answer == granted;
#else
  return false;
#endif
}

}  // namespace junco
