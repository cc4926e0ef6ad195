#pragma once

#include <map>
#include <string>
#include <string_view>

namespace junco::serve {

/// The fields of a multipart/form-data body, which they point into. File names are ignored. Throws for any other body.
///
/// cpp-httplib has a parser too, but its older versions match a field's headers with a regular expression, which
/// overflows the stack on a long one, and refuse the unquoted names that .NET sends.
std::map<std::string, std::string_view> parse_form(std::string_view content_type, std::string_view body);

}  // namespace junco::serve
