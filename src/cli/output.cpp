#include "cli/output.h"

#include <cstdio>
#include <nlohmann/json.hpp>

namespace junco::cli {
namespace {

char printable(char character) {
  return static_cast<unsigned char>(character) < ' ' || character == '\x7f' ? '?' : character;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result(text);
  for (char& character : result) character = printable(character);
  return result;
}

void print_error(std::string_view message) noexcept {
  std::fputs("junco: ", stderr);
  for (const char character : message) std::fputc(printable(character), stderr);
  std::fputc('\n', stderr);
}

void print_json(const Json& json) { std::puts(json.dump(-1, ' ', false, Json::error_handler_t::replace).c_str()); }

Json to_json(const Shape& shape) { return std::vector<int64_t>(shape.begin(), shape.end()); }

std::vector<TensorInfo> named_infos(const Model& model, const std::string& signature,
                                    const std::vector<Tensor>& tensors) {
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const Tensor& tensor : tensors) infos.push_back(tensor.info());
  use_signature_names(model, signature, infos);
  return infos;
}

void use_signature_names(const Model& model, const std::string& signature, std::vector<TensorInfo>& infos) {
  const auto chosen = std::ranges::find(model.signatures(), signature, &Signature::key);
  if (signature.empty() || chosen == model.signatures().end()) return;
  for (const auto* names : {&chosen->inputs, &chosen->outputs}) {
    for (const auto& [name, index] : *names) {
      const auto info = std::ranges::find(infos, index, &TensorInfo::index);
      if (info != infos.end()) info->name = name;
    }
  }
}

}  // namespace junco::cli
