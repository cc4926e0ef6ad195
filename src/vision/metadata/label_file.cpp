#include "vision/metadata/label_file.h"

#include <yaml-cpp/yaml.h>

#include <charconv>
#include <functional>
#include <iomanip>
#include <optional>
#include <sstream>

#include "base/fail.h"
#include "base/file_bytes.h"
#include "base/resource_budget.h"
#include "platform/paths.h"
#include "vision/metadata/text_encoding.h"
#include "vision/metadata/yaml.h"

namespace junco::vision {
namespace {

using Lines = std::vector<std::string>;

constexpr const char* blanks = " \t";

template <typename... Arguments>
[[noreturn]] void refuse(fmt::string_view pattern, const Arguments&... arguments) {
  fail(ErrorCategory::invalid_argument, pattern, arguments...);
}

std::string as_utf8(const std::string& bytes, const std::string& origin) {
  const std::optional<std::string> result = decode_text(bytes);
  if (!result || result->find('\0') != std::string::npos) refuse("{} is not UTF-8 text; save it as UTF-8", origin);
  return *result;
}

std::string trimmed(const std::string& line) {
  const size_t first = line.find_first_not_of(blanks);
  return first == std::string::npos ? "" : line.substr(first, line.find_last_not_of(blanks) + 1 - first);
}

Lines lines_of(const std::string& source) {
  Lines lines;
  for (size_t at = 0; at < source.size();) {
    const size_t end = std::min(source.find_first_of("\r\n", at), source.size());
    lines.push_back(source.substr(at, end - at));
    at = end + (source.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  while (!lines.empty() && trimmed(lines.back()).empty()) lines.pop_back();
  return lines;
}

/// Splits a line of CSV. A field in double quotes may hold the separator, and doubles its own quotes.
Lines fields_of(const std::string& line, char separator) {
  Lines fields(1);
  bool quoted = false;
  bool is_blank = true;  // The last field, so far.
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '"' && quoted && line[at + 1] == '"') {
      fields.back() += line[at++];
      is_blank = false;
    } else if (line[at] == '"' && (quoted || is_blank)) {
      quoted = !quoted;
    } else if (line[at] == separator && !quoted) {
      fields.emplace_back();
      is_blank = true;
    } else {
      fields.back() += line[at];
      is_blank = is_blank && (line[at] == ' ' || line[at] == '\t');
    }
  }
  for (std::string& field : fields) field = trimmed(field);
  return fields;
}

/// Strips enclosing quotes, and the trailing separators of a spreadsheet's empty cells.
std::string name_of(std::string rest, char separator = '\0') {
  while (!rest.empty() && rest.back() == separator) rest.pop_back();
  rest = trimmed(rest);
  return rest.size() > 1 && rest.front() == '"' && rest.back() == '"' ? fields_of(rest, '\0')[0] : rest;
}

std::optional<int> id_of(const std::string& field) {
  int id = 0;
  const char* end = field.data() + field.size();
  const auto [stop, error] = std::from_chars(field.data(), end, id);
  // pandas writes a column of whole numbers with a point if any cell is empty.
  return error == std::errc() && (stop == end || std::string_view(stop, end) == ".0") && id >= 0 ? std::optional(id)
                                                                                                 : std::nullopt;
}

/// The position of `field` among `headings`, whatever its case and spacing; their count if it is not one.
size_t heading_rank(const std::string& field, std::initializer_list<std::string_view> headings) {
  std::string letters;
  for (const unsigned char character : field) {
    if (character != ' ' && character != '_' && character != '-') letters += static_cast<char>(std::tolower(character));
  }
  return std::ranges::find(headings, letters) - headings.begin();
}

// The best first.
const std::initializer_list<std::string_view> name_headings{"displayname",  "name",    "classname", "labelname",
                                                            "categoryname", "names",   "label",     "labels",
                                                            "class",        "classes", "category"};
const std::initializer_list<std::string_view> id_headings{"id",  "index", "classid", "labelid", "categoryid",
                                                          "idx", "#",     "",        "class",   "label"};

/// How the lines of a file hold ids and names.
struct Table {
  char separator = ' ';
  size_t first_line = 0;
  size_t id_column = 0;
  std::optional<size_t> name_column = {};  ///< Or else all that follows the id.

  std::optional<std::pair<int, std::string>> read(const std::string& line) const {
    const Lines fields = fields_of(line, separator);
    if (fields.size() <= std::max(id_column, name_column.value_or(1))) return std::nullopt;
    const std::optional<int> id = id_of(fields[id_column]);
    if (!id) return std::nullopt;
    return std::pair(*id,
                     name_column ? fields[*name_column] : name_of(line.substr(line.find(separator) + 1), separator));
  }
};

constexpr std::array separators{',', ';', '\t', ':', '|', ' '};

/// A header may come after a title.
std::optional<Table> table_with_header(const Lines& lines) {
  constexpr size_t max_title_lines = 8;
  for (size_t number = 0; number < std::min(lines.size(), max_title_lines); ++number) {
    for (const char separator : separators) {
      Lines fields = fields_of(separator == ' ' ? trimmed(lines[number]) : lines[number], separator);
      while (!fields.empty() && fields.back().empty()) fields.pop_back();
      if (fields.size() < 2 || id_of(fields[0])) continue;
      const auto best = [&](std::initializer_list<std::string_view> headings) {
        const auto rank = [&](const std::string& field) { return heading_rank(field, headings); };
        const auto found = std::ranges::min_element(fields, {}, rank);
        return rank(*found) < headings.size() ? std::optional<size_t>(found - fields.begin()) : std::nullopt;
      };
      const std::optional<size_t> name = best(name_headings);
      if (!name || (separator == ' ' && is_name_heading(lines[number]))) continue;
      fields[*name].assign(1, '?');
      const std::optional<size_t> id = best(id_headings);
      if (id) return Table{separator, number + 1, *id, fields.size() == 2 && *id == 0 ? std::nullopt : name};
    }
  }
  return std::nullopt;
}

bool is_filler(const std::string& line) {
  return line.find_first_not_of(" \t,;") == std::string::npos || line[0] == '#';
}

bool has_odd_quotes(const std::string& line) { return std::ranges::count(line, '"') % 2 == 1; }

/// Fills `entries`. Returns what is wrong with the first bad line, or an empty string.
std::string read_table(const Lines& lines, const Table& table, std::map<int, std::string>& entries) {
  std::string problem;
  for (size_t number = table.first_line; number < lines.size(); ++number) {
    if (is_filler(lines[number])) continue;
    std::string record = table.separator == ' ' ? trimmed(lines[number]) : lines[number];
    // A quoted cell may hold line ends.
    const bool opens_cell =
        table.separator != ' ' && record.find(std::string{table.separator, '"'}) != std::string::npos;
    for (bool is_open = opens_cell && has_odd_quotes(record); is_open; is_open = !has_odd_quotes(lines[number])) {
      if (++number == lines.size()) return "a quote is never closed";
      record.append(1, '\n').append(lines[number]);
    }
    const auto entry = table.read(record);
    const bool is_new = entry && (entries.insert(*entry).second || entries[entry->first] == entry->second);
    if (is_new || !problem.empty()) continue;
    problem = entry ? text("line {} has id {} again", number + 1, entry->first)
                    : text("line {} has no id and name: {}", number + 1, lines[number]);
  }
  return problem;
}

LabelFile parse_lines(const Lines& lines, const std::string& origin) {
  LabelFile file{.origin = origin};
  if (const std::optional<Table> table = table_with_header(lines)) {
    const std::string problem = read_table(lines, *table, file.by_id);
    if (!problem.empty()) refuse("{}: {}", origin, problem);
    return file;
  }
  for (const std::string& line : lines) file.lines.push_back(name_of(line));
  const auto filled = std::ranges::count_if(lines, std::not_fn(is_filler));
  for (const char separator : separators) {
    // An unrecognised header is a first line without an id.
    for (const size_t first_line : {0, 1}) {
      std::map<int, std::string> entries;
      const std::string problem = read_table(lines, {separator, first_line}, entries);
      const bool has_header = lines[0].find(separator) != std::string::npos && separator != ' ';
      if (problem.empty() && !entries.empty() && (first_line == 0 || has_header)) {
        file.by_id = std::move(entries);
        return file;
      }
      // Nearly all lines have ids. They are read as plain names only if their count fits the model.
      if (first_line == 1 && entries.size() > 3 && (std::ssize(entries) + 1) * 4 >= filled * 3) {
        entries.clear();
        file.problem = read_table(lines, {separator}, entries);
        return file;
      }
    }
  }
  return file;
}

/// The next word, quoted string or mark of protobuf's text format; nothing at the end.
std::optional<std::string> next_token(std::istream& stream) {
  std::string token;
  while ((stream >> std::ws).peek() == '#') std::getline(stream, token);
  token.clear();
  const int first = stream.peek();
  const auto in_word = [](int character) { return std::isalnum(character) != 0 || character == '_'; };
  if (first == EOF) return std::nullopt;
  if (first == '"' || first == '\'') {
    stream >> std::quoted(token, static_cast<char>(first));
    return token.insert(0, 1, '"');
  }
  do {
    token += static_cast<char>(stream.get());
  } while (in_word(first) && in_word(stream.peek()));
  return token;
}

/// The Object Detection API's `item { id: 1 name: "/m/01g317" display_name: "person" }`.
LabelFile parse_label_map(const std::string& source, const std::string& origin) {
  LabelFile file{.origin = origin, .counts_from_one = true};
  std::istringstream stream(source);
  std::map<std::string, std::string> item;
  std::string key;
  int depth = 0;
  while (const std::optional<std::string> token = next_token(stream)) {
    if (*token == ":" || *token == "," || *token == ";") continue;
    if (*token == "{") {
      ++depth;
      key.clear();
    } else if (*token == "}" && --depth == 0) {
      const std::optional<int> id = id_of(item["id"]);
      const std::string& name = item[item.contains("display_name") ? "display_name" : "name"];
      if (!id || name.empty()) refuse("{}: item {} lacks an id or a name", origin, file.by_id.size() + 1);
      file.by_id[*id] = name.substr(name[0] == '"' ? 1 : 0);
      item.clear();
    } else if (depth == 1 && *token != "}") {
      key.empty() ? void(key = *token) : void(item[std::exchange(key, "")] = *token);
    }
  }
  if (depth != 0) refuse("{}: its braces do not match", origin);
  return file;
}

bool is_label_map(const std::string& source) {
  std::istringstream stream(source);
  if (next_token(stream) != "item") return false;
  const std::optional<std::string> mark = next_token(stream);
  return (mark == ":" ? next_token(stream) : mark) == "{";
}

/// A list or a mapping in JSON or Python, or the `names:` of a YOLO data set.
std::optional<LabelFile> parse_structured(const std::string& source, const Lines& lines, const std::string& origin) {
  const char first = source[source.find_first_not_of(" \t\r\n")];
  const char last = source[source.find_last_not_of(" \t\r\n")];
  const bool has_names = std::ranges::any_of(lines, [](const std::string& line) { return line.starts_with("names:"); });
  if (!has_names && first != '{' && (first != '[' || last != ']')) return std::nullopt;
  try {
    const YAML::Node root = parse_yaml(source);
    return labels_of(root.IsMap() && root["names"] ? root["names"] : root, origin);
  } catch (const YAML::Exception& error) {
    refuse("{} is not a list of names or a mapping from ids to names: {}", origin, error.what());
  }
}

}  // namespace

bool is_name_heading(const std::string& field) { return heading_rank(field, name_headings) < name_headings.size(); }

LabelFile parse_labels(const std::string& bytes, const std::string& origin) {
  const std::string source = as_utf8(bytes, origin);
  const Lines lines = lines_of(source);
  LabelFile file;
  if (is_label_map(source)) {
    file = parse_label_map(source, origin);
  } else if (!lines.empty()) {
    std::optional<LabelFile> structured = parse_structured(source, lines, origin);
    file = structured ? *std::move(structured) : parse_lines(lines, origin);
  }
  if (file.size() == 0) refuse("{} holds no names", origin);
  return file;
}

LabelFile read_labels(const std::filesystem::path& path) {
  const FileBytes file = FileBytes::map(path);
  return ResourceBudget().build([&] {
    ResourceBudget::add_file(file.span().size());
    return parse_labels({reinterpret_cast<const char*>(file.span().data()), file.span().size()}, to_utf8(path));
  });
}

}  // namespace junco::vision
