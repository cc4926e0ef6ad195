#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "junco/tensor.h"

namespace junco::cli {

Tensor read_npy(const std::filesystem::path& path);

/// The arrays by name. It is not empty.
std::map<std::string, Tensor> read_npz(const std::filesystem::path& path);

/// Replaces the file only once all of it is written.
void write_npz(const std::filesystem::path& path, const std::vector<std::pair<std::string, Tensor>>& arrays);

}  // namespace junco::cli
