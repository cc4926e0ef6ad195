#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "junco/junco.h"

namespace junco::cli {

using Json = nlohmann::ordered_json;

/// Text from a file, with its control characters, which could break a line or drive the terminal, replaced.
std::string printable(std::string_view text);

[[noreturn]] inline void refuse(const std::string& message) { throw Error(ErrorCategory::invalid_argument, message); }

void print_error(std::string_view message) noexcept;
std::string json_text(const Json& json);
void print_json(const Json& json);

Json to_json(const Shape& shape);

std::string name_and_path(const DeviceInfo& device);

/// The model that an engine runs, the device that it got, and what was placed where.
Json device_json(const Engine& engine);
void print_device(const Engine& engine);

/// Says on stderr if a device that was asked for by name is not what it seems, or takes no op.
void warn_of_fallback(const Engine& engine, const EngineOptions& options);

/// Tensors' infos, named as the signature names them if one is chosen.
std::vector<TensorInfo> named_infos(const Model& model, const std::string& signature,
                                    const std::vector<Tensor>& tensors);
void use_signature_names(const Model& model, const std::string& signature, std::vector<TensorInfo>& infos);

}  // namespace junco::cli
