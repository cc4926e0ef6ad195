#include "formats/litertlm/header.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/flatbuffer_vectors.h"

namespace junco::litertlm {
namespace {

using flatbuffers::Verifier;

/// The start of a file. The header follows it, as a flatbuffer.
struct Preamble {
  char magic[8];
  uint32_t major_version, minor_version, patch_version, padding;
  uint64_t header_end;
};

/// A table of LiteRT-LM's litertlm_header_schema.fbs. Each `Verify` below checks the fields that Junco reads, which
/// are numbered from 0 in the order of the schema.
struct HeaderTable : flatbuffers::Table {
  static flatbuffers::voffset_t slot(int field) { return static_cast<flatbuffers::voffset_t>(4 + 2 * field); }

  template <typename T>
  T number(int field) const {
    return GetField<T>(slot(field), 0);
  }
  template <typename T>
  const T* object(int field) const {
    return GetPointer<const T*>(slot(field));
  }
  template <typename T>
  const flatbuffers::Vector<flatbuffers::Offset<T>>* list(int field) const {
    return object<flatbuffers::Vector<flatbuffers::Offset<T>>>(field);
  }

  template <typename T>
  bool verify_number(Verifier& verifier, int field) const {
    return VerifyField<T>(verifier, slot(field), sizeof(T));
  }
  bool verify_string(Verifier& verifier, int field) const {
    return VerifyOffset(verifier, slot(field)) && verifier.VerifyString(object<flatbuffers::String>(field));
  }
  template <typename T>
  bool verify_table(Verifier& verifier, int field) const {
    return VerifyOffsetRequired(verifier, slot(field)) && verifier.VerifyTable(object<T>(field));
  }
  template <typename T>
  bool verify_list(Verifier& verifier, int field) const {
    return VerifyOffset(verifier, slot(field)) && verifier.VerifyVector(list<T>(field)) &&
           verifier.VerifyVectorOfTables(list<T>(field));
  }
};

struct StringValue : HeaderTable {
  enum : uint8_t { value };
  bool Verify(Verifier& verifier) const {
    return VerifyTableStart(verifier) && verify_string(verifier, value) && verifier.EndTable();
  }
};

struct KeyValuePair : HeaderTable {
  enum : uint8_t { key, value_type, value };
  bool holds_string() const { return number<uint8_t>(value_type) == 9; }  // StringValue's place in the union VData.
  bool Verify(Verifier& verifier) const {
    return VerifyTableStart(verifier) && verify_string(verifier, key) && verify_number<uint8_t>(verifier, value_type) &&
           (!holds_string() || verify_table<StringValue>(verifier, value)) && verifier.EndTable();
  }
};

struct SectionObject : HeaderTable {
  enum : uint8_t { items, begin_offset, end_offset, data_type };
  bool Verify(Verifier& verifier) const {
    return VerifyTableStart(verifier) && verify_list<KeyValuePair>(verifier, items) &&
           verify_number<uint64_t>(verifier, begin_offset) && verify_number<uint64_t>(verifier, end_offset) &&
           verify_number<uint8_t>(verifier, data_type) && verifier.EndTable();
  }
};

struct SectionMetadata : HeaderTable {
  enum : uint8_t { objects };
  bool Verify(Verifier& verifier) const {
    return VerifyTableStart(verifier) && verify_list<SectionObject>(verifier, objects) && verifier.EndTable();
  }
};

struct Header : HeaderTable {
  enum : uint8_t { system_metadata, section_metadata };
  bool Verify(Verifier& verifier) const {
    return VerifyTableStart(verifier) && verify_table<SectionMetadata>(verifier, section_metadata) &&
           verifier.EndTable();
  }
};

const Header& verified_header(std::span<const std::byte> file) {
  Preamble preamble{};
  require(file.size() >= sizeof preamble, "the file is truncated: it is too short to be a .litertlm bundle");
  std::memcpy(&preamble, file.data(), sizeof preamble);
  require_support(preamble.major_version == 1, "it is a .litertlm bundle of version {}, but Junco reads only version 1",
                  preamble.major_version);
  require(preamble.header_end >= sizeof preamble && preamble.header_end <= file.size(),
          "the file is truncated or damaged: its header ends at byte {} of {}", preamble.header_end, file.size());
  const std::byte* start = file.data() + sizeof preamble;
  const size_t size = std::min<size_t>(preamble.header_end - sizeof preamble, FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  Verifier verifier(reinterpret_cast<const uint8_t*>(start), size);
  require(verifier.VerifyBuffer<Header>(nullptr),
          "the file is damaged: its .litertlm header is not a valid flatbuffer");
  return *flatbuffers::GetRoot<Header>(start);
}

std::string in_lower_case(const flatbuffers::String* stored) {
  std::string word = copy_of(stored);
  for (char& letter : word) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return word;
}

std::string role_of(const SectionObject& section) {
  for (const KeyValuePair* item : tables_of(section.list<KeyValuePair>(SectionObject::items))) {
    if (!item->holds_string() || in_lower_case(item->object<flatbuffers::String>(KeyValuePair::key)) != "model_type")
      continue;
    return in_lower_case(
        item->object<StringValue>(KeyValuePair::value)->object<flatbuffers::String>(StringValue::value));
  }
  return {};
}

}  // namespace

std::vector<Section> read_sections(std::span<const std::byte> file) {
  // The format starts each section on a multiple of 16 KiB. A model's tensors need only this much.
  constexpr uint64_t alignment = 64;
  const auto* metadata = verified_header(file).object<SectionMetadata>(Header::section_metadata);
  std::vector<Section> sections;
  for (const SectionObject* stored : tables_of(metadata->list<SectionObject>(SectionMetadata::objects))) {
    const auto begin = stored->number<uint64_t>(SectionObject::begin_offset);
    const auto end = stored->number<uint64_t>(SectionObject::end_offset);
    require(begin <= end && end <= file.size(),
            "the file is truncated or damaged: section {} runs from byte {} to byte {} of {}", sections.size(), begin,
            end, file.size());
    require(begin % alignment == 0, "the file is damaged: section {} starts at byte {}, which is not aligned",
            sections.size(), begin);
    sections.push_back({static_cast<SectionType>(stored->number<uint8_t>(SectionObject::data_type)), role_of(*stored),
                        file.subspan(begin, end - begin)});
  }
  return sections;
}

}  // namespace junco::litertlm
