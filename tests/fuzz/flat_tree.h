#pragma once

// A flatbuffer as a tree that can be changed in any way and still be written as a sound one.

#include <optional>
#include <vector>

#include "fuzz/choices.h"

namespace reflection {
struct Field;
struct Object;
struct Schema;
}  // namespace reflection

namespace junco::fuzz {

struct Table;

/// A scalar is kept as a list of one, or of none if it is absent, and so is a table.
struct Field {
  const reflection::Field* type = nullptr;
  std::string bytes = {};  ///< Of numbers or characters.
  std::vector<Table> tables;

  size_t width() const;
  int64_t integer() const { return integer_at(bytes, width(), 0); }
  std::vector<int64_t> integers() const;
  void set(const std::vector<int64_t>& numbers);
};

struct Table {
  const reflection::Object* type = nullptr;
  std::vector<Field> fields;

  Field& operator[](std::string_view name);
};

class FlatSchema {
 public:
  /// Reads NAME.bfbs from the build.
  explicit FlatSchema(const std::string& name);

  /// With every field absent. `name` is that of a table, without its namespace.
  Table make(std::string_view name) const;

  /// Nothing unless the bytes hold a sound table of that name.
  std::optional<Table> read(std::string_view bytes, std::string_view name) const;
  std::string write(const Table& root) const;

  /// Changes one field anywhere under `root`, at times to the like field of `donor`.
  void change(Table& root, Table& donor, Choices& choices) const;

 private:
  const reflection::Schema& schema() const;
  void change_tables(Field& field, Choices& choices) const;
  void change_numbers(Field& field, Choices& choices) const;

  std::string bytes_;
};

}  // namespace junco::fuzz
