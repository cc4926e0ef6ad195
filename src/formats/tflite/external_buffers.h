#pragma once

#include <map>

#include "base/file_bytes.h"
#include "formats/tflite/schema.h"

namespace junco::tflite {

/// By the name of their group of external buffers.
using WeightFiles = std::map<std::filesystem::path, FileBytes>;

/// Weights that are stored in files beside the model. Each file is mapped once, when a tensor first needs it.
class ExternalBuffers {
 public:
  struct Contents {
    const FileBytes& file;
    std::span<const std::byte> bytes;
  };

  ExternalBuffers(const fb::Model& model, std::filesystem::path path, WeightFiles given);

  Contents find(uint32_t id);

 private:
  std::filesystem::path path_;
  std::vector<const fb::ExternalBufferGroup*> groups_;
  std::map<uint32_t, const fb::ExternalBuffer*> buffers_;
  WeightFiles files_;
};

}  // namespace junco::tflite
