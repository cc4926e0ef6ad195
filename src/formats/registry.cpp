#include "formats/registry.h"

#include <algorithm>

#include "formats/litertlm/import.h"
#include "formats/onnx/import.h"
#include "formats/tensorflow/import.h"
#include "formats/tflite/export.h"
#include "formats/tflite/import.h"
#include "platform/paths.h"

namespace junco {
namespace {

// The first row that matches a file's name wins.
constexpr Format registry[] = {
    {.name = "tflite",
     .file_names = {".tflite"},
     .has_magic = tflite::has_magic,
     .import_model = tflite::import_model,
     .export_model = tflite::export_model,
     .list_ops = tflite::list_ops,
     .has_attachments = true},
    {.name = "litertlm",
     .file_names = {".litertlm"},
     .has_magic = litertlm::has_magic,
     .import_model = litertlm::import_model},
    {.name = "saved_model",
     .file_names = {"saved_model.pb", "saved_model.pbtxt"},
     .import_model = tensorflow::import_saved_model,
     .list_ops = tensorflow::list_ops},
    {.name = "graph_def",
     .file_names = {".pb", ".pbtxt"},
     .first_byte = '\n',
     .import_model = tensorflow::import_frozen_graph},
    {.name = "onnx",
     .file_names = {".onnx"},
     .first_byte = '\b',
     .import_model = onnx::import_model,
     .list_ops = onnx::list_ops},
};

}  // namespace

std::span<const Format> formats() { return registry; }

const Format& format_named(std::string_view name) { return *std::ranges::find(registry, name, &Format::name); }

const Format* format_by_magic(std::span<const std::byte> bytes) {
  for (const Format& format : registry) {
    if (format.has_magic != nullptr && format.has_magic(bytes)) return &format;
  }
  return nullptr;
}

const Format* format_by_file_name(const std::filesystem::path& file) {
  for (const Format& format : registry) {
    for (const std::string_view name : format.file_names) {
      if (!name.empty() && to_utf8(name[0] == '.' ? file.extension() : file.filename()) == name) return &format;
    }
  }
  return nullptr;
}

std::vector<SupportedOp> supported_ops() {
  std::vector<SupportedOp> ops;
  for (const Format& format : registry) {
    if (format.list_ops != nullptr) format.list_ops(ops);
  }
  return ops;
}

}  // namespace junco
