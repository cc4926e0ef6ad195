#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/huge_page_allocator.h"
#include "graph/graph.h"
#include "junco/fork.h"

namespace junco {

using PackedWeights = std::shared_ptr<const std::byte>;

/// Writes a layer's packed weights to memory that is aligned and zeroed.
using PackFunction = std::function<void(std::byte* packed)>;

/// Everything that decides the bytes of a layer's packed weights.
struct WeightKey {
  /// `node` is a layer of `graph`. `sources` are the nodes that expand its weights, if any.
  WeightKey(const Graph& graph, const Node& node, std::span<const Node* const> sources, std::string layout);

  /// The layout, the types and the shapes; the elements of small constants, and the addresses of large ones.
  std::string text;
  std::vector<const Value*> large_constants;
};

/// Lets a model's programs, for any signature and any shapes, share their packed weights. It holds only weak
/// references.
class WeightCache {
 public:
  /// Returns the weights that a live program has for `key`, or else `size` bytes from `pack`.
  PackedWeights find_or_pack(WeightKey key, size_t size, const PackFunction& pack);

  /// Says that a program with about so many bytes of weights is about to be compiled.
  void begin_program(size_t bytes);

  /// Called with each large constant once it has been packed, so that a mapped file can drop those pages.
  std::function<void(std::span<const std::byte>)> on_packed = [](std::span<const std::byte> /*constant*/) {};

 private:
  struct Entry {
    bool is_alive() const;

    std::weak_ptr<const std::byte> packed;
    std::vector<std::weak_ptr<const std::byte>> constants;  // An address identifies one only while it is alive.
  };

  PackedWeights find(const WeightKey& key);
  PackedWeights pack_or_share(size_t size, const PackFunction& pack);
  void forget_dead_entries();

  StateMutex mutex_;
  std::map<std::string, Entry> by_key_;
  std::map<std::pair<size_t, size_t>, std::weak_ptr<const std::byte>> by_sample_;  // By size and a sample's hash.
  size_t entries_at_next_sweep_ = 0;
  bool has_earlier_weights_ = false;
  HugePageAllocator allocator_;
};

}  // namespace junco
