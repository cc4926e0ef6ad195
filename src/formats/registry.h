#pragma once

// The model formats that Junco knows. To add one, give it a folder here and a row in registry.cpp.

#include <array>
#include <filesystem>
#include <optional>

#include "base/file_bytes.h"
#include "formats/exported.h"
#include "formats/imported.h"

namespace junco {

struct Format {
  std::string_view name;                       ///< As `Model::format` returns it, unless it holds another format.
  std::array<std::string_view, 2> file_names;  ///< Whole names, or extensions with their dot.

  /// Checks the magic number, if the format has one. That alone then decides, whatever the file is called.
  bool (*has_magic)(std::span<const std::byte> bytes) = nullptr;

  /// A protocol buffer has no magic number. If its name says nothing either, the tag of its first field is the hint.
  std::optional<char> first_byte = {};

  /// `path` is where the model's other files are looked for, and may be empty.
  Imported (*import_model)(const FileBytes& file, const std::filesystem::path& path, const LoadOptions& options);

  /// Null if Junco cannot write the format.
  std::vector<uint8_t> (*export_model)(std::span<const EntryPoint>, const ExportMetadata&,
                                       WeightFormat weights) = nullptr;

  /// Appends its ops. Null if an earlier row lists the same ones.
  void (*list_ops)(std::vector<SupportedOp>& ops) = nullptr;

  bool has_attachments = false;  ///< Whether a ZIP archive may be appended to its files.
};

std::span<const Format> formats();

/// `name` must be that of a row.
const Format& format_named(std::string_view name);

/// These return null if no format matches.
const Format* format_by_magic(std::span<const std::byte> bytes);
const Format* format_by_file_name(const std::filesystem::path& file);

}  // namespace junco
