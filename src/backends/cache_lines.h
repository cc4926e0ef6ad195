#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/buffer.h"

namespace junco {

/// A list of cache lines to prefetch. They are never read, so the memory need not stay alive.
class CacheLines {
 public:
  void add_bytes(const void* start, size_t size) {
    const auto first = reinterpret_cast<uintptr_t>(start);
    for (uintptr_t line = first / buffer_alignment * buffer_alignment; size > 0 && line < first + size;
         line += buffer_alignment)
      addresses_.push_back(line);
  }

  void add_object(const auto& object) { add_bytes(&object, sizeof object); }

  /// Adds the first KiB of them. A step has time to prefetch any more itself.
  template <typename T>
  void add_elements(const std::vector<T>& elements) {
    add_bytes(elements.data(), std::min<size_t>(elements.size() * sizeof(T), 1024));
  }

  const std::vector<uintptr_t>& addresses() const { return addresses_; }

 private:
  std::vector<uintptr_t> addresses_;
};

}  // namespace junco
