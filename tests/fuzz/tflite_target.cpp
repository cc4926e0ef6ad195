// Most changes to one field of a model break a rule that ties it to others, so these change the others to match.

#include <algorithm>
#include <array>

#include "fuzz/exercise.h"
#include "fuzz/flat_tree.h"
#include "fuzz/target.h"

namespace junco::fuzz {
namespace {

const FlatSchema& schema() {
  static const FlatSchema tflite("tflite");
  return tflite;
}

/// The bytes of an element, by the number of its type in the format. Those that are not plain count as one.
constexpr std::array<size_t, 19> widths{4, 2, 4, 1, 8, 1, 1, 2, 8, 1, 8, 16, 8, 1, 1, 4, 2, 1, 2};
constexpr int64_t float32 = 0, int32 = 2, uint8 = 3, int64 = 4, int16 = 7, int8 = 9;

size_t width_of(Table& tensor) { return widths.at(static_cast<size_t>(tensor["type"].integer()) % widths.size()); }

void shift(Field& field, int64_t by) {
  std::vector<int64_t> numbers = field.integers();
  for (int64_t& number : numbers) number += number < 0 ? 0 : by;
  field.set(numbers);
}

void append(Field& field, int64_t number) { field.bytes += bytes_of(number, field.width()); }

/// Repeats or cuts a list to `size` bytes.
void stretch(std::string& bytes, size_t size) {
  if (bytes.empty()) return;
  while (bytes.size() < size) bytes += std::string(bytes);
  bytes.resize(size);
}

/// Changes one graph of a model. It must have tensors and operators.
class GraphChanger {
 public:
  GraphChanger(Table& model, Table& graph, Choices& choices) : model_(model), graph_(graph), choices_(choices) {}

  void change(Table& donor) {
    Table& op = choices_.among(graph_["operators"].tables);
    switch (choices_.below(12)) {
      case 0: return change_size_everywhere();
      case 1: return change_shape(choices_.among(tensors_));
      case 2: return change_type();
      case 3: return swap_constant_and_input();
      case 4: return join(donor);
      case 5: return rewire(choices_.one_in(3) ? graph_["outputs"] : op["inputs"]);
      case 6: return change_op(op, donor);
      case 7: return change_inside(choices_.among(tensors_)["quantization"], donor);
      case 8:
      case 9: return change_options(op, donor);
      default: return change_constant();
    }
  }

 private:
  /// Null unless the tensor is a constant.
  std::string* data_of(Table& tensor) {
    const auto index = static_cast<size_t>(tensor["buffer"].integer());
    if (index == 0 || index >= buffers_.size() || buffers_[index]["data"].bytes.empty()) return nullptr;
    return &buffers_[index]["data"].bytes;
  }

  /// Makes a tensor's data and scales fit its shape.
  void refit(Table& tensor) {
    constexpr size_t most_bytes = 16 << 10;
    const std::vector<int64_t> shape = tensor["shape"].integers();
    size_t size = width_of(tensor);
    for (const int64_t length : shape) size = std::min(size * static_cast<uint32_t>(length), most_bytes);
    if (std::string* data = data_of(tensor)) stretch(*data, size);
    for (Table& quantization : tensor["quantization"].tables) {
      const auto axis = static_cast<size_t>(quantization["quantized_dimension"].integer());
      if (axis >= shape.size() || quantization["scale"].integers().size() < 2) continue;
      for (Field* list : {&quantization["scale"], &quantization["zero_point"]}) {
        stretch(list->bytes, std::min(static_cast<uint32_t>(shape[axis]) * list->width(), most_bytes));
      }
    }
  }

  void change_size_everywhere() {
    const std::vector<int64_t> sizes = choices_.among(tensors_)["shape"].integers();
    const int64_t old = sizes.empty() ? 1 : choices_.among(sizes);
    const int64_t size = choices_.size();
    for (Table& tensor : tensors_) {
      std::vector<int64_t> shape = tensor["shape"].integers();
      if (std::ranges::count(shape, old) == 0) continue;
      std::ranges::replace(shape, old, size);
      tensor["shape"].set(shape);
      refit(tensor);
    }
  }

  void change_shape(Table& tensor) {
    std::vector<int64_t> shape = tensor["shape"].integers();
    const auto axis = shape.begin() + static_cast<ptrdiff_t>(choices_.below(shape.size()));
    if (shape.empty() || choices_.one_in(4)) {
      shape.insert(axis, choices_.one_in(2) ? 1 : choices_.size());
    } else if (choices_.one_in(4)) {
      shape.erase(axis);
    } else {
      *axis = choices_.one_in(8) ? choices_.integer(*axis) : choices_.size();
    }
    tensor["shape"].set(shape);
    refit(tensor);
  }

  void change_type() {
    static constexpr std::array usual{float32, int32, uint8, int64, int16, int8};
    const int64_t type =
        choices_.one_in(2) ? choices_.among(usual) : static_cast<int64_t>(choices_.below(widths.size()));
    Table& chosen = choices_.among(tensors_);
    const int64_t old = chosen["type"].integer();
    const bool changes_all = !choices_.one_in(3);
    for (Table& tensor : tensors_) {
      if (changes_all ? tensor["type"].integer() != old : &tensor != &chosen) continue;
      const size_t old_width = std::min(width_of(tensor), sizeof(int64_t));
      tensor["type"].set({type});
      if (std::string* data = data_of(tensor)) {
        const std::string numbers = std::exchange(*data, {});
        for (size_t i = 0; i < numbers.size() / old_width; ++i) {
          *data += bytes_of(integer_at(numbers, old_width, i), std::min(width_of(tensor), sizeof(int64_t)));
        }
      }
      refit(tensor);
      if (choices_.one_in(4)) continue;
      Table quantization = schema().make("QuantizationParameters");
      choices_.change_element(quantization["scale"].bytes, sizeof(float), true);
      quantization["scale"].bytes.back() &= 0x7f;
      quantization["zero_point"].set({type == uint8 ? 128 : 0});
      if (width_of(tensor) <= 2 && tensor["quantization"].tables.empty())
        tensor["quantization"].tables = {quantization};
    }
  }

  /// A constant that becomes an input needs a DynamicExecutor, and an input that becomes a constant is folded.
  void swap_constant_and_input() {
    const auto index = static_cast<int64_t>(choices_.below(tensors_.size()));
    Table& tensor = tensors_[index];
    std::vector<int64_t> inputs = graph_["inputs"].integers();
    if (std::erase(inputs, index) > 0) {
      tensor["buffer"].set({std::ssize(buffers_)});
      std::string& data = buffers_.emplace_back(schema().make("Buffer"))["data"].bytes;
      data = bytes_of(choices_.below(3), std::min(width_of(tensor), sizeof(int64_t)));
      refit(tensor);
    } else if (data_of(tensor) != nullptr) {
      inputs.push_back(index);
    }
    graph_["inputs"].set(inputs);
  }

  void change_constant() {
    for (size_t tried = 0; tried < tensors_.size(); ++tried) {
      Table& tensor = choices_.among(tensors_);
      if (std::string* data = data_of(tensor)) {
        return choices_.change_element(*data, std::min(width_of(tensor), sizeof(int64_t)),
                                       tensor["type"].integer() == float32);
      }
    }
  }

  void rewire(Field& operands) {
    std::vector<int64_t> ids = operands.integers();
    if (ids.empty() || choices_.one_in(3)) ids.push_back(0);
    choices_.among(ids) = static_cast<int64_t>(choices_.below(tensors_.size() + 1)) - 1;
    operands.set(ids);
  }

  void change_inside(Field& field, Table& donor) {
    if (!field.tables.empty()) schema().change(field.tables[0], donor, choices_);
  }

  void change_options(Table& op, Table& donor) {
    change_inside(op["builtin_options"], donor);
    change_inside(op["builtin_options_2"], donor);
    if (std::string& custom = op["custom_options"].bytes; !custom.empty()) {
      choices_.change_element(custom, choices_.one_in(2) ? 1 : 4, choices_.one_in(4));
    }
  }

  /// Gives an op the code and the options of one of the donor's.
  void change_op(Table& op, Table& donor) {
    std::vector<Table>& codes = model_["operator_codes"].tables;
    std::vector<Table>& others = donor["subgraphs"].tables[0]["operators"].tables;
    if (others.empty()) return;
    Table& other = choices_.among(others);
    op["opcode_index"].set({std::ssize(codes) + other["opcode_index"].integer()});
    for (const char* name : {"builtin_options", "builtin_options_2", "custom_options"}) op[name] = other[name];
    std::ranges::copy(donor["operator_codes"].tables, std::back_inserter(codes));
  }

  /// Appends the donor's main graph, with one of this one's outputs for its first input.
  void join(Table donor) {
    Table& other = donor["subgraphs"].tables[0];
    std::vector<Table>& codes = model_["operator_codes"].tables;
    for (Table& tensor : other["tensors"].tables) {
      if (const int64_t buffer = tensor["buffer"].integer(); buffer > 0)
        tensor["buffer"].set({buffer + std::ssize(buffers_)});
    }
    for (const char* name : {"inputs", "outputs"}) shift(other[name], std::ssize(tensors_));
    const int64_t joint = other["inputs"].integer();
    for (Table& op : other["operators"].tables) {
      for (const char* name : {"inputs", "outputs", "intermediates"}) shift(op[name], std::ssize(tensors_));
      op["opcode_index"].set({op["opcode_index"].integer() + std::ssize(codes)});
      std::vector<int64_t> inputs = op["inputs"].integers();
      std::ranges::replace(inputs, joint, graph_["outputs"].integer());
      op["inputs"].set(inputs);
    }
    for (const int64_t input : other["inputs"].integers()) append(graph_["inputs"], input);
    graph_["outputs"].bytes = other["outputs"].bytes + (choices_.one_in(4) ? graph_["outputs"].bytes : "");
    for (const char* name : {"tensors", "operators"})
      std::ranges::move(other[name].tables, std::back_inserter(graph_[name].tables));
    for (const char* name : {"buffers", "operator_codes"})
      std::ranges::move(donor[name].tables, std::back_inserter(model_[name].tables));
  }

  Table& model_;
  Table& graph_;
  Choices& choices_;
  std::vector<Table>& tensors_ = graph_["tensors"].tables;
  std::vector<Table>& buffers_ = model_["buffers"].tables;
};

std::string change_model(const std::string& input, const std::string& donor_bytes, Choices& choices) {
  std::optional<Table> model = schema().read(input, "Model");
  if (!model || (*model)["subgraphs"].tables.empty()) return donor_bytes;
  std::optional<Table> donor = schema().read(donor_bytes, "Model");
  if (!donor || (*donor)["subgraphs"].tables.empty()) donor = model;
  Table& graph = choices.among((*model)["subgraphs"].tables);
  if (graph["tensors"].tables.empty() || graph["operators"].tables.empty() || choices.one_in(5)) {
    schema().change(*model, *donor, choices);
  } else {
    GraphChanger(*model, graph, choices).change(*donor);
  }
  return schema().write(*model);
}

void run_model(const std::string& input) {
  exercise(Model::load(std::as_bytes(std::span(input)), "input.tflite", {.limits = tight_limits}));
}

/// The first target looks after the models inside, so this one only loads.
void run_bundle(const std::string& input) {
  Model::load(std::as_bytes(std::span(input)), "input.litertlm", {.limits = tight_limits});
}

/// Mostly changes one number of the header, so that the sections stay where it says that they are.
std::string change_bundle(const std::string& input, const std::string& donor, Choices& choices) {
  constexpr size_t header_end_position = 3;
  std::string header = input.substr(0, static_cast<size_t>(integer_at(input, 8, header_end_position)));
  const std::string rest = input.substr(header.size());
  if (header.size() < 8 || choices.one_in(10)) {
    choices.change_bytes(header, donor);
  } else {
    choices.change_element(header, size_t{1} << choices.below(4), false);
  }
  return header + rest;
}

}  // namespace

Target tflite_target() { return {"tflite", run_model, change_model}; }
Target litertlm_target() { return {"litertlm", run_bundle, change_bundle}; }

}  // namespace junco::fuzz
