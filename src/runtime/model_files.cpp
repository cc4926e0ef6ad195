#include "runtime/model_files.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "graph/dynamic.h"

namespace junco {

void ModelFiles::adopt(std::span<const ResourceBudget::Mapping> mappings, std::span<const std::byte> main,
                       const Imported& imported) {
  for (const ResourceBudget::Mapping& mapping : mappings) {
    if (std::shared_ptr<MappedFile> file = mapping.file.lock()) files_.push_back(std::move(file));
  }
  if (files_.empty()) return;
  std::set<const Graph*> seen;
  for (const ImportedGraph& graph : imported.graphs) list_constants(graph.graph, seen);
  std::ranges::sort(constants_, {}, [](const Constant& constant) { return constant.bytes.data(); });
  for (const auto& [name, bytes] : imported.metadata) keep(bytes);
  for (const std::shared_ptr<MappedFile>& file : files_) {
    file->check();
    file->unlock();
    // A model file that has been parsed into memory is not read again.
    if (!imported.is_zero_copy && file->span().data() == main.data()) {
      file->release_pages();
    } else {
      sources_.push_back(file.get());
    }
  }
}

void ModelFiles::list_constants(const Graph& graph, std::set<const Graph*>& seen) {
  if (!seen.insert(&graph).second) return;
  for (const Value& value : graph.values) {
    const MappedFile* file = file_with(value.constant.get());
    if (file == nullptr) continue;
    const std::span<const std::byte> rest = file->span().subspan(value.constant.get() - file->span().data());
    constants_.push_back(
        {value.constant, rest.first(std::min(value.byte_size(), rest.size())), value.constant.use_count()});
  }
  for (const Node& node : graph.nodes) {
    const auto* dynamic = node.as<Dynamic>();
    if (dynamic == nullptr) continue;
    for (const Subgraph& subgraph : dynamic->subgraphs(node)) list_constants(*subgraph.graph, seen);
  }
}

MappedFile* ModelFiles::file_with(const std::byte* address) const {
  const auto found = std::ranges::find_if(files_, [&](const auto& file) { return file->contains(address); });
  return found != files_.end() ? found->get() : nullptr;
}

void ModelFiles::keep(std::span<const std::byte> part) const {
  const std::lock_guard lock(mutex_);
  if (MappedFile* file = file_with(part.data())) file->keep(part);
}

void ModelFiles::copy_out(std::span<const std::byte> part, std::byte* to) const {
  const std::lock_guard lock(mutex_);
  if (const MappedFile* file = file_with(part.data())) return file->copy_out(part, to);
  std::ranges::copy(part, to);
}

void ModelFiles::release_pages(std::span<const std::byte> part) const {
  // Fewer bytes are not worth a system call.
  constexpr size_t min_bytes = size_t{64} << 10;
  if (part.size() < min_bytes) return;
  const std::lock_guard lock(mutex_);
  if (const MappedFile* file = file_with(part.data())) file->release_pages(part);
}

void ModelFiles::begin_reading() const {
  const std::lock_guard lock(mutex_);
  try {
    for (MappedFile* file : sources_) readers_ == 0 ? file->lock() : file->check();
  } catch (...) {
    if (readers_ == 0) unlock();
    throw;
  }
  ++readers_;
}

// The last reader does the work for all, since until then the others' temporary graphs count as owners too.
void ModelFiles::end_reading() const {
  const std::lock_guard lock(mutex_);
  {
    const auto leave = [](const ModelFiles* self) {
      if (--self->readers_ == 0) self->unlock();
    };
    const std::unique_ptr<const ModelFiles, decltype(leave)> leaving(this, leave);
    // The kernel breaks a lock (a lease) if a writer has waited too long, so the files may have changed anyway.
    for (const MappedFile* file : sources_) file->check();
    if (readers_ > 1) return;
    for (const std::span<const std::byte> part : ranges_in_use()) file_with(part.data())->keep(part);
  }
  for (MappedFile* file : sources_) file->release_pages();
}

/// The constants that are still in use outside the model's graphs. Nearby ones are merged, which saves system calls.
std::vector<std::span<const std::byte>> ModelFiles::ranges_in_use() const {
  constexpr ptrdiff_t max_gap = 4096;
  std::vector<std::span<const std::byte>> parts;
  for (const Constant& constant : constants_) {
    if (constant.owners.use_count() <= constant.graph_owners) continue;
    const std::byte* start = constant.bytes.data();
    if (parts.empty() || file_with(start) != file_with(parts.back().data()) ||
        start - std::to_address(parts.back().end()) > max_gap) {
      parts.push_back(constant.bytes);
    } else {
      parts.back() = {parts.back().data(),
                      std::max(std::to_address(parts.back().end()), start + constant.bytes.size())};
    }
  }
  return parts;
}

void ModelFiles::unlock() const {
  for (MappedFile* file : sources_) file->unlock();
}

void ModelFiles::ReadScope::finish() { std::exchange(files_, nullptr)->end_reading(); }

ModelFiles::ReadScope::~ReadScope() {
  try {
    if (files_ != nullptr) finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the action's own exception is propagating.
  }
}

}  // namespace junco
