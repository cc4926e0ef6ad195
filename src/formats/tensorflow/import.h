#pragma once

#include "base/file_bytes.h"
#include "formats/imported.h"

namespace junco::tensorflow {

/// `file` is the contents of the saved_model.pb, or .pbtxt, in `folder`.
Imported import_saved_model(const FileBytes& file, bool is_text, const std::filesystem::path& folder,
                            const LoadOptions& options);

Imported import_frozen_graph(const FileBytes& file, bool is_text, const LoadOptions& options);

}  // namespace junco::tensorflow
