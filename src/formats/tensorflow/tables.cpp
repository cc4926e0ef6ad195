#include "formats/tensorflow/tables.h"

#include <charconv>
#include <numeric>

#include "base/fail.h"
#include "base/resource_budget.h"
#include "base/strings.h"
#include "formats/companion_file.h"
#include "formats/tensorflow/freeze.h"
#include "formats/tensorflow/handles.h"
#include "formats/tensorflow/node_index.h"
#include "formats/tensorflow/node_reader.h"
#include "ops/control/control_flow.h"
#include "ops/elements.h"
#include "platform/numbers.h"
#include "platform/paths.h"

namespace junco::tensorflow {
namespace {

using TableNodes = std::map<int32_t, const FlatNode*>;

void find_tables(const FlatGraph& graph, TableNodes& tables) {
  for (const FlatNode& node : graph.nodes) {
    if (is_table(*node.definition)) tables.emplace(*node.definition->handle, &node);
    for (const auto& body : node.bodies) find_tables(*body, tables);
  }
}

/// For each table, the nodes that may write it.
std::map<int32_t, std::vector<int>> table_writers(const FlatGraph& graph) {
  std::map<int32_t, std::vector<int>> writers;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const FlatNode& node = graph.nodes[index];
    if (!has_side_effect(node)) continue;
    TableNodes tables;
    for (const auto& body : node.bodies) find_tables(*body, tables);
    const NodeDef* target = node.inputs.empty() ? nullptr : graph.nodes[node.inputs[0].node].definition.get();
    if (target != nullptr && is_table(*target)) tables.emplace(*target->handle, nullptr);
    for (const auto& [table, unused] : tables) writers[table].push_back(index);
  }
  return writers;
}

Endpoint append_constant(FlatGraph& graph, const Value& value) {
  graph.nodes.push_back({"contents", std::make_shared<const NodeDef>(constant_node("", value))});
  return {static_cast<int>(graph.nodes.size()) - 1};
}

// Special values of `key_index` and `value_index`, which are otherwise column numbers.
constexpr int64_t whole_line = -2;
constexpr int64_t line_number = -1;

/// As in TensorFlow, carriage returns are dropped.
std::vector<std::string> lines_of(std::string_view rest, int64_t count) {
  std::vector<std::string> lines;
  while (!rest.empty() && std::ssize(lines) != count) {
    const size_t end = std::min(rest.find('\n'), rest.size());
    ResourceBudget::spend(static_cast<double>(sizeof(std::string) + end));
    std::string line(rest.substr(0, end));
    std::erase(line, '\r');
    require(!line.empty(), "line {} is empty", lines.size() + 1);
    lines.push_back(std::move(line));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  require(count < 0 || std::ssize(lines) == count, "it has {} lines, but the model needs {}", lines.size(), count);
  return lines;
}

std::string_view field_of(std::string_view line, int64_t column, char delimiter) {
  if (column == whole_line) return line;
  for (int64_t skipped = 0; skipped < column; ++skipped) {
    const size_t end = line.find(delimiter);
    require(end != std::string_view::npos, "it has {} columns, but the model needs {}", skipped + 1, column + 1);
    line.remove_prefix(end + 1);
  }
  return line.substr(0, line.find(delimiter));
}

template <typename T>
T number_in(std::string_view field) {
  const size_t start = std::min(field.find_first_not_of(" \t+"), field.size());
  const std::string_view digits = field.substr(start, field.find_last_not_of(" \t") + 1 - start);
  if constexpr (std::floating_point<T>) {
    if (const std::optional<double> number = parse_double(digits)) return *number;
  } else {
    T number{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error == std::errc() && end == digits.data() + digits.size()) return number;
  }
  fail(ErrorCategory::invalid_model, "'{}' is not a valid {}", field, dtype_of<T>());
}

Value column_of(const std::vector<std::string>& lines, int64_t column, DType dtype, const AttributeReader& in) {
  const std::string delimiter = in.string_attr("delimiter", "\t");
  require(delimiter.size() == 1 && column >= whole_line,
          "the model asks for column {} with the delimiter '{}', which is not valid", column, delimiter);
  const int64_t offset = in.int_attr("offset", 0);
  const Shape shape{std::ssize(lines)};
  const auto each = [&](const auto& convert) {
    std::vector<decltype(convert(""))> elements;
    elements.reserve(lines.size());
    for (const std::string& line : lines) {
      elements.push_back(with_context([&] { return text("line {}", elements.size() + 1); },
                                      [&] { return convert(field_of(line, column, delimiter[0])); }));
    }
    return elements;
  };
  if (column == line_number) {
    require(dtype == DType::int64, "a table of {} cannot hold line numbers, which are int64", dtype);
    std::vector<int64_t> numbers(lines.size());
    std::iota(numbers.begin(), numbers.end(), offset);
    return constant_of({dtype}, shape, numbers.data());
  }
  if (dtype == DType::string)
    return {{dtype}, shape, string_constant(each([](std::string_view field) { return std::string(field); }))};
  if (is_floating(dtype)) return constant_of({dtype}, shape, each(number_in<double>).data());
  if (dtype == DType::int64) return constant_of({dtype}, shape, each(number_in<int64_t>).data());
  require_support(dtype == DType::int32, "it cannot be read as {}", dtype);
  // TensorFlow adds the offset to fields of this type alone.
  return constant_of({dtype}, shape,
                     each([&](std::string_view field) { return number_in<int32_t>(field) + offset; }).data());
}

/// The keys and the values that `reader`, an InitializeTableFromTextFile, takes from a file for `table`.
std::pair<Value, Value> parse_vocabulary(std::span<const std::byte> file, const NodeDef& reader, const NodeDef& table) {
  const AttributeReader in{reader};
  const AttributeReader types{table};
  const std::vector<std::string> lines =
      lines_of({reinterpret_cast<const char*>(file.data()), file.size()}, in.int_attr("vocab_size", -1));
  return {column_of(lines, in.int_attr("key_index"), types.type_attr("key_dtype"), in),
          column_of(lines, in.int_attr("value_index"), types.type_attr("value_dtype"), in)};
}

}  // namespace

void TableInitializer::add_to(ImportedGraph& imported, const FlatGraph& flat) {
  TableNodes tables;
  find_tables(flat, tables);
  if (tables.empty()) return;
  const std::map<int32_t, std::vector<int>> own_writers = table_writers(flat);
  std::vector<Node> calls;
  for (const auto& entry : tables) {
    const FlatNode& table = *entry.second;
    const auto initializer =
        with_context([&] { return text("table '{}'", table.name); }, [&] { return initializer_of(entry.first); });
    require(initializer || table.definition->op.starts_with("Mutable") || own_writers.contains(entry.first),
            "nothing fills the table '{}'; export the model with the tables' initializer, and keep that op when you "
            "freeze it",
            table.name);
    if (!initializer) continue;
    const Origin origin{static_cast<int>(imported.nodes.size()), "InitializeTableV2"};
    imported.nodes.push_back({origin.name, {}, {}});
    calls.push_back({std::make_shared<CallOnce>(initializer), {}, {}, origin});
  }
  imported.graph.nodes.insert(imported.graph.nodes.begin(), calls.begin(), calls.end());
}

/// Signatures share the subgraph, so that engines which share their tables fill them once.
std::shared_ptr<const Graph> TableInitializer::initializer_of(int32_t table) {
  if (!setup_) {
    std::vector<std::string> targets;
    for (const std::string& op : source_.ops) {
      if (!op.empty()) targets.push_back(text("^{}", TensorName(op).node));
    }
    setup_ = flatten(graph_, {}, targets, budget_);
    writers_ = table_writers(*setup_);
  }
  if (!writers_.contains(table)) return nullptr;
  std::shared_ptr<const Graph>& initializer = initializers_[table];
  if (!initializer)
    initializer = std::make_shared<const Graph>(lower_body(extract_subgraph(writers_.at(table)), {}, false));
  return initializer;
}

/// The writers and what they need, with constants in place of what they would read from files.
FlatGraph TableInitializer::extract_subgraph(const std::vector<int>& writers) const {
  std::set<int> needed;
  for (std::vector<int> pending = writers; !pending.empty();) {
    const int index = pending.back();
    pending.pop_back();
    if (!needed.insert(index).second) continue;
    for (const Endpoint input : setup_->nodes[index].inputs) {
      if (!restored_key(*setup_, input)) pending.push_back(input.node);
    }
  }
  FlatGraph slice;
  std::map<int, int> positions;
  for (const int index : needed) {
    FlatNode node = setup_->nodes[index];
    // Any number of tables may need the same nodes.
    ResourceBudget::spend(static_cast<double>(node.name.size() + (1 + node.inputs.size()) * sizeof(Value)));
    for (Endpoint& input : node.inputs) {
      const std::optional<std::string_view> key = restored_key(*setup_, input);
      input = key ? append_constant(slice, saved_value(source_.variables, std::string(*key)))
                  : Endpoint{positions.at(input.node), input.output};
    }
    if (node.definition->op.starts_with("InitializeTableFromTextFile")) read_vocabulary(node, slice);
    positions[index] = static_cast<int>(slice.nodes.size());
    slice.nodes.push_back(std::move(node));
  }
  return slice;
}

void TableInitializer::read_vocabulary(FlatNode& node, FlatGraph& slice) const {
  const Value* path = node.inputs.size() == 2 ? value_if_constant(slice.nodes[node.inputs[1].node]) : nullptr;
  require_support(path != nullptr && path->dtype() == DType::string && path->shape.elements() == 1,
                  "the name of its vocabulary file is not a constant");
  // Only the file's name is used, since the path is one on the machine that exported the model.
  const std::string_view written = view_of(*path->data<StringRef>());
  const std::filesystem::path name = source_.assets / path_from_utf8(written.substr(written.find_last_of("/\\") + 1));
  const FileBytes file = map_companion(source_.model, name, "vocabulary");
  const NodeDef& table = *slice.nodes[node.inputs[0].node].definition;
  const auto [keys, values] = with_context([&] { return to_utf8(name); },
                                           [&] { return parse_vocabulary(file.span(), *node.definition, table); });
  node.definition = make_definition("InitializeTableV2");
  node.inputs = {node.inputs[0], append_constant(slice, keys), append_constant(slice, values)};
}

}  // namespace junco::tensorflow
