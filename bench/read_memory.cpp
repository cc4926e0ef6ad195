// The loop with which bandwidth.py measures how fast one thread can read memory.

#include <cstddef>
#include <cstdint>

#if defined(__AVX512F__)
using Vector [[gnu::vector_size(64)]] = uint64_t;
#elif defined(__AVX2__)
using Vector [[gnu::vector_size(32)]] = uint64_t;
#else
using Vector [[gnu::vector_size(16)]] = uint64_t;
#endif

/// Reads `streams` equal parts of the buffer side by side, a cache line at a time, and prefetches `ahead` bytes further
/// on unless that is 0. The buffer must be aligned to a line. The result only keeps the loads from being removed.
extern "C" uint64_t read_memory(const Vector* buffer, size_t bytes, size_t streams, size_t ahead) {
  constexpr size_t line = 64 / sizeof(Vector);
  const size_t part = (bytes - ahead) / 64 / streams * line;
  Vector all{};
  for (size_t offset = 0; offset < part; offset += line) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const Vector* at = buffer + stream * part + offset;
      if (ahead != 0) __builtin_prefetch(at + ahead / sizeof(Vector));
      for (size_t i = 0; i < line; ++i) all |= at[i];
    }
  }
  uint64_t result = 0;
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof result; ++lane) result |= all[lane];
  return result;
}
