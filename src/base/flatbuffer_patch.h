#pragma once

#include <flatbuffers/flatbuffers.h>

#include <map>
#include <span>

#include "base/fail.h"

namespace junco {

/// Changes a verified flatbuffer without decoding it, so that fields which the schema here lacks survive. Offsets only
/// point forward, so new tables go in front of a copy of the old bytes, and may refer to anything in those.
class FlatbufferPatch {
 public:
  using Reference = flatbuffers::Offset<void>;

  /// The old bytes keep their alignment up to this.
  static constexpr size_t alignment = 64;

  explicit FlatbufferPatch(std::span<const uint8_t> old) : old_(old), builder_(old.size() + (64 << 10)) {
    builder_.Pad((alignment - old.size() % alignment) % alignment);
    if (!old.empty()) builder_.PushBytes(old.data(), old.size());
    old_size_ = builder_.GetSize();
  }

  flatbuffers::FlatBufferBuilder& builder() { return builder_; }

  /// A reference to a table, vector or string in the old bytes.
  template <typename T>
  flatbuffers::Offset<T> kept(const T* object) const {
    return old_size_ - static_cast<flatbuffers::uoffset_t>(reinterpret_cast<const uint8_t*>(object) - old_.data());
  }

  /// A copy of `table`, which may be null, with some fields changed. All its fields must be references, except for the
  /// first `scalars`, which have 32 bits. Fields are named by their `VT_` constants.
  template <typename T>
  flatbuffers::Offset<T> changed(const T* table, std::map<flatbuffers::voffset_t, Reference> fields, int scalars = 0) {
    constexpr flatbuffers::voffset_t first_field = 4;
    const auto* old = reinterpret_cast<const flatbuffers::Table*>(table);
    const int end = old != nullptr ? flatbuffers::ReadScalar<flatbuffers::voffset_t>(old->GetVTable()) : 0;
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (int at = first_field; at < end; at += 2) {
      const auto field = static_cast<flatbuffers::voffset_t>(at);
      if (!old->CheckField(field)) continue;
      const size_t position = old->GetAddressOf(field) - old_.data();
      require(position + 4 <= old_.size(), "it has a damaged table");
      uint32_t stored = 0;
      std::memcpy(&stored, &old_[position], sizeof stored);
      if (field < first_field + 2 * scalars) {
        builder_.AddElement(field, stored, 0u);
      } else {
        require(position + stored < old_.size(), "it has a damaged table");
        fields.try_emplace(field, kept(&old_[position + stored]).Union());
      }
    }
    for (const auto& [field, reference] : fields) builder_.AddOffset(field, reference);
    return builder_.EndTable(start);
  }

  template <typename T>
  std::span<uint8_t> finish(flatbuffers::Offset<T> root, const char* identifier) {
    builder_.PreAlign(0, alignment);
    builder_.Finish(root, identifier);
    return {builder_.GetBufferPointer(), builder_.GetSize()};
  }

  /// After `finish`: how far the old bytes have moved.
  size_t shift() const { return builder_.GetSize() - old_size_; }

 private:
  std::span<const uint8_t> old_;
  flatbuffers::FlatBufferBuilder builder_;
  flatbuffers::uoffset_t old_size_ = 0;
};

}  // namespace junco
