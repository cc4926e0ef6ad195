#pragma once

// Protocol buffers' wire format. It also holds lists of seeds, and the parts of inputs that are several files.

#include <vector>

#include "fuzz/choices.h"

namespace junco::fuzz {

/// A field of a message, with its contents as they are stored.
struct Entry {
  enum Kind { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  uint64_t number = 0;
  Kind kind = delimited;
  std::string bytes;
};

using Message = std::vector<Entry>;

std::string varint_of(uint64_t number);

/// Empty unless the bytes are a message.
Message read_message(std::string_view bytes);
std::string write_message(const Message& message);

/// The contents of the first field with that number; empty if there is none.
std::string part_of(const Message& message, uint64_t number);

/// Changes one field at any depth. Without a schema, fields are alike if the same numbers lead to them, which lets an
/// op, an input or an attribute be swapped for another of the same message or of `donor`.
std::string change_message(std::string_view bytes, std::string_view donor, Choices& choices);

}  // namespace junco::fuzz
