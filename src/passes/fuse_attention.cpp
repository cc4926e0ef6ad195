// Every exporter arranges the heads in its own way, with reshapes, transposes and repetitions around the two matrix
// products. So rather than match a fixed pattern, this pass starts from the rows of the second product and traces which
// elements each depends on.

#include <cmath>
#include <map>
#include <tuple>

#include "graph/pattern.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/select.h"
#include "ops/elementwise/unary.h"
#include "ops/lowering.h"
#include "ops/nn/attention.h"
#include "ops/nn/matmul.h"
#include "ops/nn/softmax.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"
#include "passes/passes.h"
#include "passes/trace_view.h"

namespace junco {
namespace {

/// Whether `id` is constant, or comes from a node that was left unfolded to keep constants compressed.
bool holds_weights(const Editor& editor, ValueId id) {
  const auto is_constant = [&](ValueId input) { return input == no_value || editor[input].constant; };
  return is_constant(id) || (editor.producer(id) && std::ranges::all_of(editor.producer(id)->inputs, is_constant));
}

/// Whether `node` is a float product of two activations. A layer with weights is better off with them packed.
bool multiplies_activations(const Editor& editor, const Node& node) {
  const auto has_floats = [&](ValueId id) { return editor[id].type.is_float() && editor[id].shape.elements() > 0; };
  return node.as<MatMul>() != nullptr && node.input(2) == no_value && has_floats(node.inputs[0]) &&
         has_floats(node.inputs[1]) && !holds_weights(editor, node.inputs[1]);
}

/// One input's share in some elements of a matrix product.
struct ProductOperand {
  ViewedValue starts;        ///< Where the run that each element sums over begins.
  StridedView::Axis summed;  ///< That run.
};

std::optional<ProductOperand> operand_of_product(const Editor& editor, const Node& product, int position,
                                                 const StridedView& elements) {
  const ValueId id = product.inputs[position];
  const Shape& output = editor[product.output()].shape;
  const Shape& shape = editor[id].shape;
  const int64_t depth = editor[product.inputs[0]].shape.back();
  const bool sums_along_rows = position == 0 || product.as<MatMul>()->transpose_b;
  Strides strides = broadcast_strides(batch_axes(shape), batch_axes(output));
  for (int64_t& stride : strides) stride *= shape.product(shape.rank() - 2, shape.rank());
  strides[output.rank() - 2 + position] = sums_along_rows ? depth : 1;
  const std::optional<StridedView> view = elements.through(output, strides);
  if (!view) return std::nullopt;
  return ProductOperand{{id, *view}, {depth, sums_along_rows ? 1 : output.back()}};
}

bool has_adjacent_columns(const Editor& /*editor*/, const ViewedValue& at) { return at.view.columns.stride == 1; }

bool has_adjacent_axis(const Editor& /*editor*/, const ViewedValue& at) {
  return at.view.rows.stride == 1 || at.view.columns.stride == 1;
}

/// Whether each item is one of the runs that the value's elements divide into.
bool is_whole_runs(const Editor& editor, const ViewedValue& at) {
  const int64_t length = at.view.rows.size;
  return at.scale == 1 && at.view.rows.stride == 1 && at.view.offset % length == 0 &&
         editor[at.id].shape.elements() % length == 0 &&
         std::ranges::all_of(at.view.items, [&](const StridedView::Axis& axis) { return axis.stride % length == 0; });
}

/// How a mask becomes float32. For a boolean one, these are the numbers that stand for true and for false.
using MaskNumbers = std::optional<std::pair<float, float>>;

/// What has been found of the input of a softmax. Its views have an item for each query and a row for each key.
struct ScoreFormula {
  std::optional<ViewedValue> queries = {}, keys = {}, mask = {};
  MaskNumbers mask_numbers = {};
  double scale = 1;
  double cap = 0;
  double beta = 1;
};

std::optional<ScoreFormula> trace_product(const Editor& editor, const Node& product, const ViewedValue& scores,
                                          ScoreFormula formula) {
  auto queries = operand_of_product(editor, product, 0, scores.view);
  auto keys = operand_of_product(editor, product, 1, scores.view);
  if (!queries || !keys) return std::nullopt;
  const auto varies_by_key = [](const ProductOperand& operand) {
    return operand.starts.view.rows.size > 1 && operand.starts.view.rows.stride != 0;
  };
  // Keras multiplies the keys by the queries, and transposes the result.
  if (varies_by_key(*queries)) std::swap(queries, keys);
  if (varies_by_key(*queries)) return std::nullopt;
  queries->starts.view.rows = {};
  queries->starts.view.columns = queries->summed;
  keys->starts.view.columns = keys->summed;
  formula.queries = trace_view(editor, queries->starts, has_adjacent_columns);
  formula.keys = trace_view(editor, keys->starts, has_adjacent_axis);
  if (!formula.queries || !formula.keys) return std::nullopt;
  formula.scale = scores.scale * formula.queries->scale * formula.keys->scale;
  return formula;
}

std::optional<ScoreFormula> trace_scores(const Editor& editor, const ViewedValue& at, ScoreFormula formula, int steps);

/// Tries input `side` of `node`, a sum or a selection, as the scores before their mask.
std::optional<ScoreFormula> trace_masking(const Editor& editor, const Node& node, int side, const StridedView& view,
                                          ScoreFormula formula, int steps) {
  const Shape& shape = editor[node.output()].shape;
  const bool selects = node.as<Select>() != nullptr;
  if (selects) {
    const std::optional<float> fill = pattern::scalar_of(editor[node.inputs[3 - side]]);
    if (!fill || !(*fill < 0)) return std::nullopt;
    formula.mask_numbers = side == 1 ? std::pair(0.0f, *fill) : std::pair(*fill, 0.0f);
  }
  if (editor[node.inputs[side]].shape.elements() != shape.elements()) return std::nullopt;
  formula.mask =
      trace_view(editor, broadcast_operand(editor, node.inputs[selects ? 0 : 1 - side], shape, view), is_whole_runs);
  if (!formula.mask) return std::nullopt;
  return trace_scores(editor, {node.inputs[side], view}, std::move(formula), steps);
}

/// Goes back through an optional mask and an optional soft cap, to the product of the queries and the keys.
std::optional<ScoreFormula> trace_scores(const Editor& editor, const ViewedValue& at, ScoreFormula formula, int steps) {
  const Node* node = editor.producer(at.id);
  if (node == nullptr || steps == 0 || editor.uses(at.id) != 1 || !editor[at.id].type.is_float()) return std::nullopt;
  if (multiplies_activations(editor, *node)) return trace_product(editor, *node, at, std::move(formula));
  if (const auto earlier = trace_one_node(editor, at))
    return trace_scores(editor, *earlier, std::move(formula), steps - 1);
  if (formula.cap != 0) return std::nullopt;
  if (const auto* unary = node->as<Unary>(); unary != nullptr && unary->kind == UnaryKind::tanh) {
    formula.cap = at.scale;
    if (!std::isnormal(static_cast<float>(formula.cap))) return std::nullopt;
    return trace_scores(editor, {node->inputs[0], at.view}, std::move(formula), steps - 1);
  }
  const bool adds = node->as<Binary>() != nullptr && node->as<Binary>()->kind == BinaryKind::add;
  const auto* select = node->as<Select>();
  const bool selects = select != nullptr && !(select->by_first_axis && editor[node->inputs[0]].shape.rank() == 1);
  // A factor above one could turn a finite mask into an infinite one.
  if (formula.mask || !(adds || selects) || at.scale > 1) return std::nullopt;
  formula.beta *= at.scale;
  const int first = selects ? 1 : 0;
  auto found = trace_masking(editor, *node, first, at.view, formula, steps - 1);
  return found ? found : trace_masking(editor, *node, first + 1, at.view, formula, steps - 1);
}

/// Goes back from the weights of the values, through their softmax.
std::optional<ScoreFormula> trace_weights(const Editor& editor, std::optional<ViewedValue> at) {
  for (int count = 0; count < max_traced_nodes && at && editor.uses(at->id) == 1; ++count) {
    if (const Node* softmax = editor.producer<Softmax>(at->id)) {
      if (!is_whole_runs(editor, *at) || at->view.rows.size != editor[at->id].shape.back()) break;
      return trace_scores(editor, {softmax->inputs[0], at->view}, {.beta = softmax->as<Softmax>()->beta},
                          max_traced_nodes);
    }
    at = trace_one_node(editor, *at);
  }
  return std::nullopt;
}

class AttentionFuser {
 public:
  bool fuse(const Node& node, Editor& editor) {
    if (!multiplies_activations(editor, node)) return false;
    Attention op;
    op.results = StridedView::of_rows(editor[node.output()].shape);
    auto weights = operand_of_product(editor, node, 0, op.results);
    auto second = operand_of_product(editor, node, 1, op.results);
    if (!weights || !second) return false;
    weights->starts.view.columns = {};
    weights->starts.view.rows = weights->summed;
    second->starts.view.rows = second->summed;
    const std::optional<ScoreFormula> formula = trace_weights(editor, weights->starts);
    if (!formula) return false;
    const auto values = trace_view(editor, second->starts, [](const Editor& editor, const ViewedValue& at) {
      return at.scale == 1 && has_adjacent_axis(editor, at);
    });
    op.scale = static_cast<float>(formula->scale);
    op.cap = static_cast<float>(formula->cap);
    op.beta = static_cast<float>(formula->beta);
    if (!values || !std::isnormal(op.scale) || !std::isnormal(op.beta) || op.beta < 0) return false;
    op.queries = formula->queries->view;
    op.keys = formula->keys->view;
    op.values = values->view;
    std::vector inputs{formula->queries->id, formula->keys->id, values->id};
    if (formula->mask) {
      op.mask = formula->mask->view;
      op.mask_replaces = formula->mask_numbers.has_value();
      const auto [mask, spans] = prepared_mask(editor, *formula->mask, formula->mask_numbers);
      inputs.insert(inputs.end(), {mask, spans});
      // The decomposition reads a boolean mask as it was.
      if (op.mask_replaces) inputs.push_back(formula->mask->id);
    }
    op.decomposition = extract_subgraph(editor, node, inputs);
    return replace_with(node, editor, std::move(op), inputs);
  }

 private:
  /// The mask in float32 and its spans, which are made once for all the layers that share it.
  std::pair<ValueId, ValueId> prepared_mask(Editor& editor, const ViewedValue& mask, const MaskNumbers& numbers) {
    const auto [entry, is_new] = masks_.try_emplace({mask.id, mask.view.rows.size, numbers});
    auto& [floats, spans] = entry->second;
    if (!is_new && (editor[spans].constant || editor.producer(spans) != nullptr)) return entry->second;
    const auto constant = [&](float number) { return scalar_constant(editor, number, DType::float32); };
    floats = numbers
                 ? editor.emit(Select(), {mask.id, constant(numbers->first), constant(numbers->second)}, DType::float32)
                 : mask.id;
    spans = editor.emit(MaskSpans(mask.view.rows.size), {floats}, DType::int32);
    return entry->second;
  }

  std::map<std::tuple<ValueId, int64_t, MaskNumbers>, std::pair<ValueId, ValueId>> masks_;
};

/// Lets attention write its results where the transpose after it, which joins the heads, would put them.
bool absorb_transpose(const Node& node, Editor& editor) {
  ValueId id = node.inputs[0];
  for (int count = 0; count < max_traced_nodes && editor.uses(id) == 1 && editor.producer<Reshape>(id); ++count)
    id = editor.producer(id)->inputs[0];
  const Node* producer = editor.producer<Attention>(id);
  if (producer == nullptr || editor.uses(id) != 1) return false;
  Attention op = *producer->as<Attention>();
  // It takes one transpose at most, since each nests its decomposition one level deeper.
  if (op.decomposition->nodes.back().as<Transpose>() != nullptr) return false;
  const std::vector<int>& order = node.as<Transpose>()->order;
  const Strides dense = dense_strides(editor[node.output()].shape);
  Strides strides{};
  for (size_t axis = 0; axis < order.size(); ++axis) strides[order[axis]] = dense[axis];
  const std::optional<StridedView> results = op.results.through(editor[node.inputs[0]].shape, strides);
  if (!results || results->columns.stride != 1) return false;
  op.results = *results;
  op.decomposition = extract_subgraph(editor, node, producer->inputs);
  editor.set_origin(producer->origin);
  return replace_with(node, editor, std::move(op), producer->inputs);
}

}  // namespace

void fuse_attention(Graph& graph) {
  AttentionFuser fuser;
  Editor::rewrite(graph, [&](const Node& node, Editor& editor) {
    return node.as<Transpose>() != nullptr ? absorb_transpose(node, editor) : fuser.fuse(node, editor);
  });
}

}  // namespace junco
