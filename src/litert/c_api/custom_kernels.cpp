#include "litert/c_api/custom_kernels.h"

#include <deque>

#include "backends/delegate/kernel_context.h"
#include "base/strings.h"
#include "formats/tflite/node_resolver.h"
#include "graph/dynamic.h"
#include "graph/traits.h"
#include "litert/c_api/tensor.h"

namespace junco::litert {
namespace {

struct KernelNode {
  TfLiteNode node{};
  std::array<void*, 8> padding{};  // For a kernel that was built against a later, larger `TfLiteNode`.
  TfLiteOperator kernel;
  std::vector<uint8_t> options;
  std::optional<std::vector<Shape>> prepared_for;  // The inputs' shapes at the last `prepare`, if it succeeded.
  bool has_static_outputs = false;
};

/// The context that the custom nodes of one subgraph share. A kernel works in the engine's memory, except on strings
/// and on tensors that it has made dynamic, which are copied.
class CustomContext final : public delegate::KernelContext {
 public:
  CustomContext(const Graph& graph, const Model& model, size_t index, const TfLiteInterpreterOptions& options)
      : KernelContext(graph, model, index, options.threads), index_(index), reporter_(options.reporter) {
    for (TfLiteTensor& tensor : tensors_.all()) {
      if (!is_string(tensor)) continue;
      tensor.allocation_type = TfLiteAllocationType::dynamic;
      tensor.bytes = 0;
    }
  }

  ~CustomContext() override {
    for (KernelNode& each : nodes_) {
      const TfLiteNode& node = each.node;
      if (node.user_data != nullptr) each.kernel.free(each.kernel.user_data, this, node.user_data);
      for (TfLiteIntArray* array : {node.inputs, node.outputs, node.intermediates, node.temporaries}) std::free(array);
    }
  }

  KernelNode& add(const NodeResolver::CustomNode& custom, const TfLiteOperator& kernel) {
    KernelNode& added = nodes_.emplace_back();
    added.kernel = kernel;
    added.options.assign(custom.options.begin(), custom.options.end());
    added.node.inputs = tflite::c_array_of<int>(custom.node.inputs);
    added.node.outputs = tflite::c_array_of<int>(custom.node.outputs);
    added.node.intermediates = tflite::c_array_of<int>(custom.intermediates);
    added.node.temporaries = tflite::new_c_array<int>(0);
    added.node.custom_initial_data = added.options.data();
    added.node.custom_initial_data_size = static_cast<int>(added.options.size());
    return added;
  }

  void init_nodes() {
    for (KernelNode& each : nodes_) {
      for (const int id : each.node.inputs->span()) {
        if (id != no_value) load_constant(id);
      }
      const auto* options = static_cast<const char*>(each.node.custom_initial_data);
      each.node.user_data = each.kernel.init(each.kernel.user_data, this, options, each.options.size());
    }
  }

  InferredShapes infer_shapes(KernelNode& each, const Operands& in) {
    std::vector<TensorRef> inputs(in.count());
    for (size_t position = 0; position < in.count(); ++position) {
      if (in.has(position)) inputs[position].value = &in[position];
    }
    bind_inputs(each, inputs);
    prepare(each, inputs);
    if (!each.has_static_outputs) return std::nullopt;
    std::vector<Shape> shapes;
    for (const int id : each.node.outputs->span()) shapes.push_back(delegate::shape_from(tensors_[id].dims));
    return shapes;
  }

  void run(KernelNode& each, const DynamicCall& call) {
    bind_inputs(each, call.inputs);
    if (!each.prepared_for || !std::ranges::equal(*each.prepared_for, call.inputs, {}, {}, shape_of)) {
      prepare(each, call.inputs);
    }
    const std::span<const int> outputs = each.node.outputs->span();
    for (size_t position = 0; position < outputs.size(); ++position) {
      const TfLiteTensor& tensor = tensors_[outputs[position]];
      if (tflite::owns_data(tensor)) continue;
      const TensorRef result = call.outputs[position]->resize(checked_shape(tensor, *call.outputs[position]));
      tensors_.lend(outputs[position], result.shape(), result.bytes);
    }
    check(each.kernel.invoke(each.kernel.user_data, this, &each.node), "invoke", ErrorCategory::runtime);
    for (size_t position = 0; position < outputs.size(); ++position) {
      fetch(tensors_[outputs[position]], *call.outputs[position], call.strings);
    }
  }

 private:
  static bool is_string(const TfLiteTensor& tensor) { return tflite::dtype_of_c_type(tensor.type) == DType::string; }
  static Shape shape_of(const TensorRef& input) { return input ? input.shape() : Shape(); }

  static void check(TfLiteStatus status, std::string_view function, ErrorCategory category) {
    if (status == TfLiteStatus::ok) return;
    fail(status == TfLiteStatus::cancelled ? ErrorCategory::cancelled : category, "its kernel failed to {}", function);
  }

  /// The rest of the graph has been compiled for the type that the file gives an output, so a kernel cannot change it.
  static Shape checked_shape(const TfLiteTensor& tensor, const DynamicTensor& output) {
    const DType declared = output.ref().dtype(), given = tflite::dtype_of_c_type(tensor.type);
    require(given == declared, "its kernel makes an output {}, but the model says that it is {}", given, declared);
    return delegate::shape_from(tensor.dims);
  }

  static void fetch(const TfLiteTensor& tensor, DynamicTensor& output, std::deque<std::string>& strings) {
    const Shape shape = checked_shape(tensor, output);
    const TensorRef result = output.resize(shape);
    const size_t bytes = result.value->byte_size();
    if (is_string(tensor) && bytes > 0) {
      std::ranges::transform(read_strings(tensor, shape.elements()), result.data<StringRef>(),
                             [&](std::string_view string) { return &strings.emplace_back(string); });
    } else if (tensor.data != result.bytes && bytes > 0) {
      const size_t written = tensor.data != nullptr ? tensor.bytes : 0;
      require(written >= bytes, "its kernel left {} bytes in an output that is {}{}; it must resize a dynamic output",
              written, result.dtype(), shape);
      std::copy_n(static_cast<const std::byte*>(tensor.data), bytes, result.bytes);
    }
  }

  void add_message(std::string_view message) override { reporter_.report(message); }

  /// A kernel sees only the file's constants as such. Those that Junco folds may differ between calls of a subgraph.
  void load_constant(int id) {
    TfLiteTensor& tensor = tensors_[id];
    if (constants_.contains(id) || tensor.is_variable) return;
    const std::optional<Tensor> stored = model_.constant(id, index_);
    if (!stored) return;
    if (is_string(tensor)) {
      write_strings(tensor, stored->as<std::string>());
      constant_strings_.emplace_back(tensor.data, std::free);
    } else {
      tensors_.lend(id, stored->shape(), stored->bytes().data());
    }
    tensor.allocation_type = TfLiteAllocationType::read_only;
    constants_.emplace(id, *stored);
  }

  /// Before a run, `inputs` have shapes and no data.
  void bind_inputs(const KernelNode& each, std::span<const TensorRef> inputs) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      const TensorRef& input = inputs[position];
      const int id = each.node.inputs->data()[position];
      if (!input || constants_.contains(id)) continue;
      TfLiteTensor& tensor = tensors_[id];
      if (!tflite::owns_data(tensor)) {
        tensors_.lend(id, input.shape(), input.bytes);
        continue;
      }
      tensors_.resize(id, input.shape());
      if (input.bytes == nullptr) continue;
      if (is_string(tensor)) {
        std::vector<std::string> strings(input.elements());
        std::ranges::transform(std::span(input.data<StringRef>(), strings.size()), strings.begin(), view_of);
        write_strings(tensor, strings);
      } else {
        std::copy_n(input.bytes, tensor.bytes, static_cast<std::byte*>(tensor.data));
      }
    }
  }

  void prepare(KernelNode& each, std::span<const TensorRef> inputs) {
    each.prepared_for.reset();
    // The memory of the last run may be gone.
    for (const int id : each.node.outputs->span()) {
      if (!tflite::owns_data(tensors_[id])) tensors_.lend(id, delegate::shape_from(tensors_[id].dims), nullptr);
    }
    const TfLiteStatus status = each.kernel.prepare(each.kernel.user_data, this, &each.node);
    if (status != TfLiteStatus::shape_not_known) check(status, "prepare", ErrorCategory::invalid_model);
    if (each.node.temporaries != nullptr) {
      for (const int id : each.node.temporaries->span()) tensors_.allocate(id);
    }
    const auto is_dynamic = [&](int id) { return tensors_[id].allocation_type == TfLiteAllocationType::dynamic; };
    each.has_static_outputs = status == TfLiteStatus::ok && std::ranges::none_of(each.node.outputs->span(), is_dynamic);
    std::ranges::transform(inputs, std::back_inserter(each.prepared_for.emplace()), shape_of);
  }

  size_t index_;
  Reporter reporter_;
  std::deque<KernelNode> nodes_;
  std::map<int, Tensor> constants_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> constant_strings_;
};

/// It is dynamic because a kernel may keep state, have side effects, or size its outputs as it runs.
struct ProgramKernel final : Dynamic, Stateful {
  ProgramKernel(std::shared_ptr<CustomContext> context, KernelNode& node) : context(std::move(context)), node(node) {}

  void check(const Operands& /*in*/) const override {}
  void run(const DynamicCall& call) const override { context->run(node, call); }

  InferredShapes infer_shapes(const Operands& in, SubgraphRunners /*callees*/) const override {
    return context->infer_shapes(node, in);
  }

  std::shared_ptr<CustomContext> context;
  KernelNode& node;
};

struct KernelResolver final : NodeResolver {
  KernelResolver(const Model& model, const TfLiteInterpreterOptions& options) : model(model), options(options) {}

  std::shared_ptr<const Op> resolve(const CustomNode& custom) override {
    const std::string& name = custom.node.origin.name;
    const std::optional<TfLiteOperator> kernel = options.registrations.find(name, custom.version);
    if (!kernel) {
      if (!options.registrations.resolver && options.registrations.may_have(name)) {
        options.reporter.report(
            text("the model needs version {} of the custom op '{}', which is not among those that "
                 "the program has registered",
                 custom.version, name));
      }
      return nullptr;
    }
    has_found_any = true;
    require_support(static_cast<bool>(kernel->invoke), "a registered kernel that has no `invoke` function");
    for (const std::vector<ValueId>* ids : {&custom.node.inputs, &custom.node.outputs}) {
      for (const ValueId id : *ids) {
        if (id == no_value) continue;
        const DType dtype = custom.graph[id].dtype();
        require_support(dtype != DType::resource && dtype != DType::unknown, "a resource or a variant as an operand");
      }
    }
    std::shared_ptr<CustomContext>& context = contexts[custom.graph_index];
    if (!context) context = std::make_shared<CustomContext>(custom.graph, model, custom.graph_index, options);
    return std::make_shared<ProgramKernel>(context, context->add(custom, *kernel));
  }

  const Model& model;
  const TfLiteInterpreterOptions& options;
  std::map<size_t, std::shared_ptr<CustomContext>> contexts;  // By subgraph.
  bool has_found_any = false;
};

struct PlaceholderResolver final : NodeResolver {
  std::shared_ptr<const Op> resolve(const CustomNode& custom) override {
    return std::make_shared<Opaque>(custom.node.origin.name);
  }
};

bool may_use(const Model& model, const Registrations& registrations) {
  for (size_t index = 0; model.format() == "tflite" && index < model.subgraph_count(); ++index) {
    const auto is_registered = [&](const NodeInfo& node) { return registrations.may_have(node.op); };
    if (std::ranges::any_of(model.subgraph(index).nodes, is_registered)) return true;
  }
  return false;
}

}  // namespace

TfLiteModel load_model(const std::function<Model(const LoadOptions&)>& load) {
  try {
    return {load({})};
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::invalid_model) throw;
    PlaceholderResolver placeholders;
    return {load({.resolver = &placeholders}), true};
  }
}

Model with_custom_kernels(const TfLiteModel& loaded, const TfLiteInterpreterOptions& options) {
  const Model& model = loaded.model;
  if (!loaded.has_placeholders && !may_use(model, options.registrations)) return model;
  KernelResolver resolver(model, options);
  Model own = Model::load(model.data(), model.path(), {.resolver = &resolver});
  if (!resolver.has_found_any) return model;
  for (const auto& [index, context] : resolver.contexts) context->init_nodes();
  return own;
}

}  // namespace junco::litert
