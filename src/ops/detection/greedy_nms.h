#pragma once

// The greedy non-maximum suppression that the detection ops share.

#include <array>
#include <bit>

#include "base/nms.h"
#include "base/scratch.h"

namespace junco::nms {

/// The boxes that NMS has kept. Most of them do not even touch a candidate, which is tested for a block at a time.
class KeptBoxes {
 public:
  KeptBoxes(size_t capacity, Scratch& scratch) : blocks_(scratch.take<Block>(capacity / block_size + 1)) {}

  size_t size() const { return size_; }

  void push_back(const Box& box) {
    Block& block = blocks_[size_ / block_size];
    const size_t at = size_++ % block_size;
    block.top[at] = box.top;
    block.left[at] = box.left;
    block.bottom[at] = box.bottom;
    block.right[at] = box.right;
    block.area[at] = box.area;
  }

  /// Whether the IoU of `box` with any of them is above `threshold`.
  bool suppress(const Box& box, float threshold) const {
    for (size_t first = 0; first < size_; first += block_size) {
      const Block& block = blocks_[first / block_size];
      const size_t count = std::min(block_size, size_ - first);
      uint32_t nearby =
          count == block_size && threshold >= 0 ? block.touching(box) : UINT32_MAX >> (block_size - count);
      for (; nearby != 0; nearby &= nearby - 1) {
        const int at = std::countr_zero(nearby);
        const Box other{block.top[at], block.left[at], block.bottom[at], block.right[at], block.area[at]};
        if (iou(box, other) > threshold) return true;
      }
    }
    return false;
  }

 private:
  static constexpr size_t block_size = 32;

  struct Block {
    /// A bit for each box.
    uint32_t touching(const Box& box) const {
      // SSE2 cannot shift each lane by its own count.
      static constexpr auto bits = [] {
        std::array<uint32_t, block_size> all{};
        for (size_t i = 0; i < block_size; ++i) all[i] = 1U << i;
        return all;
      }();
      const auto mask = [](bool condition) { return condition ? UINT32_MAX : 0; };
      uint32_t found = 0;
      for (size_t i = 0; i < block_size; ++i) {
        found |= bits[i] & mask(top[i] < box.bottom) & mask(bottom[i] > box.top) & mask(left[i] < box.right) &
                 mask(right[i] > box.left);
      }
      return found;
    }

    std::array<float, block_size> top, left, bottom, right, area;
  };

  std::span<Block> blocks_;
  size_t size_ = 0;
};

/// Moves the survivors among unsorted candidates of one class to the front, and returns how many. It drops a box whose
/// IoU is above `threshold`. `box_of(candidate, number_kept)` returns a candidate's box.
size_t greedy_unsorted(std::span<Candidate> candidates, size_t max_kept, float threshold, Scratch& scratch,
                       const auto& box_of) {
  const Scratch::Frame frame(scratch);
  KeptBoxes kept(std::min(max_kept, candidates.size()), scratch);
  // Usually only the first few of thousands are visited, so they come off a heap. It is laid out backwards, which
  // makes each pop land in the next position.
  const auto is_worse = [](const Candidate& a, const Candidate& b) { return ranks_before(b, a); };
  std::make_heap(candidates.rbegin(), candidates.rend(), is_worse);
  for (size_t i = 0; i < candidates.size() && kept.size() < max_kept; ++i) {
    std::pop_heap(candidates.rbegin(), candidates.rend() - static_cast<ptrdiff_t>(i), is_worse);
    const Box box = box_of(candidates[i], kept.size());
    if (kept.suppress(box, threshold)) continue;
    candidates[kept.size()] = candidates[i];
    kept.push_back(box);
  }
  return kept.size();
}

}  // namespace junco::nms
