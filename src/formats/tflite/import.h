#pragma once

#include <map>
#include <span>

#include "base/file_bytes.h"
#include "formats/imported.h"

namespace junco::tflite {

/// Whether the bytes have the file identifier TFL3.
bool has_magic(std::span<const std::byte> bytes);

/// Verifies the file and builds its graphs. Constants point into `file` and keep it alive. External buffers are
/// looked for beside `path`, which may be empty.
Imported import_model(const FileBytes& file, const std::filesystem::path& path, const LoadOptions& options);

/// The same, but a group of external buffers that has its name in `weights` is read from there.
Imported import_with_weights(const FileBytes& file, std::map<std::filesystem::path, FileBytes> weights,
                             const std::filesystem::path& path, const LoadOptions& options);

void list_ops(std::vector<SupportedOp>& ops);

}  // namespace junco::tflite
