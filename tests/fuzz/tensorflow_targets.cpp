// A SavedModel's input is a message of saved_model.pb (1) and of its variables (2). A variable has a key (1), fields
// for its entry in the index (2), and numbers (3) or one string (4). The bundle is written from those, so that it
// passes its checksums, even after its rows are changed by the positions and bytes in field 3.

#include <bit>
#include <map>

#include "fuzz/exercise.h"
#include "fuzz/target.h"
#include "fuzz/wire_tree.h"

namespace junco::fuzz {
namespace {

std::string stored_checksum(const std::string& bytes) {
  constexpr uint32_t castagnoli = 0x82f63b78;
  return bytes_of(std::rotr(checksum_of(bytes, castagnoli), 15) + 0xa282ead8U, sizeof(uint32_t));
}

using Rows = std::map<std::string, std::string>;

/// A LevelDB table with one block of rows. Each three bytes of `damage` are a position, counted over all blocks, and
/// the byte to put there.
std::string table_of(const Rows& rows, std::string_view damage) {
  std::string table;
  const auto add_block = [&](const Rows& own) {
    std::string block;
    for (const auto& [key, value] : own)
      block.append(varint_of(0) + varint_of(key.size()) + varint_of(value.size())).append(key).append(value);
    block += bytes_of(0, 4) + bytes_of(1, 4);
    const std::string handle = varint_of(table.size()) + varint_of(block.size());
    block += '\0';
    for (size_t at = 0; at + 3 <= damage.size(); at += 3) {
      const size_t position = static_cast<uint16_t>(integer_at(damage.substr(at), 2, 0)) - table.size();
      if (position < block.size()) block[position] = damage[at + 2];
    }
    table += block + stored_checksum(block);
    return handle;
  };
  const std::string rows_handle = add_block(rows);
  std::string footer = add_block({});
  footer += add_block({{"\xff", rows_handle}});
  footer.resize(40);
  return table + footer + bytes_of(0xdb4775248b80fb57, 8);
}

void run_saved_model(const std::string& input) {
  const Message parts = read_message(input);
  Rows rows{{"", write_message({{1, Entry::varint, varint_of(1)}})}};
  std::string shard;
  for (const Entry& part : parts) {
    if (part.number != 2) continue;
    const Message variable = read_message(part.bytes);
    std::string bytes = part_of(variable, 3);
    std::string checked = bytes;
    if (const std::string string = part_of(variable, 4); !string.empty()) {
      const std::string length = bytes_of(string.size(), 4);
      const std::string rest = stored_checksum(length) + string;
      bytes = varint_of(string.size()) + rest;
      checked = length + rest;
    }
    // The later of two fields holds, so the input can still give its own.
    rows[part_of(variable, 1)] = write_message({{4, Entry::varint, varint_of(shard.size())},
                                                {5, Entry::varint, varint_of(bytes.size())},
                                                {6, Entry::fixed32, stored_checksum(checked)}}) +
                                 part_of(variable, 2);
    shard += bytes;
  }
  write_temporary("saved/variables/variables.index", table_of(rows, part_of(parts, 3)));
  write_temporary("saved/variables/variables.data-00000-of-00001", shard);
  exercise(
      Model::load(write_temporary("saved/saved_model.pb", part_of(parts, 1)), LoadOptions{.limits = tight_limits}));
}

/// Most fields of a SavedModel are in its graph, so the variables are given a share of their own.
std::string change_saved_model(const std::string& input, const std::string& donor, Choices& choices) {
  Message parts = read_message(input);
  if (parts.empty() || !choices.one_in(4)) return change_message(input, donor, choices);
  if (choices.one_in(4)) {
    parts.push_back({3, Entry::delimited, bytes_of(choices.below(256), 2) + bytes_of(choices.integer(0), 1)});
  } else {
    std::string& part = choices.among(parts).bytes;
    part = change_message(part, part, choices);
  }
  return write_message(parts);
}

void run_graph(const std::string& input) {
  exercise(Model::load(std::as_bytes(std::span(input)), "input.pb", {.limits = tight_limits}));
}

std::string change_graph(const std::string& input, const std::string& donor, Choices& choices) {
  return change_message(input, donor, choices);
}

}  // namespace

std::vector<Target> tensorflow_targets() {
  return {{"graph_def", run_graph, change_graph}, {"saved_model", run_saved_model, change_saved_model}};
}

}  // namespace junco::fuzz
