#pragma once

// A .litertlm file is LiteRT-LM's bundle of .tflite models, a tokenizer and settings. Junco opens its language model.

#include <filesystem>
#include <span>

#include "base/file_bytes.h"
#include "formats/imported.h"

namespace junco::litertlm {

/// Whether the bytes start with LITERTLM.
bool has_magic(std::span<const std::byte> bytes);

/// Imports the language model as if it were a file of its own, so the result's format is "tflite".
Imported import_model(const FileBytes& file, const std::filesystem::path& path, const LoadOptions& options);

/// The part of a bundle that `import_model` reads. The bytes of any other file are returned whole.
std::span<const std::byte> tflite_part(std::span<const std::byte> bytes);

}  // namespace junco::litertlm
