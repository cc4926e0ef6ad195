#include "serve/multipart.h"

#include <algorithm>

#include "base/fail.h"

namespace junco::serve {
namespace {

constexpr size_t max_fields = 32;
constexpr size_t longest_boundary = 70;
constexpr size_t longest_field_head = 4096;
constexpr std::string_view line_end = "\r\n";

bool starts_with_any_case(std::string_view line, std::string_view lower) {
  const auto to_lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return std::ranges::equal(line.substr(0, lower.size()), lower, {}, to_lower);
}

/// The value in `header` of a parameter such as "name=", with or without quotes; empty if it has none.
std::string_view parameter_of(std::string_view header, std::string_view name) {
  bool is_quoted = false;
  for (size_t at = 0; at < header.size(); ++at) {
    if (header[at] == '"') is_quoted = !is_quoted;
    if (header[at] != ';' || is_quoted) continue;
    std::string_view rest = header.substr(std::min(header.find_first_not_of(" \t", at + 1), header.size()));
    if (!starts_with_any_case(rest, name)) continue;
    rest.remove_prefix(name.size());
    return rest.starts_with('"') ? rest.substr(1, rest.find('"', 1) - 1) : rest.substr(0, rest.find_first_of("; \t"));
  }
  return {};
}

std::string_view field_name(std::string_view head) {
  while (!head.empty()) {
    const std::string_view line = head.substr(0, head.find(line_end));
    if (starts_with_any_case(line, "content-disposition:")) return parameter_of(line, "name=");
    head.remove_prefix(std::min(line.size() + line_end.size(), head.size()));
  }
  return {};
}

}  // namespace

std::map<std::string, std::string_view> parse_form(std::string_view content_type, std::string_view body) {
  const std::string_view boundary = parameter_of(content_type, "boundary=");
  require_argument(starts_with_any_case(content_type, "multipart/form-data") && !boundary.empty() &&
                       boundary.size() <= longest_boundary,
                   "the request must be multipart/form-data, with the picture in the field 'image'");
  const std::string delimiter = text("\r\n--{}", boundary);
  const std::string_view opening = std::string_view(delimiter).substr(line_end.size());
  const size_t first = body.find(opening);
  require_argument(first != std::string_view::npos, "the form does not have the boundary that its Content-Type names");
  body.remove_prefix(first + opening.size());

  std::map<std::string, std::string_view> fields;
  for (size_t count = 0; !body.starts_with("--"); ++count) {
    require_argument(count < max_fields, "the form has more than {} fields", max_fields);
    const size_t head = body.substr(0, longest_field_head).find("\r\n\r\n");
    const size_t end = body.find(delimiter);
    require_argument(end != std::string_view::npos, "the form is cut short");
    require_argument(head < end, "a field of the form has no headers, or more than {} bytes of them",
                     longest_field_head);
    const size_t start = std::min(head + 2 * line_end.size(), end);
    fields.emplace(field_name(body.substr(0, head)), body.substr(start, end - start));
    body.remove_prefix(end + delimiter.size());
  }
  return fields;
}

}  // namespace junco::serve
