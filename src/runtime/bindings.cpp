#include "runtime/bindings.h"

#include <algorithm>
#include <set>

#include "base/fail.h"

namespace junco {
namespace {

using Bytes = std::span<const std::byte>;

bool overlap(Bytes a, Bytes b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

bool is_same_memory(Bytes a, Bytes b) { return a.data() == b.data() && a.size() == b.size(); }

std::vector<Bytes> bytes_of_each(const std::vector<Tensor>& tensors) {
  std::vector<Bytes> bytes;
  bytes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) bytes.emplace_back(tensor.bytes());
  return bytes;
}

/// The elements of `given`, under the name and quantisation of `own`.
Tensor in_place_of(const Tensor& own, const Tensor& given) {
  constexpr ErrorCategory wrong = ErrorCategory::invalid_argument;
  own.check_accepts(given.dtype(), given.shape());
  if (own.dtype() == DType::string) fail(wrong, "tensor '{}' holds strings, which cannot be bound", own.name());
  if (!given.quantization().empty() && given.quantization() != own.quantization()) {
    fail(wrong, "tensor '{}' cannot be bound to one with another scale or zero point", own.name());
  }
  const std::span<std::byte> bytes = given.bytes();
  const size_t alignment = own.dtype() == DType::complex64 ? sizeof(float) : size_of(own.dtype());
  if (!bytes.empty() && (bytes.data() == nullptr || reinterpret_cast<uintptr_t>(bytes.data()) % alignment != 0)) {
    fail(wrong, "the memory bound to tensor '{}' must start at a multiple of {} bytes", own.name(), alignment);
  }
  return given.with_info(own.info());
}

}  // namespace

Bindings::Bindings(Execution& execution) : execution_(execution) {
  // An output that is an input of the graph shares its memory, and would be lost if that were overwritten.
  std::set<int> inputs;
  for (const Tensor& input : execution.inputs) inputs.insert(input.info().index);
  for (size_t position = 0; position < execution_.outputs.size(); ++position) {
    Tensor& output = execution.outputs[position];
    if (!inputs.contains(output.info().index) || !execution.can_relocate(output.info().index)) continue;
    output = output.clone();
    execution_.is_output_bound[position] = true;
  }
}

void Bindings::bind_input(size_t position, const Tensor& tensor) {
  const Tensor bound = in_place_of(execution_.inputs[position], tensor);
  for (Tensor& input : execution_.inputs) {
    if (input.info().index == bound.info().index) input = bound;
  }
  bound_inputs_.insert(position);
  is_routed_ = false;
}

void Bindings::bind_output(size_t position, const Tensor& tensor) {
  execution_.outputs[position] = in_place_of(execution_.outputs[position], tensor);
  execution_.is_output_bound[position] = true;
  is_routed_ = false;
}

void Bindings::inherit(const Bindings& earlier) {
  const auto still_fits = [](const Tensor& old, const Tensor& now) {
    return old.shape() == now.shape() && old.dtype() != DType::string;
  };
  const std::vector<Tensor>& old_inputs = earlier.execution_.inputs;
  for (size_t position = 0; position < old_inputs.size(); ++position) {
    const Tensor& old = old_inputs[position];
    const auto is_written = [&](const Tensor& output) { return overlap(output.bytes(), old.bytes()); };
    const bool is_bound =
        earlier.bound_inputs_.contains(position) || std::ranges::any_of(earlier.execution_.outputs, is_written);
    if (is_bound && still_fits(old, execution_.inputs[position])) bind_input(position, old);
  }
  for (size_t position = 0; position < execution_.outputs.size(); ++position) {
    const Tensor& old = earlier.execution_.outputs[position];
    const auto input = std::ranges::find_if(old_inputs, [&](const Tensor& each) {
      return overlap(each.bytes(), old.bytes()) && each.dtype() == old.dtype() && each.shape() == old.shape();
    });
    if (input != old_inputs.end()) {
      bind_output(position, execution_.inputs[input - old_inputs.begin()]);
    } else if (earlier.execution_.is_output_bound[position] && still_fits(old, execution_.outputs[position])) {
      bind_output(position, old);
    }
  }
}

void Bindings::route() {
  const std::vector<Tensor>& inputs = execution_.inputs;
  const std::vector<Tensor>& outputs = execution_.outputs;
  before_run_.clear();
  after_run_.clear();
  for (const Tensor& input : inputs) {
    const ValueId id = input.info().index;
    if (execution_.can_relocate(id)) {
      execution_.relocate(id, input);
    } else if (input.dtype() != DType::string) {
      before_run_.push_back({input, execution_.exposed.at(id)});
    }
  }
  const std::vector<Bytes> read = bytes_of_each(inputs);
  const std::vector<Bytes> written = bytes_of_each(outputs);
  std::set<ValueId> routed;
  for (size_t position = 0; position < outputs.size(); ++position) {
    const Tensor& output = outputs[position];
    const ValueId id = output.info().index;
    for (size_t other = 0; other < position; ++other) {
      if (!overlap(written[other], written[position])) continue;
      if (outputs[other].info().index == id && is_same_memory(written[other], written[position])) continue;
      fail(ErrorCategory::invalid_argument, "outputs '{}' and '{}' overlap in memory; bind each to a tensor of its own",
           outputs[other].name(), output.name());
    }
    bool is_safe = true;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!overlap(read[input], written[position])) continue;
      if (!is_same_memory(read[input], written[position])) {
        fail(ErrorCategory::invalid_argument,
             "output '{}' overlaps input '{}' in part; they must have the same memory, or none in common",
             output.name(), inputs[input].name());
      }
      execution_.is_output_bound[position] = true;
      is_safe = is_safe && execution_.can_overwrite(inputs[input].info().index, id);
    }
    if (output.dtype() != DType::string) route_output(position, is_safe, routed.insert(id).second);
  }
  is_routed_ = true;
}

/// `is_safe` says that no input in the output's memory is read too late; `is_first` that no earlier output is the same
/// value.
void Bindings::route_output(size_t position, bool is_safe, bool is_first) {
  const Tensor& output = execution_.outputs[position];
  const ValueId id = output.info().index;
  const Tensor& used = execution_.exposed.at(id);
  const auto has_id = [&](const Tensor& input) { return input.info().index == id; };
  if (!execution_.can_relocate(id)) {
    after_run_.push_back({used, output});
  } else if (std::ranges::any_of(execution_.inputs, has_id)) {
    if (is_same_memory(used.bytes(), output.bytes())) return;
    before_run_.push_back({used, staging_for(position)});
    after_run_.push_back({staging_for(position), output});
  } else {
    if (is_first) execution_.relocate(id, is_safe ? output : staging_for(position));
    if (!is_same_memory(used.bytes(), output.bytes())) after_run_.push_back({used, output});
  }
}

const Tensor& Bindings::staging_for(size_t position) {
  const TensorInfo& info = execution_.outputs[position].info();
  Tensor& staging = staging_.try_emplace(position, info).first->second;
  if (staging.shape() != info.shape) staging = Tensor(info);
  return staging;
}

bool Bindings::run(const RunContext& run) {
  if (!is_routed_) route();
  for (const Copy& copy : before_run_) copy.to.copy_from(copy.from);
  const bool has_reshaped = execution_.run(run);
  if (has_reshaped) is_routed_ = false;
  for (size_t position = 0; has_reshaped && position < execution_.outputs.size(); ++position) {
    const Tensor& output = execution_.outputs[position];
    const Shape& shape = execution_.exposed.at(output.info().index).shape();
    if (!execution_.is_output_bound[position] || shape == output.shape()) continue;
    fail(ErrorCategory::runtime, "this run gave output '{}' the shape {}, but it is bound to a tensor of shape {}",
         output.name(), shape, output.shape());
  }
  for (const Copy& copy : after_run_) copy.to.copy_from(copy.from);
  return has_reshaped;
}

}  // namespace junco
