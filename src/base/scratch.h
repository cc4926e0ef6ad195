#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "base/buffer.h"

namespace junco {

/// One thread's working memory, handed out like a stack. It grows to the most that was ever asked of it and then
/// allocates no more, which spares each kernel from working out its needs ahead of time.
class alignas(buffer_alignment) Scratch {
 public:
  /// Gives back, when it ends, all that was taken during its life.
  class Frame {
   public:
    explicit Frame(Scratch& scratch) : scratch_(scratch), used_(scratch.used_) {}
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame() { scratch_.release_to(used_); }

   private:
    Scratch& scratch_;
    size_t used_;
  };

  /// Aligned room for `count` elements, with arbitrary contents.
  template <typename T>
  std::span<T> take(size_t count) {
    return {reinterpret_cast<T*>(take_bytes(count * sizeof(T))), count};
  }

 private:
  std::byte* take_bytes(size_t size);
  void release_to(size_t used);

  Buffer<std::byte> block_;
  std::vector<Buffer<std::byte>> outgrown_;  // Earlier blocks, which may still be in use.
  size_t used_ = 0;
};

/// Scratch for a team of threads. It holds nothing between runs, so engines that take turns can share one.
struct SharedScratch {
  std::atomic_flag is_lent;
  std::vector<Scratch> by_thread;
};

}  // namespace junco
