#include "runtime/execution.h"

#include <set>

#include "base/strings.h"
#include "passes/passes.h"
#include "platform/denormals.h"
#include "runtime/dynamic_executor.h"

namespace junco {
namespace {

class StaticExecution final : public Execution {
 public:
  StaticExecution(const ImportedGraph& source, std::shared_ptr<const Program> program)
      : Execution(source), instance_(std::move(program)) {
    for (const auto& [id, value] : instance_.program().exposed) {
      has_state_ |= value.is_state;
      if (id < std::ssize(source.tensors))
        exposed.emplace(id, Tensor(info_of(id, value.shape), instance_.elements(id)));
    }
    collect_inputs_and_outputs();
  }

  bool run(const RunContext& run) override {
    // A run that a fork interrupts can simply be repeated in the child, unless it has changed some of the state.
    const auto lock = has_state_ ? std::unique_lock(state_mutex_) : std::unique_lock<StateMutex>();
    instance_.run(run.pool_for(instance_.program().cycles), run.stop, run.profile);
    for (const ValueId id : relocated_constants_) {
      const Value& value = instance_.program().exposed.at(id);
      std::copy_n(value.constant.get(), value.byte_size(), exposed.at(id).bytes().data());
    }
    return false;
  }

  void reset_state() override { instance_.reset_state(); }
  std::vector<Shape> shapes() const override { return instance_.program().shapes; }
  size_t arena_bytes() const override { return instance_.own_bytes(); }
  Placement placement() const override { return instance_.program().placement; }
  SoleReader sole_reader(ValueId input) override { return instance_.program().sole_reader(input); }

  bool can_relocate(ValueId id) const override { return !instance_.program().exposed.at(id).is_state; }

  void relocate(ValueId id, const Tensor& tensor) override {
    instance_.relocate(id, {std::make_shared<Tensor>(tensor), tensor.bytes().data()});
    exposed.at(id) = tensor;
    if (instance_.program().exposed.at(id).constant) relocated_constants_.insert(id);
  }

  bool can_overwrite(ValueId input, ValueId output) const override {
    return can_relocate(input) && instance_.program().memory.can_overwrite(input, output);
  }

 private:
  ProgramInstance instance_;
  std::set<ValueId> relocated_constants_;  // Outputs that no step writes.
  bool has_state_ = false;
  StateMutex state_mutex_;
};

/// A `DynamicExecutor` moves its results, so the user's tensors are copies, whose addresses last while their shapes do.
class DynamicExecution final : public Execution {
 public:
  DynamicExecution(const ModelData& model, const ProgramKey& key, Graph source, Variables::State& variables,
                   const Accelerators& accelerators)
      : Execution(model.imported.graphs[key.graph]),
        mutex_(variables.mutex),
        context_{{*key.isa, model.weights, accelerators}, variables.resources},
        executor_(std::move(source), context_) {
    executor_.infer_shapes(key.input_shapes);
    executor_.release_compiled_constants();
    const Graph& graph = executor_.graph();
    for (const ValueId id : graph.inputs) {
      const Tensor& tensor = exposed.emplace(id, Tensor(info_of(id, graph[id].shape))).first->second;
      if (tensor.dtype() != DType::string) {
        executor_.slot(id).view({&graph[id], tensor.bytes().data()});
      } else {
        executor_.slot(id).resize(tensor.shape());
        string_inputs_.push_back(id);
      }
    }
    for (ValueId id = 0; id < std::ssize(source_.tensors); ++id) {
      if (graph[id].is_state && graph[id].dtype() != DType::string) {
        exposed.emplace(id, Tensor(info_of(id, graph[id].shape), executor_.slot(id).memory().bytes()));
      }
    }
    for (const ValueId id : graph.outputs) {
      if (exposed.emplace(id, Tensor(info_of(id, graph[id].shape))).second) results_.push_back(id);
    }
    collect_inputs_and_outputs();
    for (const ValueId id : source_.graph.outputs) positions_.emplace(id, positions_.size());
  }

  bool run(const RunContext& run) override {
    const std::lock_guard lock(mutex_);
    const FlushDenormals flush;
    context_.run = &run;
    context_.strings.clear();
    for (const ValueId id : string_inputs_) {
      std::ranges::transform(exposed.at(id).as<std::string>(), executor_.value(id).data<StringRef>(),
                             [](const std::string& string) { return &string; });
    }
    try {
      executor_.call({});
    } catch (const Error& error) {
      // A check that fails only at run time is the data's fault, not the model's.
      if (error.category() != ErrorCategory::invalid_model) throw;
      throw Error(ErrorCategory::runtime, error.what());
    }
    return std::ranges::count_if(results_, [&](ValueId id) { return publish(id); }) > 0;
  }

  void reset_state() override { executor_.reset_state(); }
  std::vector<Shape> shapes() const override { return executor_.shapes(); }
  size_t arena_bytes() const override { return context_.compile_context.arena.size() + executor_.slot_bytes(); }

  Placement placement() const override {
    Placement placement{{"cpu", 0}};
    executor_.add_nodes_to(placement);
    return placement;
  }

  SoleReader sole_reader(ValueId input) override { return executor_.sole_reader(input); }

  bool can_relocate(ValueId id) const override {
    const Value& value = executor_.graph()[id];
    return !value.is_state && value.dtype() != DType::string;
  }

  void relocate(ValueId id, const Tensor& tensor) override {
    exposed.at(id) = tensor;
    const Graph& graph = executor_.graph();
    if (std::ranges::count(graph.inputs, id) > 0) executor_.slot(id).view({&graph[id], tensor.bytes().data()});
  }

  // A result may be a view of an input, which is then read while the results are published.
  bool can_overwrite(ValueId /*input*/, ValueId /*output*/) const override { return false; }

 private:
  /// Copies a result to the user's tensor. Returns whether a new shape made it replace that tensor.
  bool publish(ValueId id) {
    const TensorRef result = executor_.value(id);
    Tensor& tensor = exposed.at(id);
    const bool is_reshaped = tensor.shape() != result.shape();
    if (is_reshaped) {
      tensor = Tensor(info_of(id, result.shape()));
      for (auto [location, end] = positions_.equal_range(id); location != end; ++location) {
        if (!is_output_bound[location->second]) outputs[location->second] = tensor;
      }
    }
    if (tensor.dtype() == DType::string) {
      std::ranges::transform(std::span(result.data<StringRef>(), result.elements()), tensor.as<std::string>().begin(),
                             view_of);
    } else {
      std::copy_n(result.bytes, tensor.bytes().size(), tensor.bytes().data());
    }
    return is_reshaped;
  }

  StateMutex& mutex_;
  ExecutorContext context_;
  DynamicExecutor executor_;
  std::vector<ValueId> string_inputs_;
  std::vector<ValueId> results_;
  std::multimap<ValueId, size_t> positions_;  // Where each value is among the outputs.
};

}  // namespace

std::unique_ptr<Execution> Execution::make(const ModelData& model, const ProgramKey& key, Variables::State& variables,
                                           const Accelerators& accelerators, ThreadPool& pool) {
  const ImportedGraph& source = model.imported.graphs[key.graph];
  if (std::shared_ptr<const Program> shared = accelerators.empty() ? model.program_for(key, pool) : nullptr) {
    return std::make_unique<StaticExecution>(source, std::move(shared));
  }
  return model.files.read([&]() -> std::unique_ptr<Execution> {
    Graph graph = model.graph_for(key);
    for (const auto& accelerator : accelerators) accelerator->claim_file_ops(graph, variables.model, key.graph);
    if (std::shared_ptr<const Program> own =
            accelerators.empty() ? nullptr : model.compile(graph, *key.isa, pool, accelerators)) {
      return std::make_unique<StaticExecution>(source, std::move(own));
    }
    require_supported(graph, opaque_ops(graph));
    return std::make_unique<DynamicExecution>(model, key, std::move(graph), variables, accelerators);
  });
}

TensorInfo Execution::info_of(ValueId id, const Shape& shape) const {
  TensorInfo info = source_.tensors[id];
  info.shape = shape;
  return info;
}

void Execution::collect_inputs_and_outputs() {
  for (const ValueId id : source_.graph.inputs) inputs.push_back(exposed.at(id));
  for (const ValueId id : source_.graph.outputs) outputs.push_back(exposed.at(id));
  is_output_bound.resize(outputs.size());
}

}  // namespace junco
