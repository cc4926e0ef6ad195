#include "ops/reduce/top_k.h"

#include "ops/parallel.h"

namespace junco {
namespace {

struct Ranked {
  int64_t key;
  int32_t position;

  /// Whether this one ranks higher.
  bool operator<(const Ranked& other) const { return key != other.key ? key > other.key : position < other.position; }
};

/// An integer that sorts as `value` does.
template <typename T>
int64_t sort_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<int64_t>(value) ^ (std::is_signed_v<T> ? 0 : INT64_MIN);
  } else {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(double{value}));
    return std::isnan(value) ? INT64_MIN : value < 0 ? -magnitude : magnitude;
  }
}

/// Calls `insert` for each element after the first `k` that beats the worst one kept. It returns the worst's index.
template <typename T, typename Offer>
void for_each_better(std::span<const T> row, int32_t k, int32_t worst, const Offer& insert) {
  constexpr int32_t group = 16;
  T threshold = row[worst];
  for (int64_t first = k; first < std::ssize(row); first += group) {
    const auto end = static_cast<int32_t>(std::min<int64_t>(first + group, std::ssize(row)));
    int below = 0;
    for (int i = 0; end - first == group && i < group; ++i) below += row[first + i] <= threshold ? 1 : 0;
    for (auto position = static_cast<int32_t>(first); below < group && position < end; ++position) {
      if (!(row[position] <= threshold)) threshold = row[insert(Ranked{sort_key(row[position]), position})];
    }
  }
}

/// Leaves the largest `k` of `row` at the front of `buffer`, in order.
template <typename T>
void select_top_k(std::span<const T> row, int32_t k, std::span<Ranked> buffer) {
  for (int32_t position = 0; position < k; ++position) buffer[position] = {sort_key(row[position]), position};
  const auto last = buffer.begin() + k - 1;
  // For a small k, an insertion sort is fastest.
  if (k <= 16) {
    std::sort(buffer.begin(), last + 1);
    return for_each_better(row, k, last->position, [&](const Ranked& candidate) {
      auto place = last + 1;
      for (; place > buffer.begin() && candidate < place[-1]; --place) *place = place[-1];
      *place = candidate;
      return last->position;
    });
  }
  // Otherwise candidates accumulate, and are trimmed to the best k whenever the buffer is full.
  auto end = last + 1;
  const auto trim = [&] { std::nth_element(buffer.begin(), last, std::exchange(end, last + 1)); };
  trim();
  for_each_better(row, k, last->position, [&](const Ranked& candidate) {
    *end++ = candidate;
    if (end == buffer.end()) trim();
    return last->position;
  });
  trim();
  std::sort(buffer.begin(), end);
}

}  // namespace

void TopK::run(const Call& call) const {
  const TensorRef& input = call.inputs[0];
  const int64_t columns = input.shape().back();
  const auto k = static_cast<int32_t>(call.output().shape().back());
  const size_t size = size_of(input.dtype());
  const std::span<int32_t> positions = call.scratch.take<int32_t>(call.output().elements());
  with_compute_type({input.dtype()}, [&]<typename T>(T) {
    const std::span<const T> values = read_as<T>(input, call.scratch);
    parallel_for(call, std::ssize(values) / columns, 4 * std::ssize(values), [&](Interval rows, Scratch& scratch) {
      const std::span<Ranked> buffer = scratch.take<Ranked>(size_t{2} * k);
      for (int64_t row = rows.begin, written = rows.begin * k; row < rows.end; ++row) {
        select_top_k(values.subspan(row * columns, columns), k, buffer);
        for (const Ranked& best : buffer.first(k)) {
          std::memcpy(call.output().bytes + written * size, input.bytes + (row * columns + best.position) * size, size);
          positions[written++] = best.position;
        }
      }
    });
  });
  write_stored(positions, call.outputs[1]);
}

}  // namespace junco
