#pragma once

#include <span>

#include "base/file_bytes.h"
#include "formats/imported.h"

namespace junco::tflite {

/// Whether the bytes start as a .tflite file does.
bool has_signature(std::span<const std::byte> bytes);

/// Verifies the file and builds its graphs. Constants point into `file` and keep it alive.
Imported import_model(const FileBytes& file, const CustomOps& custom_ops);

}  // namespace junco::tflite
