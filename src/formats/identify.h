#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

namespace junco {

constexpr std::string_view keras_advice =
    "a Keras model, which only Keras can read; export it with `keras.models.load_model(FILE).export(FOLDER)` and use "
    "that folder";
constexpr std::string_view checkpoint_advice =
    "a training checkpoint, not a model; restore it in the code that trained it and export a SavedModel";

// These go by the name.
bool has_graph_extension(const std::filesystem::path& file);
bool is_keras_file(const std::filesystem::path& file);
bool is_checkpoint(const std::filesystem::path& file);

/// Whether it is a ZIP archive, a tar file or compressed with gzip.
bool is_archive(std::span<const std::byte> bytes);

/// For a file that is no .tflite model: what it seems to be and what to do about it, in words that follow its name.
/// Empty if it may be one of TensorFlow's.
std::string describe_non_model(std::span<const std::byte> bytes, const std::filesystem::path& path);

}  // namespace junco
