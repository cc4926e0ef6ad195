#pragma once

// Fills an engine's inputs for the commands that run a model on arrays.

#include <random>

#include "cli/commands.h"

namespace junco::cli {

/// Whether `fill_randomly` fills it. Other integers are often indices or sizes, which could go out of range.
bool takes_random_values(const Tensor& input);

/// Leaves an input as it is unless it `takes_random_values`.
void fill_randomly(const Tensor& input, std::mt19937& random);

/// Fills every input from the arguments of `--input`, each `[NAME=]FILE.npy`. Returns the files that it read.
std::vector<std::string> fill_from_files(const Engine& engine, const CommonOptions& common,
                                         const std::vector<std::string>& arguments);

}  // namespace junco::cli
