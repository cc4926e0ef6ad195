#pragma once

#include <filesystem>
#include <mutex>

#include "base/file_bytes.h"
#include "formats/imported.h"
#include "runtime/program.h"

namespace junco {

/// All that decides what a model compiles to.
struct ProgramKey {
  size_t graph = 0;
  std::vector<Shape> input_shapes;
  std::vector<int> kept;
  const cpu::Isa* isa = nullptr;

  friend bool operator==(const ProgramKey&, const ProgramKey&) = default;
};

/// What is behind a `Model`.
struct ModelData {
  std::filesystem::path path;
  FileBytes file;
  Imported imported;

  /// How errors name the model.
  std::string label() const { return path.empty() ? "the model" : path.string(); }

  /// The position of the graph that a signature runs; of the main graph for an empty key.
  size_t graph_index(std::string_view signature) const;

  /// The program that a live engine already has, or else a new one.
  std::shared_ptr<const Program> program_for(const ProgramKey& key) const;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<ProgramKey, std::weak_ptr<const Program>>> programs_;
  mutable WeightCache weights_;
};

}  // namespace junco
