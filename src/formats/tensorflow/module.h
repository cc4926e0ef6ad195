#pragma once

#include <filesystem>

#include "base/allowance.h"
#include "formats/tensorflow/definitions.h"

namespace junco::tensorflow {

/// What libjunco_tensorflow.so exports, as `junco_tensorflow_module`.
struct Module {
  GraphDef (*read_graph)(std::span<const std::byte> bytes, bool is_text);
  std::vector<MetaGraph> (*read_saved_model)(std::span<const std::byte> bytes, bool is_text);
  NodeDef (*read_node)(std::span<const std::byte> bytes);

  /// Checks each tensor's checksum. One that Junco cannot read has an unknown type.
  Variables (*read_variables)(const std::filesystem::path& folder);

  /// Writes the plain files of a .zip, .tar or .tar.gz into `folder`.
  void (*unpack)(std::span<const std::byte> archive, const std::filesystem::path& folder);

  void (*adopt)(Allowance* allowance);
};

/// Loads it on first use, and gives it the calling thread's allowance. Ask for it anew for each call.
const Module& files_module();

}  // namespace junco::tensorflow
