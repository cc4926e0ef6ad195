#include <vector>

#include "base/fail.h"
#include "junco/limits.h"

namespace junco {
namespace {

struct Member {
  std::string_view name;
  int64_t ModelLimits::*value;
  int64_t most = INT64_MAX;
};

// Each level takes a few frames of the calling thread's stack.
constexpr int64_t deepest = 256;

constexpr std::array<Member, 6> members{{{"tensor_bytes", &ModelLimits::tensor_bytes},
                                         {"memory_bytes", &ModelLimits::memory_bytes},
                                         {"load_work", &ModelLimits::load_work},
                                         {"inlined_nodes", &ModelLimits::inlined_nodes},
                                         {"subgraph_depth", &ModelLimits::subgraph_depth, deepest},
                                         {"call_depth", &ModelLimits::call_depth, deepest}}};

void check_range(const Member& member, int64_t value) {
  if (value < 0 || value > member.most) {
    fail(ErrorCategory::invalid_argument, "the limit {} must be from 0 to {}, not {}", member.name, member.most, value);
  }
}

}  // namespace

void ModelLimits::set(std::string_view name, int64_t value) {
  std::vector<std::string_view> names;
  for (const Member& member : members) {
    names.push_back(member.name);
    if (member.name != name) continue;
    check_range(member, value);
    this->*member.value = value;
    return;
  }
  fail(ErrorCategory::invalid_argument, "there is no limit '{}'; there are {}", name, join(names));
}

void ModelLimits::check() const {
  for (const Member& member : members) check_range(member, this->*member.value);
}

}  // namespace junco
