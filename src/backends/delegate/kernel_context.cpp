#include "backends/delegate/kernel_context.h"

#include <cstdio>

namespace junco::delegate {

KernelContext::KernelContext(const Graph& graph, Model model, size_t index, int threads)
    : TfLiteContext{.recommended_num_threads = threads},
      model_(std::move(model)),
      declared_(model_.subgraph(index)),
      tensors_(*this, graph, declared_.tensors) {
  impl = empty_subgraph_.data();
  for (int id = 0; id < std::ssize(declared_.tensors); ++id) {
    if (graph[id].is_state) variables_.push_back(id);
  }
  install_tensor_callbacks();
  const auto refuse = [](TfLiteContext* context, auto...) {
    report(context, "only a delegate may read or change the execution plan");
    return TfLiteStatus::error;
  };
  get_execution_plan = refuse;
  get_node_and_registration = refuse;
  preview_partitioning = refuse;
  replace_node_subsets = refuse;
#ifdef _WIN32
  // There, LiteRT's struct ends with these two, for kernels in a DLL that has a heap of its own.
  padding_[0] = reinterpret_cast<void*>(&tflite::new_c_array<int>);
  padding_[1] = reinterpret_cast<void*>(+[](TfLiteIntArray* array) { std::free(array); });
#endif
}

void KernelContext::report_list(TfLiteContext* context, const char* format, va_list arguments) noexcept {
  std::array<char, 1000> message{};
  std::vsnprintf(message.data(), message.size(), format, arguments);
  run_callback(context, [&](KernelContext& self) { self.add_message(message.data()); });
}

void KernelContext::report(TfLiteContext* context, const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  report_list(context, format, arguments);
  va_end(arguments);
}

void KernelContext::install_tensor_callbacks() {
  report_error = report;
  add_tensors = [](TfLiteContext* context, int count, int* first) {
    return run_callback(context, [&](KernelContext& self) {
      const int index = self.tensors_.add(count);
      if (first != nullptr) *first = index;
    });
  };
  resize_tensor = [](TfLiteContext* context, TfLiteTensor* tensor, TfLiteIntArray* dims) {
    return run_callback(context, [&](KernelContext& self) {
      // The host now owns `dims`, and the kernel may still read it as the tensor's.
      Array taken(dims == non_null(tensor).dims ? nullptr : dims, std::free);
      self.tensors_.resize(self.tensors_.index_of(tensor), shape_from(dims));
      if (taken) std::free(std::exchange(tensor->dims, taken.release()));
    });
  };
  get_external_context = [](TfLiteContext* context, int type) {
    const std::map<int, void*>& known = static_cast<KernelContext*>(context)->external_contexts_;
    return known.contains(type) ? known.at(type) : nullptr;
  };
  set_external_context = [](TfLiteContext* context, int type, void* external) {
    run_callback(context, [&](KernelContext& self) { self.external_contexts_[type] = external; });
  };
  get_model_metadata = [](const TfLiteContext* context, const char* name, const char** bytes, size_t* size) {
    if (name == nullptr || bytes == nullptr || size == nullptr) return TfLiteStatus::error;
    const auto& metadata = static_cast<const KernelContext*>(context)->model_.metadata();
    const auto found = std::ranges::find_if(metadata, [&](const auto& entry) { return entry.first == name; });
    const bool exists = found != metadata.end();
    *bytes = exists ? reinterpret_cast<const char*>(found->second.data()) : nullptr;
    *size = exists ? found->second.size() : 0;
    return exists ? TfLiteStatus::ok : TfLiteStatus::error;
  };
  release_subgraph_context = [](TfLiteContext* context, int index) {
    report(context, "Junco does not expose subgraph %d to kernels or delegates", index);
    return TfLiteStatus::error;
  };
  acquire_subgraph_context = [](TfLiteContext* context, int index, TfLiteContext** /*acquired*/) {
    return context->release_subgraph_context(context, index);
  };
}

}  // namespace junco::delegate
