#include "formats/companion_file.h"

#include <algorithm>

#include "base/fail.h"
#include "base/resource_budget.h"
#include "platform/paths.h"

namespace junco {
namespace {

bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

FileBytes map_companion(const std::filesystem::path& model, const std::filesystem::path& name, std::string_view role) {
  namespace fs = std::filesystem;
  require(!model.empty(), "the file '{}' holds its {}; load the model from its path, so that the file can be found",
          to_utf8(name), role);
  const std::string outside =
      text("the file '{}', which holds its {}, lies outside the model's folder", to_utf8(name), role);
  require(name.is_relative() && !is_inside(name.lexically_normal(), ".."), "{}", outside);
  std::error_code error;
  const fs::path folder = fs::absolute(model, error).parent_path();
  const fs::path file = fs::canonical(folder / name, error);
  if (error) {
    fail(ErrorCategory::io, "cannot open the file '{}', which holds its {}: {}; put it in the model's folder",
         to_utf8(name), role, error.message());
  }
  // In a download cache, the model and its companions are symbolic links to files that share another folder.
  require(
      is_inside(file, fs::canonical(folder, error)) || file.parent_path() == fs::canonical(model, error).parent_path(),
      "{}; put a copy in place of the link", outside);
  FileBytes bytes = FileBytes::map(model.parent_path() / name);
  ResourceBudget::add_file(bytes.span().size());
  return bytes;
}

}  // namespace junco
