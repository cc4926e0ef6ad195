#include "backends/delegate/context.h"

#include <set>

#include "base/fail.h"

namespace junco::delegate {
namespace {

// A delegate may report on each node that it declines; the cause of a failure comes last.
constexpr size_t max_report_length = 1000;

}  // namespace

Context::Context(std::shared_ptr<Delegate> delegate, const Graph& graph, const std::vector<bool>& has_shape,
                 Model model, size_t index, int threads)
    : KernelContext(graph, std::move(model), index, threads),
      delegate_(std::move(delegate)),
      plan_(graph, has_shape, model_, index) {
  install_callbacks();
  for (const Node& step : plan_.steps()) {
    if (!plan_[step.origin.index].is_offered) continue;
    for (const ValueId id : step.inputs) {
      if (id != no_value && graph[id].constant) tensors_.set_constant(id, graph[id].constant, model_.data());
    }
  }
}

Context::~Context() {
  if (delegate_->is_left_to_parent()) return;
  const std::lock_guard lock(delegate_->mutex);
  for (TfLiteTensor& tensor : tensors_.all()) {
    if (tensor.buffer_handle != -1 && tensor.delegate != nullptr && tensor.delegate->free_buffer_handle != nullptr) {
      tensor.delegate->free_buffer_handle(this, tensor.delegate, &tensor.buffer_handle);
    }
  }
  for (const auto& [index, kernel] : kernels_) {
    const PlanEntry& entry = *kernel.entry;
    if (entry.registration.free != nullptr && entry.node.user_data != nullptr) {
      entry.registration.free(this, entry.node.user_data);
    }
  }
}

void Context::add_message(std::string_view message) {
  while (message.ends_with('\n')) message.remove_suffix(1);
  if (!messages_.empty()) messages_ += "; ";
  messages_ += message;
  if (messages_.size() > max_report_length) messages_.replace(0, messages_.size() - max_report_length, "...");
  std::ranges::replace(messages_, '\n', ' ');
}

void Context::install_callbacks() {
  get_execution_plan = [](TfLiteContext* context, TfLiteIntArray** plan) {
    return run_callback<Context>(context, [&](Context& self) {
      if (self.listed_plan_ == nullptr) {
        std::vector<int> indices;
        for (const Node& step : self.plan_.steps()) indices.push_back(step.origin.index);
        self.listed_plan_ = self.keep(indices);
      }
      non_null(plan) = self.listed_plan_;
    });
  };
  get_node_and_registration = [](TfLiteContext* context, int index, TfLiteNode** node, TfLiteRegistration** found) {
    return run_callback<Context>(context, [&](Context& self) {
      non_null(node) = &self.plan_[index].node;
      non_null(found) = &self.plan_[index].registration;
    });
  };
  preview_partitioning = [](TfLiteContext* context, const TfLiteIntArray* nodes, TfLiteDelegateParams** partitions,
                            int* count) {
    return run_callback<Context>(context, [&](Context& self) {
      const std::vector<Partition> parts = self.plan_.preview(non_null(nodes).span());
      self.previewed_.clear();
      for (const Partition& part : parts) self.previewed_.push_back(self.params_of(part, nullptr));
      non_null(partitions) = self.previewed_.data();
      non_null(count) = static_cast<int>(parts.size());
    });
  };
  replace_node_subsets = [](TfLiteContext* context, TfLiteRegistration registration, const TfLiteIntArray* nodes,
                            TfLiteDelegate* owner) {
    return run_callback<Context>(context,
                                 [&](Context& self) { self.add_kernels(registration, non_null(nodes).span(), owner); });
  };
}

TfLiteIntArray* Context::keep(std::span<const int> numbers) {
  return arrays_.emplace_back(Array(tflite::c_array_of<int>(numbers), std::free)).get();
}

TfLiteDelegateParams Context::params_of(const Partition& part, TfLiteDelegate* owner) {
  return {owner, keep(part.nodes), keep(part.inputs), keep(part.outputs)};
}

void Context::add_kernels(const TfLiteRegistration& registration, std::span<const int> nodes, TfLiteDelegate* owner) {
  require_support(may_replace_, "nodes can be replaced only while the delegate is being applied");
  require_support(nodes.empty() || registration.invoke != nullptr,
                  "the delegate's kernel registration has no `invoke` function");
  const std::map<int, Partition> parts = plan_.replace(nodes);
  listed_plan_ = nullptr;
  for (const auto& [index, part] : parts) {
    PlanEntry& kernel = plan_[index];
    kernel.registration = registration;
    kernel.registration.builtin_code = static_cast<int32_t>(tflite::Code::DELEGATE);
    kernel.node.delegate = owner;
    kernel.node.builtin_data = &kernels_.emplace(index, Kernel{&kernel, params_of(part, owner)}).first->second.params;
    for (const ValueId id : part.outputs) tensors_[id].delegate = owner;
  }
  for (const auto& [index, part] : parts) {
    TfLiteNode& node = plan_[index].node;
    if (registration.init != nullptr)
      node.user_data = registration.init(this, static_cast<char*>(node.builtin_data), 0);
  }
}

template <typename Action>
void Context::call_delegate(std::string_view task, const Action& action) {
  const std::lock_guard lock(delegate_->mutex);
  if (delegate_->is_left_to_parent()) {
    fail(ErrorCategory::invalid_state, "{} was opened before this process was forked; load the delegate after forking",
         delegate_->label());
  }
  try {
    if (action() == TfLiteStatus::ok) return;
  } catch (const std::exception& error) {
    add_message(error.what());
  }
  fail(ErrorCategory::runtime, "{} failed to {}: {}", delegate_->label(), task,
       messages_.empty() ? "it gave no reason" : std::exchange(messages_, {}));
}

void Context::apply_delegate() {
  may_replace_ = true;
  call_delegate("take the model", [&] { return delegate_->handle->prepare(this, delegate_->handle.get()); });
  may_replace_ = false;
  release_unused_constants();
}

void Context::release_unused_constants() {
  std::set<int> used;
  for (const auto& [index, kernel] : kernels_) {
    std::ranges::copy(kernel.params.input_tensors->span(), std::inserter(used, used.end()));
  }
  for (const Node& step : plan_.steps()) {
    for (const ValueId id : step.inputs) {
      if (id != no_value && !used.contains(id) && tensors_[id].allocation_type == TfLiteAllocationType::read_only) {
        tensors_.release_constant(id);
      }
    }
  }
}

std::vector<Shape> Context::prepare(int kernel, const Graph& graph, std::span<const ValueId> inputs,
                                    std::span<const ValueId> outputs) {
  PlanEntry& entry = plan_[kernel];
  std::vector<Shape> shapes;
  // Messages from the kernel's `init` are kept until now, since this is where its failure shows.
  call_delegate("prepare", [&] {
    for (const ValueId id : inputs) tensors_.resize(id, graph[id].shape);
    for (const ValueId id : outputs) tensors_.allocate(id);
    const TfLiteStatus status =
        entry.registration.prepare ? entry.registration.prepare(this, &entry.node) : TfLiteStatus::ok;
    if (status != TfLiteStatus::ok) return status;
    if (entry.node.temporaries != nullptr) {
      for (const int index : entry.node.temporaries->span()) tensors_.allocate(index);
    }
    for (const ValueId id : outputs) shapes.push_back(shape_from(tensors_[id].dims));
    return status;
  });
  return shapes;
}

std::byte* Context::elements_of(ValueId id, const TensorRef& expected) {
  TfLiteTensor& tensor = tensors_[id];
  if (tensor.data_is_stale) {
    if (tensor.delegate == nullptr || tensor.delegate->copy_from_buffer_handle == nullptr ||
        tensor.delegate->copy_from_buffer_handle(this, tensor.delegate, tensor.buffer_handle, &tensor) !=
            TfLiteStatus::ok) {
      fail(ErrorCategory::runtime, "tensor {} cannot be read from the device", id);
    }
    tensor.data_is_stale = false;
  }
  if (tensor.bytes != expected.value->byte_size() || (tensor.data == nullptr && tensor.bytes > 0)) {
    fail(ErrorCategory::runtime, "the delegate left tensor {} with {} bytes, but it is {}{}", id,
         tensor.data ? tensor.bytes : 0, expected.dtype(), expected.shape());
  }
  return static_cast<std::byte*>(tensor.data);
}

void Context::invoke(int kernel, std::span<const ValueId> inputs, std::span<const ValueId> outputs, const Call& call) {
  PlanEntry& entry = plan_[kernel];
  const auto fetch = [&](ValueId id, const TensorRef& to) {
    std::copy_n(elements_of(id, to), to.value->byte_size(), to.bytes);
  };
  messages_.clear();
  call_delegate("run", [&] {
    for (size_t position = 0; position < inputs.size(); ++position) {
      const TensorRef& from = call.inputs[position];
      std::copy_n(from.bytes, from.value->byte_size(), elements_of(inputs[position], from));
    }
    const TfLiteStatus status = entry.registration.invoke(this, &entry.node);
    if (status != TfLiteStatus::ok) return status;
    for (size_t position = 0; position < outputs.size(); ++position) fetch(outputs[position], call.outputs[position]);
    for (size_t position = 0; position < inputs.size(); ++position) {
      if (call.inputs[position].value->is_state) fetch(inputs[position], call.inputs[position]);
    }
    return status;
  });
}

}  // namespace junco::delegate
