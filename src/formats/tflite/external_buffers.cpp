#include "formats/tflite/external_buffers.h"

#include "base/fail.h"
#include "formats/companion_file.h"
#include "platform/paths.h"

namespace junco::tflite {

ExternalBuffers::ExternalBuffers(const fb::Model& model, std::filesystem::path path, WeightFiles given)
    : path_(std::move(path)), groups_(tables_of(model.external_buffer_groups())), files_(std::move(given)) {
  for (const fb::ExternalBuffer* buffer : tables_of(model.external_buffers())) buffers_.emplace(buffer->id(), buffer);
}

ExternalBuffers::Contents ExternalBuffers::find(uint32_t id) {
  require(buffers_.contains(id), "there is no external buffer {}", id);
  const fb::ExternalBuffer& buffer = *buffers_.at(id);
  require(buffer.group() < groups_.size(), "there is no group {} of external buffers", buffer.group());
  const std::string packing = copy_of(buffer.packing());
  require_support(packing.empty() || packing == "unpacked",
                  "its external buffer has the packing '{}', but only 'unpacked' is supported", packing);
  const std::filesystem::path name = path_from_utf8(copy_of(groups_[buffer.group()]->name())).lexically_normal();
  if (!files_.contains(name)) files_.emplace(name, map_companion(path_, name, "weights"));
  const FileBytes& file = files_.at(name);
  const size_t size = file.span().size();
  require(buffer.offset() <= size && buffer.length() <= size - buffer.offset(),
          "the file '{}' is truncated: it has {} bytes, but {} are needed from byte {}", to_utf8(name), size,
          buffer.length(), buffer.offset());
  return {file, file.span().subspan(buffer.offset(), buffer.length())};
}

}  // namespace junco::tflite
