#include "backends/cpu/half_precision.h"

#include "backends/cpu/common.h"
#include "backends/cpu/steps/factories.h"
#include "backends/float16_range.h"
#include "base/resource_budget.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/numbers.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"

namespace junco::cpu {
namespace {

class Converter {
 public:
  Converter(Graph& graph, const Isa& isa)
      : graph_(graph),
        isa_(isa),
        halves_(graph.values.size(), no_value),
        forms_(graph.values.size(), Form::full),
        is_output_(graph.values.size()) {
    for (const ValueId id : graph.outputs) is_output_[id] = true;
  }

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (is_eligible(node) && (is_layer(node) || follows_layer(node))) {
        add_in_half(std::move(node));
        continue;
      }
      for (const ValueId id : node.inputs) widen(id, node.origin);
      reuse_stored_halves(node);
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  /// In which type a value of the original graph is computed.
  enum class Form { full, half, half_and_widened };

  bool is_constant(ValueId id) const {
    return graph_[id].constant || (halves_[id] != no_value && graph_[halves_[id]].constant);
  }

  bool is_eligible(const Node& node) const {
    const auto can_narrow = [&](ValueId id) {
      if (id == no_value) return true;
      const Value& value = graph_[id];
      return value.type.is_float() && !value.is_state && value.shape.elements() > 0 &&
             (!value.constant || fits_float16(value));
    };
    return node.outputs.size() == 1 && can_narrow(node.output()) && std::ranges::all_of(node.inputs, can_narrow);
  }

  bool is_layer(const Node& node) const {
    const auto* conv = node.as<Conv>();
    if (conv == nullptr && node.as<MatMul>() == nullptr) return false;
    if (!is_constant(node.inputs[1]) || (node.input(2) != no_value && !is_constant(node.inputs[2]))) return false;
    if (conv == nullptr || !conv->depthwise) return suits_gemm(graph_, node);
    const int64_t channels = graph_[node.inputs[0]].shape[3];
    return channels == graph_[node.inputs[1]].shape[3] && channels >= isa_.float16->vector->lanes;
  }

  /// Whether the op is as good in float16, and all its activations are float16 already.
  bool follows_layer(const Node& node) const {
    const auto is_half = [&](ValueId id) { return id == no_value || graph_[id].constant || forms_[id] != Form::full; };
    if (!std::ranges::all_of(node.inputs, is_half)) return false;
    const VectorKernels& kernels = *isa_.float16->vector;
    if (const auto* unary = node.as<Unary>()) return kernels.unary(unary->kind) != nullptr;
    if (const auto* binary = node.as<Binary>()) {
      // A square may well overflow, as in a variance.
      return kernels.binary_float16(binary->kind) != nullptr && node.inputs[0] != node.inputs[1];
    }
    if (const auto* pool = node.as<Pool>())
      return kernels.pool(pool->kind, false) != nullptr && pool->height * pool->width <= UINT16_MAX;
    // Widening an image costs less before it is enlarged.
    if (node.as<Resize>() != nullptr) return !is_output_[node.output()];
    if (node.as<Pad>() != nullptr) return node.input(1) == no_value || graph_[node.inputs[1]].constant;
    return node.as<Reshape>() != nullptr || node.as<StridedCopy>() != nullptr || node.as<Concat>() != nullptr;
  }

  void add_in_half(Node node) {
    for (ValueId& id : node.inputs) id = id == no_value ? no_value : narrow(id, node.origin);
    const ValueId output = node.output();
    node.outputs[0] = add_half_of(output);
    forms_[output] = Form::half;
    const Origin origin = node.origin;
    graph_.nodes.push_back(std::move(node));
    if (is_output_[output]) widen(output, origin);
  }

  /// Weights that the file stores as float16 need no conversion.
  void reuse_stored_halves(const Node& node) {
    const auto* op = node.as<Decompress>();
    if (op == nullptr || op->stored != StoredType::float16 || !graph_[node.inputs[0]].constant) return;
    const ValueId half = add_half_of(node.output());
    graph_[half].constant = graph_[node.inputs[0]].constant;
  }

  ValueId add_half_of(ValueId id) { return halves_[id] = graph_.add({{DType::float16}, graph_[id].shape}); }

  ValueId narrow(ValueId id, const Origin& origin) {
    if (halves_[id] != no_value) return halves_[id];
    const ValueId half = add_half_of(id);
    if (!graph_[id].constant) {
      graph_.nodes.push_back({std::make_shared<Cast>(), {id}, {half}, origin});
      return half;
    }
    ResourceBudget::spend(static_cast<int64_t>(graph_[half].byte_size()));
    const Buffer<std::byte> elements(graph_[half].byte_size());
    isa_.vector->conversions(Storage::float16)
        .narrow(constant_rows(graph_[id].constant.get()), {elements.data()}, {1, graph_[id].shape.elements()}, {});
    graph_[half].constant = elements.bytes();
    return half;
  }

  void widen(ValueId id, const Origin& origin) {
    if (id == no_value || forms_[id] != Form::half) return;
    graph_.nodes.push_back({std::make_shared<Cast>(), {halves_[id]}, {id}, origin});
    forms_[id] = Form::half_and_widened;
  }

  Graph& graph_;
  const Isa& isa_;
  std::vector<ValueId> halves_;  // The float16 version of each original value, if it has one yet.
  std::vector<Form> forms_;
  std::vector<bool> is_output_;
};

}  // namespace

void convert_to_float16(Graph& graph, const Isa& isa) {
  if (isa.float16 != nullptr) Converter(graph, isa).run();
}

}  // namespace junco::cpu
