#include "fuzz/flat_tree.h"

#include <flatbuffers/reflection.h>

#include <stdexcept>

#include "fuzz/target.h"

namespace junco::fuzz {
namespace {

using flatbuffers::Offset;
using reflection::Schema;

bool is_list(const Field& field) { return field.type->type()->base_type() == reflection::Vector; }

reflection::BaseType element_of(const Field& field) {
  return is_list(field) ? field.type->type()->element() : field.type->type()->base_type();
}

bool holds_tables(const Field& field) {
  return element_of(field) == reflection::Obj || element_of(field) == reflection::Union;
}

bool is_scalar(const Field& field) { return flatbuffers::IsScalar(field.type->type()->base_type()); }

/// The members of a field's union or enum.
const auto& members_of(const Schema& schema, const Field& field) {
  return *schema.enums()->Get(field.type->type()->index())->values();
}

const reflection::Object* object_of(const Schema& schema, const reflection::Type& type) {
  return type.index() < 0 ? nullptr : schema.objects()->Get(type.index());
}

/// The slot before a union's says which member it holds.
flatbuffers::voffset_t tag_slot(const Field& field) { return field.type->offset() - sizeof(flatbuffers::voffset_t); }

Table empty_table(const reflection::Object& type) {
  Table table{&type, {}};
  for (const reflection::Field* field : *type.fields()) {
    if (!field->deprecated() && field->type()->base_type() != reflection::UType) table.fields.push_back({field});
  }
  return table;
}

class Reader {
 public:
  Reader(const Schema& schema, std::string_view bytes)
      : schema_(schema), verifier_(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), 64, 10000) {}

  /// `link` is the place of an offset to the table.
  bool read(const uint8_t* link, const reflection::Object& type, std::vector<Table>& tables) {
    const auto* stored = reinterpret_cast<const flatbuffers::Table*>(follow(link));
    if (stored == nullptr || !stored->VerifyTableStart(verifier_)) return false;
    Table& table = tables.emplace_back(empty_table(type));
    return std::ranges::all_of(table.fields, [&](Field& field) { return read(*stored, field); }) &&
           verifier_.EndTable();
  }

 private:
  const uint8_t* follow(const uint8_t* link) const {
    const flatbuffers::uoffset_t offset = verifier_.VerifyOffset(link, 0);
    return offset == 0 ? nullptr : link + offset;
  }

  bool read(const flatbuffers::Table& stored, Field& field) {
    const uint8_t* place = stored.GetAddressOf(field.type->offset());
    if (place == nullptr) return true;
    if (element_of(field) == reflection::Union) {
      if (!stored.VerifyField<uint8_t>(verifier_, tag_slot(field), 1)) return false;
      const auto* member = members_of(schema_, field).LookupByKey(stored.GetField<uint8_t>(tag_slot(field), 0));
      const reflection::Object* type = member == nullptr ? nullptr : object_of(schema_, *member->union_type());
      return type == nullptr || read(place, *type, field.tables);
    }
    if (holds_tables(field) && !is_list(field))
      return read(place, *object_of(schema_, *field.type->type()), field.tables);
    size_t count = 1;
    if (!is_scalar(field)) {
      place = follow(place);
      if (place == nullptr || !verifier_.VerifyVectorOrString(place, field.width())) return false;
      count = flatbuffers::ReadScalar<flatbuffers::uoffset_t>(place);
      place += sizeof(flatbuffers::uoffset_t);
    } else if (!verifier_.VerifyFromPointer(place, field.width())) {
      return false;
    }
    if (!holds_tables(field)) field.bytes.assign(reinterpret_cast<const char*>(place), count * field.width());
    for (size_t i = 0; holds_tables(field) && i < count; ++i) {
      if (!read(place + i * field.width(), *object_of(schema_, *field.type->type()), field.tables)) return false;
    }
    return true;
  }

  const Schema& schema_;
  flatbuffers::Verifier verifier_;
};

class Writer {
 public:
  explicit Writer(const Schema& schema) : schema_(schema) { builder_.ForceDefaults(true); }

  std::string finish(const Table& root) {
    builder_.Finish(write(root), schema_.file_ident()->c_str());
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  Offset<void> write(const Table& table) {
    std::vector<Offset<void>> parts;
    parts.reserve(table.fields.size());
    for (const Field& field : table.fields) parts.push_back(write_part(field));
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (size_t position = 0; const Field& field : table.fields) {
      builder_.AddOffset(field.type->offset(), parts[position++]);
      if (is_scalar(field) && !field.bytes.empty()) {
        builder_.Align(field.width());
        builder_.PushBytes(reinterpret_cast<const uint8_t*>(field.bytes.data()), field.width());
        builder_.TrackField(field.type->offset(), builder_.GetSize());
      }
      if (element_of(field) != reflection::Union || field.tables.empty()) continue;
      for (const reflection::EnumVal* member : members_of(schema_, field)) {
        if (object_of(schema_, *member->union_type()) != field.tables[0].type) continue;
        builder_.AddElement<uint8_t>(tag_slot(field), member->value(), 0);
      }
    }
    return builder_.EndTable(start);
  }

  /// What lies outside the table, if anything does.
  Offset<void> write_part(const Field& field) {
    if (is_scalar(field) || (field.bytes.empty() && field.tables.empty())) return {};
    if (element_of(field) == reflection::String) return builder_.CreateString(field.bytes).Union();
    if (holds_tables(field)) {
      std::vector<Offset<void>> tables;
      tables.reserve(field.tables.size());
      for (const Table& table : field.tables) tables.push_back(write(table));
      return is_list(field) ? builder_.CreateVector(tables).Union() : tables[0];
    }
    const size_t count = field.bytes.size() / field.width();
    uint8_t* elements = nullptr;
    const flatbuffers::uoffset_t list = builder_.CreateUninitializedVector(count, field.width(), &elements);
    std::copy_n(field.bytes.data(), count * field.width(), elements);
    return list;
  }

  const Schema& schema_;
  flatbuffers::FlatBufferBuilder builder_;
};

void list_fields(Table& table, std::vector<Field*>& fields) {
  for (Field& field : table.fields) {
    fields.push_back(&field);
    for (Table& inner : field.tables) list_fields(inner, fields);
  }
}

}  // namespace

size_t Field::width() const {
  return element_of(*this) == reflection::String ? 1 : flatbuffers::GetTypeSize(element_of(*this));
}

std::vector<int64_t> Field::integers() const {
  std::vector<int64_t> numbers(bytes.size() / width());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = integer_at(bytes, width(), i);
  return numbers;
}

void Field::set(const std::vector<int64_t>& numbers) {
  bytes.clear();
  for (const int64_t number : numbers) bytes += bytes_of(number, width());
}

Field& Table::operator[](std::string_view name) {
  for (Field& field : fields) {
    if (field.type->name()->string_view() == name) return field;
  }
  throw std::invalid_argument("the schema has no field " + std::string(name));
}

FlatSchema::FlatSchema(const std::string& name) : bytes_(read_file(JUNCO_SCHEMAS "/" + name + ".bfbs")) {}

const Schema& FlatSchema::schema() const { return *reflection::GetSchema(bytes_.data()); }

Table FlatSchema::make(std::string_view name) const {
  for (const reflection::Object* object : *schema().objects()) {
    const std::string_view full = object->name()->string_view();
    if (full.substr(full.rfind('.') + 1) == name) return empty_table(*object);
  }
  throw std::invalid_argument("the schema has no table " + std::string(name));
}

std::optional<Table> FlatSchema::read(std::string_view bytes, std::string_view name) const {
  std::vector<Table> roots;
  if (!Reader(schema(), bytes).read(reinterpret_cast<const uint8_t*>(bytes.data()), *make(name).type, roots)) return {};
  return std::move(roots[0]);
}

std::string FlatSchema::write(const Table& root) const { return Writer(schema()).finish(root); }

void FlatSchema::change(Table& root, Table& donor, Choices& choices) const {
  std::vector<Field*> fields;
  list_fields(root, fields);
  if (fields.empty()) return;
  Field& field = *choices.among(fields);
  fields.clear();
  if (choices.one_in(5)) list_fields(donor, fields);
  std::erase_if(fields, [&](const Field* other) { return other->type != field.type; });
  if (!fields.empty()) {
    field = Field(*choices.among(fields));
  } else if (holds_tables(field)) {
    change_tables(field, choices);
  } else {
    change_numbers(field, choices);
  }
}

void FlatSchema::change_tables(Field& field, Choices& choices) const {
  std::vector<Table>& tables = field.tables;
  if (!tables.empty() && choices.one_in(3)) {
    tables.erase(tables.begin() + static_cast<ptrdiff_t>(choices.below(tables.size())));
  } else if (!tables.empty() && is_list(field)) {
    if (choices.one_in(2)) tables.push_back(Table(choices.among(tables)));
    if (choices.one_in(2)) std::swap(choices.among(tables), tables.back());
  } else {
    const reflection::Type* type = field.type->type();
    if (element_of(field) == reflection::Union) {
      const auto& members = members_of(schema(), field);
      type = members.Get(1 + choices.below(members.size() - 1))->union_type();
    }
    tables = {empty_table(*object_of(schema(), *type))};
  }
}

void FlatSchema::change_numbers(Field& field, Choices& choices) const {
  const size_t width = field.width();
  if (field.type->type()->index() >= 0 && is_scalar(field) && !choices.one_in(10)) {
    const auto& members = members_of(schema(), field);
    field.set({members.Get(choices.below(members.size()))->value()});
  } else if (!is_scalar(field) && choices.one_in(3)) {
    const size_t position = choices.below(field.bytes.size() / width + 1) * width;
    if (choices.one_in(2)) {
      field.bytes.insert(position, bytes_of(choices.below(4), width));
    } else {
      field.bytes.erase(position, choices.one_in(4) ? std::string::npos : width);
    }
  } else {
    choices.change_element(field.bytes, width, flatbuffers::IsFloat(element_of(field)));
  }
}

}  // namespace junco::fuzz
