#include "platform/cpu.h"

#ifdef JUNCO_CPUINFO
#include <cpuinfo.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdint>

#include "platform/cores.h"
#include "platform/cpu_features.h"

#if defined(__x86_64__)
#include "platform/x86.h"
#endif

namespace junco {
namespace {

#if defined(__x86_64__)
/// Debian 12's cpuinfo is too old for half of these.
void read_cpuid(CpuInfo& cpu) {
  const CpuidLeaf basic(1);
  const CpuidLeaf extended(7);
  const CpuidLeaf recent(7, 1);
  constexpr unsigned zmm_state = 0xe0;
  cpu.avx2 = has_avx2();
  cpu.avx512 = cpu.avx2 && has_bits(saved_registers(), zmm_state) &&
               has_bits(extended.ebx, bit_BMI2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  cpu.avx512_vnni = cpu.avx512 && has_bits(extended.ecx, bit_AVX512VNNI);
  cpu.avx512_vbmi = cpu.avx512 && has_bits(extended.ecx, bit_AVX512VBMI);
  cpu.avx_vnni = cpu.avx2 && has_bits(recent.eax, 1u << 4);
  cpu.avx512_bf16 = cpu.avx512_vnni && has_bits(recent.eax, 1u << 5);
  cpu.amx = cpu.avx512_bf16 && has_bits(extended.edx, 1u << 22 | 1u << 24 | 1u << 25);  // BF16, TILE and INT8.

  const bool is_amd = CpuidLeaf(0).ebx == signature_AMD_ebx;
  const unsigned family = (basic.eax >> 8 & 0xf) + (basic.eax >> 20 & 0xff);
  cpu.has_fast_bf16_vectors = cpu.avx512_bf16 && is_amd;
  cpu.double_pumps_avx512 = cpu.avx512 && is_amd && family == 0x19;
  cpu.prefers_one_stream = cpu.double_pumps_avx512;
  cpu.has_one_integer_multiplier = is_amd && family == 0x17;
}
#endif

#ifdef JUNCO_CPUINFO
/// Reads the CPU's name, model and caches. Returns whether the caches are the real ones: for Arm, cpuinfo only guesses.
bool read_cpuinfo(CpuInfo& cpu) {
  // cpuinfo fails and prints an error without these files, as in a chroot or on AWS Lambda.
  const auto files = {"/proc/cpuinfo", "/sys/devices/system/cpu/possible", "/sys/devices/system/cpu/present"};
  if (!std::ranges::all_of(files, [](const char* file) { return access(file, R_OK) == 0; })) return false;
  // On a CPU with big and little cores, cpuinfo lists a big one first.
  const cpuinfo_processor* first = cpuinfo_initialize() ? cpuinfo_get_processor(0) : nullptr;
  if (first == nullptr) return false;
  const auto per_core = [&](const cpuinfo_cache* cache, int fallback) {
    if (cache == nullptr || cache->size == 0) return fallback;
    const uint32_t cores = cache->processor_count / std::max(first->core->processor_count, 1u);
    return static_cast<int>(cache->size / std::max(cores, 1u));
  };
  cpu.l1_bytes = per_core(first->cache.l1d, cpu.l1_bytes);
  cpu.l2_bytes = per_core(first->cache.l2, cpu.l2_bytes);
  cpu.name = first->package->name;
  cpu.splits_vector_loads = cpuinfo_get_core(0)->uarch == cpuinfo_uarch_cortex_a55;
  return CPUINFO_ARCH_X86_64;
}
#else
bool read_cpuinfo(CpuInfo& /*cpu*/) { return false; }
#endif

CpuInfo detect_cpu() {
  CpuInfo cpu;
  if (!read_cpuinfo(cpu)) {
    if (const int bytes = host_topology().cache_bytes(1); bytes > 0) cpu.l1_bytes = bytes;
    if (const int bytes = host_topology().cache_bytes(2); bytes > 0) cpu.l2_bytes = bytes;
  }
#if defined(__x86_64__)
  read_cpuid(cpu);
#endif
  apply_system_features(cpu);
  return cpu;
}

}  // namespace

const CpuInfo& host_cpu() {
  static const CpuInfo cpu = detect_cpu();
  return cpu;
}

}  // namespace junco
