#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace junco::litertlm {

constexpr std::string_view magic = "LITERTLM";

/// The values of the schema's `AnySectionDataType` that Junco has a use for.
enum class SectionType : uint8_t { model = 3, weights = 7 };

struct Section {
  SectionType type;
  std::string role;  ///< Its item `model_type` in lower case, such as "tf_lite_embedder"; empty if it has none.
  std::span<const std::byte> bytes;
};

/// Verifies a bundle's header, and returns the sections that it lists.
std::vector<Section> read_sections(std::span<const std::byte> file);

}  // namespace junco::litertlm
