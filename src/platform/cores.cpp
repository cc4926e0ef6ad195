#include "platform/cores.h"

#include <algorithm>
#include <set>

namespace junco {

CpuSet Topology::big_cpus(const CpuSet& allowed) const {
  double fastest = 0;
  for (const int cpu : allowed) fastest = std::max(fastest, at(cpu).speed);
  CpuSet big = allowed;
  std::erase_if(big, [&](int cpu) { return at(cpu).speed > 0 && 3 * at(cpu).speed < 2 * fastest; });
  return big;
}

int Topology::big_core_count(const CpuSet& allowed) const {
  const CpuSet big = big_cpus(allowed);
  std::set<int> cores;
  for (const int cpu : big) cores.insert(big == allowed ? cpu : at(cpu).first_sibling);
  return static_cast<int>(cores.size());
}

}  // namespace junco
