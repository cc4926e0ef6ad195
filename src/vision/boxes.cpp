#include "vision/boxes.h"

namespace junco::vision {
namespace {

float shared_length(float a, float a_size, float b, float b_size) {
  return std::max(std::min(a + a_size, b + b_size) - std::max(a, b), 0.0f);
}

bool overlaps(const Box& a, const Box& b, float limit) {
  const float shared = shared_length(a.x, a.width, b.x, b.width) * shared_length(a.y, a.height, b.y, b.height);
  return shared > limit * (a.width * a.height + b.width * b.height - shared);
}

}  // namespace

void suppress_overlaps(std::vector<Candidate>& candidates, float overlap, size_t most) {
  std::vector<Candidate> kept;
  std::map<int, std::vector<Box>> kept_by_class;
  for (const Candidate& candidate : candidates) {
    if (kept.size() == most) break;
    std::vector<Box>& rivals = kept_by_class[candidate.id];
    if (std::ranges::any_of(rivals, [&](const Box& rival) { return overlaps(candidate.box, rival, overlap); }))
      continue;
    rivals.push_back(candidate.box);
    kept.push_back(candidate);
  }
  candidates = std::move(kept);
}

int class_id(float value) { return value > -0.5f && value < 1e9f ? static_cast<int>(std::lrint(value)) : -1; }

}  // namespace junco::vision
