#pragma once

#include <optional>
#include <string>

#include "base/file_bytes.h"
#include "formats/tflite/external_buffers.h"
#include "formats/tflite/narrow_weights.h"
#include "formats/tflite/schema.h"
#include "graph/graph.h"

namespace junco::tflite {

struct ImportedTensor {
  Value value;
  TensorInfo info;
  std::string unsupported;  ///< Why no op can use the tensor, as in "VARIANT"; empty if ops can.
  std::optional<CompressedTensor> compressed = {};  ///< If set, the node that writes `value`.
};

/// The contents of one of the file's buffers.
std::span<const std::byte> stored_bytes(const FileBytes& file, const fb::Model& model, uint32_t index);

ImportedTensor import_tensor(const FileBytes& file, const fb::Model& model, ExternalBuffers& external,
                             const fb::SubGraph& graph, int index);

}  // namespace junco::tflite
