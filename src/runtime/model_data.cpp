#include "runtime/model_data.h"

#include "base/fail.h"
#include "graph/dynamic.h"
#include "passes/passes.h"

namespace junco {
namespace {

bool needs_dynamic_executor(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.as<Dynamic>() != nullptr; }) ||
         std::ranges::count(graph.values, DType::string, &Value::dtype) > 0;
}

}  // namespace

ModelData::ModelData() {
  weights.on_packed = [this](std::span<const std::byte> constant) { files.release_pages(constant); };
}

size_t ModelData::graph_index(std::string_view signature) const {
  const auto checked = [&](size_t index) {
    if (const std::optional<Error>& failure = imported.graphs[index].failure)
      fail(failure->category(), "{}: {}", label(), failure->what());
    return index;
  };
  if (signature.empty()) return checked(0);
  std::vector<std::string> keys;
  for (const Signature& candidate : imported.signatures) {
    if (candidate.key == signature) return checked(candidate.subgraph);
    keys.push_back(candidate.key);
  }
  fail(ErrorCategory::invalid_argument, "{} has no signature '{}'; it has {}", label(), signature,
       keys.empty() ? "none" : join(keys));
}

Graph ModelData::graph_for(const ProgramKey& key) const {
  Graph graph = imported.graphs[key.graph].graph;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    graph[graph.inputs[position]].shape = key.input_shapes[position];
  }
  graph.outputs.insert(graph.outputs.end(), key.kept.begin(), key.kept.end());
  verify(graph);
  for (const ValueId id : graph.inputs) ResourceBudget::check_tensor(graph[id].dtype(), graph[id].shape);
  for (const Value& value : graph.values) {
    if (value.is_state) ResourceBudget::check_tensor(value.dtype(), value.shape);
  }
  return graph;
}

std::shared_ptr<const Program> ModelData::compile(Graph graph, const cpu::Isa& isa, ThreadPool& pool,
                                                  const Accelerators& accelerators) const {
  if (needs_dynamic_executor(graph)) return nullptr;
  try {
    return std::make_shared<const Program>(
        compile_program(std::move(graph), isa, weights, Memory::own, accelerators, &pool));
  } catch (const ShapeNeedsData&) {
    return nullptr;
  }
}

std::shared_ptr<const Program> ModelData::program_for(const ProgramKey& key, ThreadPool& pool) const {
  if (needs_dynamic_executor(imported.graphs[key.graph].graph)) return nullptr;
  // Held while compiling, so that engines which start together wait for one program instead of each making its own.
  const std::lock_guard lock(mutex_);
  std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [known, program] : programs_) {
    if (std::shared_ptr<const Program> alive = program.lock(); alive && known == key) return alive;
  }
  std::shared_ptr<const Program> program = files.read([&] { return compile(graph_for(key), *key.isa, pool); });
  if (program) programs_.emplace_back(key, program);
  return program;
}

}  // namespace junco
