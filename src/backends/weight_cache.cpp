#include "backends/weight_cache.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/resource_budget.h"
#include "ops/nn/decompress.h"
#include "platform/denormals.h"

namespace junco {
namespace {

template <typename T>
void append_array(std::string& text, const T* elements, size_t count) {
  text.append(reinterpret_cast<const char*>(&count), sizeof count);
  text.append(reinterpret_cast<const char*>(elements), count * sizeof(T));
}

void append_numbers(std::string& text, std::initializer_list<int64_t> numbers) {
  append_array(text, numbers.begin(), numbers.size());
}

void append_type(std::string& text, const ElementType& type) {
  const auto& [scales, zero_points, axis] = type.quantization;
  append_numbers(text, {static_cast<int64_t>(type.dtype), axis});
  append_array(text, scales.data(), scales.size());
  const bool is_symmetric = std::ranges::count(zero_points, 0) == std::ssize(zero_points);
  append_array(text, zero_points.data(), is_symmetric ? 0 : zero_points.size());
}

size_t hash_of_sample(std::span<const std::byte> bytes) {
  constexpr size_t pieces = 32;
  const size_t piece_size = std::min(bytes.size(), buffer_alignment);
  std::string sample;
  for (size_t piece = 0; piece < pieces; ++piece) {
    append_array(sample, bytes.data() + (bytes.size() - piece_size) * piece / (pieces - 1), piece_size);
  }
  return std::hash<std::string>()(sample);
}

}  // namespace

WeightKey::WeightKey(const Graph& graph, const Node& node, std::span<const Node* const> sources, std::string layout)
    : text(std::move(layout)) {
  text += '\0' + node.op->name() + '\0';
  append_type(text, graph[node.output()].type);
  std::vector<ValueId> operands = node.inputs;
  for (const Node* source : sources) {
    const auto& op = *source->as<Decompress>();
    const auto position = std::ranges::find(node.inputs, source->output()) - node.inputs.begin();
    append_numbers(
        text, {position, std::ssize(source->inputs), static_cast<int64_t>(op.stored), op.block_size, op.is_dynamic});
    text += op.shape.to_string();
    operands.insert(operands.end(), source->inputs.begin(), source->inputs.end());
  }
  size_t largest = 0;
  for (const ValueId id : operands) {
    if (id != no_value && graph[id].constant) largest = std::max(largest, graph[id].byte_size());
  }
  for (const ValueId id : operands) {
    text += id == no_value ? '-' : graph[id].constant ? 'c' : 'v';
    if (id == no_value) continue;
    const Value& value = graph[id];
    append_type(text, value.type);
    if (!value.constant) continue;
    text += value.shape.to_string();
    // Signatures share the file's weights, but each may have its own copy of a bias or of the scales.
    if (value.byte_size() <= largest / 16) {
      append_array(text, value.constant.get(), value.byte_size());
    } else {
      append_numbers(text, {reinterpret_cast<intptr_t>(value.constant.get())});
      large_constants.push_back(&value);
    }
  }
  ResourceBudget::spend(static_cast<double>(text.size()));
}

bool WeightCache::Entry::is_alive() const {
  return !packed.expired() && std::ranges::none_of(constants, [](const auto& constant) { return constant.expired(); });
}

PackedWeights WeightCache::find(const WeightKey& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key.text);
  return found != by_key_.end() && found->second.is_alive() ? found->second.packed.lock() : nullptr;
}

PackedWeights WeightCache::find_or_pack(WeightKey key, size_t size, const PackFunction& pack) {
  if (PackedWeights earlier = find(key)) return earlier;
  const FlushDenormals flush;  // As the pool's workers do, so that it makes no difference which thread packs what.
  PackedWeights packed = pack_or_share(size, pack);
  Entry entry{packed, {}};
  for (const Value* value : key.large_constants) {
    entry.constants.emplace_back(value->constant);
    on_packed({value->constant.get(), value->byte_size()});
  }
  const std::lock_guard lock(mutex_);
  by_key_.insert_or_assign(std::move(key.text), std::move(entry));
  return packed;
}

/// Returns earlier weights if they equal what `pack` writes. This catches the weights that are folded afresh in each
/// compilation, whose addresses say nothing.
PackedWeights WeightCache::pack_or_share(size_t size, const PackFunction& pack) {
  std::unique_lock lock(mutex_);
  // What may well be dropped again must not leave a hole among the weights that stay.
  const bool is_on_trial = has_earlier_weights_ && HugePageAllocator::may_share_pages(size);
  std::shared_ptr<std::byte> packed = is_on_trial ? allocate_bytes(size) : allocator_.allocate(size);
  lock.unlock();
  pack(packed.get());
  if (size == 0) return packed;
  const std::pair key(size, hash_of_sample({packed.get(), size}));
  lock.lock();
  forget_dead_entries();
  std::weak_ptr<const std::byte>& entry = by_sample_[key];
  if (PackedWeights earlier = entry.lock(); earlier && std::memcmp(earlier.get(), packed.get(), size) == 0) {
    // Shared weights escape the memory limit, so charge for packing them, at an eighth of a reference kernel's cost.
    ResourceBudget::spend(static_cast<double>(size) / 8);
    return earlier;
  }
  if (is_on_trial) {
    const std::shared_ptr<std::byte> trial = std::exchange(packed, allocator_.allocate(size));
    std::memcpy(packed.get(), trial.get(), size);
  }
  entry = packed;
  return packed;
}

void WeightCache::begin_program(size_t bytes) {
  const std::lock_guard lock(mutex_);
  has_earlier_weights_ = !by_sample_.empty();
  allocator_.expect(bytes);
}

void WeightCache::forget_dead_entries() {
  if (by_key_.size() + by_sample_.size() < entries_at_next_sweep_) return;
  std::erase_if(by_key_, [](const auto& entry) { return !entry.second.is_alive(); });
  std::erase_if(by_sample_, [](const auto& entry) { return entry.second.expired(); });
  entries_at_next_sweep_ = 2 * (by_key_.size() + by_sample_.size());
}

}  // namespace junco
