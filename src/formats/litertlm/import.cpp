#include "formats/litertlm/import.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/litertlm/header.h"
#include "formats/tflite/import.h"

namespace junco::litertlm {
namespace {

constexpr std::string_view language_role = "tf_lite_prefill_decode";

/// As in LiteRT-LM, a section that names no role belongs to the language model.
std::string_view role_or_default(const Section& section) {
  return section.role.empty() ? language_role : std::string_view(section.role);
}

std::vector<Section> sections_of_type(std::vector<Section> sections, SectionType type) {
  std::erase_if(sections, [&](const Section& section) { return section.type != type; });
  return sections;
}

/// The language model, or else the only model.
Section choose_model(const std::vector<Section>& sections) {
  const std::vector<Section> models = sections_of_type(sections, SectionType::model);
  require(!models.empty(), "the bundle holds no .tflite model");
  if (models.size() == 1) return models[0];
  const auto count = std::ranges::count(models, language_role, role_or_default);
  if (count == 1) return *std::ranges::find(models, language_role, role_or_default);

  constexpr size_t most_listed = 16;
  std::vector<std::string_view> roles(std::min(models.size(), most_listed));
  std::ranges::transform(std::span(models).first(roles.size()), roles.begin(), role_or_default);
  fail(ErrorCategory::unsupported,
       "the bundle holds {} models ({}), and {} of them is a language model; unpack it with "
       "`litert-lm-peek --litertlm_file FILE --dump_files_dir FOLDER`, and load the model that you want",
       models.size(), join(roles), count == 0 ? "none" : "more than one");
}

}  // namespace

bool has_magic(std::span<const std::byte> bytes) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()).starts_with(magic);
}

Imported import_model(const FileBytes& file, const std::filesystem::path& path, const LoadOptions& options) {
  const std::vector<Section> sections = read_sections(file.span());
  const Section model = choose_model(sections);
  std::map<std::filesystem::path, FileBytes> weights;
  for (const Section& section : sections_of_type(sections, SectionType::weights)) {
    if (role_or_default(section) != role_or_default(model)) continue;
    require(weights.empty(), "the bundle holds more than one section of weights for its model");
    weights.emplace("tflite_weights", file.part(section.bytes));  // LiteRT-LM's name for them.
  }
  return with_context([&] { return text("its model {}", role_or_default(model)); },
                      [&] { return tflite::import_with_weights(file.part(model.bytes), weights, path, options); });
}

std::span<const std::byte> tflite_part(std::span<const std::byte> bytes) {
  return has_magic(bytes) ? choose_model(read_sections(bytes)).bytes : bytes;
}

}  // namespace junco::litertlm
