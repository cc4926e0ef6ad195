#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "platform/cpu_features.h"

namespace junco {

#if defined(__x86_64__)
namespace {

// The arguments of `arch_prctl`, which headers older than Linux 5.16 lack.
constexpr long arch_get_xcomp_supp = 0x1021;
constexpr long arch_req_xcomp_perm = 0x1023;
constexpr long xfeature_xtiledata = 18;

}  // namespace

void apply_system_features(CpuInfo& cpu) {
  // Linux reports the state that it has enabled in XCR0. A sandbox that cannot grant AMX fails this call.
  uint64_t enabled = 0;
  cpu.amx = cpu.amx && syscall(SYS_arch_prctl, arch_get_xcomp_supp, &enabled) == 0 &&
            (enabled >> xfeature_xtiledata & 1) != 0;
}

bool request_amx() {
  // Asking twice is harmless, so there is no lock, which a forked child could inherit in its locked state.
  enum Answer { unknown, granted, refused };
  static std::atomic<Answer> answer = unknown;
  if (answer == unknown) {
    answer = syscall(SYS_arch_prctl, arch_req_xcomp_perm, xfeature_xtiledata) == 0 ? granted : refused;
  }
  return answer == granted;
}
#else
// Debian 12's cpuinfo has no query for i8mm, and it guesses `sdot` from the core's model, so Linux is asked instead.
void apply_system_features(CpuInfo& cpu) {
  // The bits of AT_HWCAP and AT_HWCAP2, which older C libraries do not name.
  constexpr uint64_t asimdhp = 1 << 10;
  constexpr uint64_t asimddp = 1 << 20;
  constexpr uint64_t i8mm = 1 << 13;
  cpu.neon_dot = (getauxval(AT_HWCAP) & asimddp) != 0;
  cpu.neon_i8mm = cpu.neon_dot && (getauxval(AT_HWCAP2) & i8mm) != 0;
  cpu.neon_float16 = cpu.neon_dot && (getauxval(AT_HWCAP) & asimdhp) != 0;
}

bool request_amx() { return false; }
#endif

}  // namespace junco
