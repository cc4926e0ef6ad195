#pragma once

#include <set>

#include "base/resource_budget.h"
#include "formats/imported.h"
#include "junco/fork.h"
#include "platform/mapped_file.h"

namespace junco {

/// The memory-mapped files that hold a model's constants. They are read only while they are locked. A constant that is
/// still in use afterwards, such as a step's lookup table, is replaced by a private copy at the same address. So an
/// engine that has been built no longer depends on the files.
class ModelFiles {
 public:
  /// Takes over the files that `imported` has just been read from, which are still locked. `main` is the model file.
  void adopt(std::span<const ResourceBudget::Mapping> mappings, std::span<const std::byte> main,
             const Imported& imported);

  /// Lets `action` read the graphs' constants. Throws if a file has changed since it was loaded.
  template <typename Action>
  auto read(const Action& action) const {
    ReadScope scope(*this);
    auto result = action();
    scope.finish();
    return result;
  }

  /// Like the `MappedFile` functions of these names, for any bytes of the model.
  void keep(std::span<const std::byte> part) const;
  void copy_out(std::span<const std::byte> part, std::byte* to) const;
  void release_pages(std::span<const std::byte> part) const;

 private:
  class ReadScope {
   public:
    explicit ReadScope(const ModelFiles& files) : files_(&files) { files.begin_reading(); }
    ReadScope(const ReadScope&) = delete;
    ReadScope& operator=(const ReadScope&) = delete;
    ~ReadScope();
    void finish();

   private:
    ForkDelay delay_;  // In a forked child, this reader would never finish.
    const ModelFiles* files_;
  };

  struct Constant {
    std::weak_ptr<const std::byte> owners;
    std::span<const std::byte> bytes;
    long graph_owners = 0;  // How many of the owners are the model's own graphs.
  };

  void list_constants(const Graph& graph, std::set<const Graph*>& seen);
  MappedFile* file_with(const std::byte* address) const;
  std::vector<std::span<const std::byte>> ranges_in_use() const;
  void begin_reading() const;
  void end_reading() const;
  void unlock() const;

  std::vector<std::shared_ptr<MappedFile>> files_;
  std::vector<MappedFile*> sources_;  // The files that are read when an engine is built.
  std::vector<Constant> constants_;   // Sorted by address.
  mutable ForkSafeMutex mutex_;
  mutable int readers_ = 0;
};

}  // namespace junco
