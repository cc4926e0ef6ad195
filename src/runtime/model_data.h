#pragma once

#include <filesystem>
#include <mutex>

#include "base/file_bytes.h"
#include "base/resource_budget.h"
#include "formats/attachments.h"
#include "formats/imported.h"
#include "junco/fork.h"
#include "platform/paths.h"
#include "runtime/model_files.h"
#include "runtime/program.h"

namespace junco {

/// Everything that decides which program a model compiles to.
struct ProgramKey {
  size_t graph = 0;
  std::vector<Shape> input_shapes;
  std::vector<int> kept;  ///< Intermediate tensors that must stay readable after a run.
  const cpu::Isa* isa = nullptr;

  friend bool operator==(const ProgramKey&, const ProgramKey&) = default;
};

/// The shared state behind a `Model`.
struct ModelData {
  ModelData();

  std::filesystem::path path;
  FileBytes file;
  Imported imported;
  ModelFiles files;  ///< All reads of the data of `imported`'s constants must go through it.
  std::vector<std::filesystem::path> file_paths;
  std::vector<Attachment> attachments;  ///< Includes `metadata_yaml`, if there is one.
  std::string metadata_yaml;
  ResourceBudget budget;  ///< The budget for loading. Each engine gets a fresh one.
  mutable WeightCache weights;

  /// How errors name the model.
  std::string label() const { return path.empty() ? "the model" : to_utf8(path); }

  /// The index of the graph that a signature runs. An empty key means the main graph.
  size_t graph_index(std::string_view signature) const;

  /// A copy of the graph with the key's input shapes, and with its kept tensors as extra outputs.
  Graph graph_for(const ProgramKey& key) const;

  /// Compiles one of the model's graphs; null if it needs a `DynamicExecutor`. Call it inside `files.read`.
  std::shared_ptr<const Program> compile(Graph graph, const cpu::Isa& isa, ThreadPool& pool,
                                         const Accelerators& accelerators = {}) const;

  /// The same for the CPU alone, but shares the program of any live engine with the same key.
  std::shared_ptr<const Program> program_for(const ProgramKey& key, ThreadPool& pool) const;

 private:
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::pair<ProgramKey, std::weak_ptr<const Program>>> programs_;
};

}  // namespace junco
