#include "ops/resources.h"

#include "base/fail.h"
#include "base/strings.h"
#include "graph/editor.h"
#include "ops/elements.h"

namespace junco {
namespace {

void check_handle(const Operands& in, size_t inputs, size_t outputs) {
  require_operands(in, inputs, outputs);
  require((in[0].dtype() == DType::resource || in[0].dtype() == DType::int32) && in[0].shape.elements() == 1,
          "input 0 must be one handle, not {}{}", in[0].dtype(), in[0].shape);
}

int32_t handle_of(const DynamicCall& call) { return *call.inputs[0].data<int32_t>(); }

void check_table_types(DType key, DType value) {
  require_support((key == DType::string && value == DType::int64) || (key == DType::int64 && value == DType::string),
                  "a table from {} to {} is not supported", key, value);
}

const std::string& string_at(const TensorRef& tensor, int64_t position) {
  static const std::string empty;
  const StringRef string = tensor.data<StringRef>()[position];
  return string != nullptr ? *string : empty;
}

}  // namespace

void Handle::expand(const Operands& in, Editor& editor) const {
  require_type(in.result().dtype == DType::resource || in.result().dtype == DType::int32, in.result());
  const Buffer<int32_t> elements(1);
  elements[0] = number;
  editor.set_constant(in.output_id(), shape, elements.bytes());
}

void ReadVariable::check(const Operands& in) const { check_handle(in, 1, 1); }

Prediction ReadVariable::predict(const Operands& /*in*/, Callees /*callees*/) const {
  return declared.rank() > 0 ? std::optional(std::vector{declared}) : std::nullopt;
}

void ReadVariable::run(const DynamicCall& call) const {
  const auto found = call.resources.variables.find(handle_of(call));
  if (found == call.resources.variables.end()) fail(ErrorCategory::runtime, "its variable has not been assigned");
  const Resources::Variable& variable = found->second;
  const bool as_declared = declared.rank() > 0 && declared.elements() == variable.shape.elements();
  const TensorRef output = call.outputs[0]->resize(as_declared ? declared : variable.shape);
  require(variable.dtype == output.dtype(), "its variable holds {}, not {}", variable.dtype, output.dtype());
  if (variable.dtype == DType::string) {
    // Copies, since the variable may be assigned while they are in use.
    std::ranges::transform(variable.strings, output.data<StringRef>(),
                           [&](const std::string& string) { return &call.strings.emplace_back(string); });
  } else {
    std::ranges::copy(variable.bytes, output.bytes);
  }
}

void AssignVariable::check(const Operands& in) const { check_handle(in, 2, 0); }

void AssignVariable::run(const DynamicCall& call) const {
  const TensorRef& source = call.inputs[1];
  Resources::Variable& variable = call.resources.variables[handle_of(call)];
  if (source.dtype() == DType::string) {
    std::vector<std::string> strings(source.elements());
    for (int64_t i = 0; i < source.elements(); ++i) strings[i] = string_at(source, i);
    variable.strings = std::move(strings);
  } else {
    variable.bytes.assign(source.bytes, source.bytes + source.value->byte_size());
  }
  variable.dtype = source.dtype();
  variable.shape = source.shape();
}

void FillTable::check(const Operands& in) const {
  check_handle(in, 3, 0);
  check_table_types(in[1].dtype(), in[2].dtype());
  require(in[1].shape == in[2].shape, "the keys have shape {}, and the values {}", in[1].shape, in[2].shape);
}

void FillTable::run(const DynamicCall& call) const {
  if (call.resources.tables.contains(handle_of(call))) return;
  const TensorRef& keys = call.inputs[1];
  const TensorRef& values = call.inputs[2];
  Resources::Table table{.key_type = keys.dtype()};
  for (int64_t i = 0; i < keys.elements(); ++i) {
    if (keys.dtype() == DType::string) {
      table.numbers.emplace(string_at(keys, i), values.data<int64_t>()[i]);
    } else {
      table.strings.emplace(keys.data<int64_t>()[i], string_at(values, i));
    }
  }
  call.resources.tables.emplace(handle_of(call), std::move(table));
}

void FindInTable::check(const Operands& in) const {
  check_handle(in, 3, 1);
  check_table_types(in[1].dtype(), in.result().dtype);
  require_same_dtype(in[2].type, in.result());
  require(in[2].shape.elements() > 0, "the default value is empty");
}

Prediction FindInTable::predict(const Operands& in, Callees /*callees*/) const { return std::vector{in[1].shape}; }

void FindInTable::run(const DynamicCall& call) const {
  const auto entry = call.resources.tables.find(handle_of(call));
  if (entry == call.resources.tables.end()) fail(ErrorCategory::runtime, "its table has not been filled");
  const Resources::Table& table = entry->second;
  const TensorRef& keys = call.inputs[1];
  require(keys.dtype() == table.key_type, "its table has keys of {}, not {}", table.key_type, keys.dtype());
  const TensorRef output = call.outputs[0]->resize(keys.shape());
  for (int64_t i = 0; i < keys.elements(); ++i) {
    if (keys.dtype() == DType::string) {
      const auto found = table.numbers.find(string_at(keys, i));
      output.data<int64_t>()[i] = found != table.numbers.end() ? found->second : *call.inputs[2].data<int64_t>();
    } else {
      const auto found = table.strings.find(keys.data<int64_t>()[i]);
      output.data<StringRef>()[i] = found != table.strings.end() ? &found->second : *call.inputs[2].data<StringRef>();
    }
  }
}

void TableSize::check(const Operands& in) const {
  check_handle(in, 1, 1);
  require_type(in.result().dtype == DType::int64, in.result());
}

Prediction TableSize::predict(const Operands& /*in*/, Callees /*callees*/) const { return std::vector{Shape{1}}; }

void TableSize::run(const DynamicCall& call) const {
  const auto entry = call.resources.tables.find(handle_of(call));
  *call.outputs[0]->resize({1}).data<int64_t>() =
      entry == call.resources.tables.end() ? 0 : std::ssize(entry->second.numbers) + std::ssize(entry->second.strings);
}

}  // namespace junco
