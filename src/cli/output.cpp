#include "cli/output.h"

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>

namespace junco::cli {
namespace {

/// Calls `put` for each byte, with a '?' for each control character, ASCII's or Unicode's.
template <typename Put>
void for_each_printable(std::string_view text, const Put& put) {
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool is_wide_control = byte == 0xc2 && at + 1 < text.size() && (text[at + 1] & 0xe0) == 0x80;
    put(byte < ' ' || byte == 0x7f || is_wide_control ? '?' : text[at]);
    if (is_wide_control) ++at;
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for_each_printable(text, [&](char character) { result += character; });
  return result;
}

void print_error(std::string_view message) noexcept {
  std::fputs("junco: ", stderr);
  for_each_printable(message, [](char character) { std::fputc(character, stderr); });
  std::fputc('\n', stderr);
}

// ASCII-only output cannot hold terminal escapes, or Unicode line separators that would split a line of JSON.
std::string json_text(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

void print_json(const Json& json) { std::puts(json_text(json).c_str()); }

Json to_json(const Shape& shape) { return std::vector<int64_t>(shape.begin(), shape.end()); }

std::string name_and_path(const DeviceInfo& device) {
  return device.name + (device.path.empty() ? "" : ", " + device.path);
}

Json device_json(const Engine& engine) {
  return {{"device", engine.device()},
          {"device_name", engine.device_info().name},
          {"device_path", engine.device_info().path},
          {"fallback_reason", engine.fallback_reason()},
          {"model", engine.model().path().string()},
          {"placement", engine.placement()},
          {"precision", engine.precision() == Precision::half ? "half" : "full"}};
}

void print_device(const Engine& engine) {
  std::vector<std::string> counts;
  for (const auto& [device, count] : engine.placement()) counts.push_back(fmt::format("{} on {}", count, device));
  fmt::print("{} is {}\nnodes of {}: {}\n", printable(engine.device()), printable(name_and_path(engine.device_info())),
             printable(engine.model().path().string()), fmt::join(counts, ", "));
  if (!engine.fallback_reason().empty()) fmt::print("fall-back: {}\n", printable(engine.fallback_reason()));
}

void warn_of_fallback(const Engine& engine, const EngineOptions& options) {
  const bool is_named = !options.delegates.empty() ||
                        (!options.device.empty() && options.device != "auto" && options.device != "accelerator");
  if (is_named && !engine.fallback_reason().empty()) print_error(engine.fallback_reason());
}

std::vector<TensorInfo> named_infos(const Model& model, const std::string& signature,
                                    const std::vector<Tensor>& tensors) {
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const Tensor& tensor : tensors) infos.push_back(tensor.info());
  return named_infos(model, signature, std::move(infos));
}

std::vector<TensorInfo> named_infos(const Model& model, const std::string& signature, std::vector<TensorInfo> infos) {
  const auto chosen = std::ranges::find(model.signatures(), signature, &Signature::key);
  if (signature.empty() || chosen == model.signatures().end()) return infos;
  for (const auto* names : {&chosen->inputs, &chosen->outputs}) {
    for (const auto& [name, index] : *names) {
      const auto info = std::ranges::find(infos, index, &TensorInfo::index);
      if (info != infos.end()) info->name = name;
    }
  }
  return infos;
}

}  // namespace junco::cli
