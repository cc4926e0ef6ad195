// Rotary embedding comes in two forms: Hugging Face's `x * cos + rotate_half(x) * sin`, and a concatenation of the two
// rotated halves. The halves may have been cut out before or after a transpose, so they are compared as views.

#include "ops/lowering.h"
#include "ops/nn/rotary_embedding.h"
#include "ops/shape/concat.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/trace_view.h"

namespace junco {
namespace {

using namespace pattern;

constexpr Capture rotated{"x"}, low_half{"low"}, high_half{"high"}, cosines{"cos"}, sines{"sin"};

/// Matches a concatenation of two equal halves along the last axis, in the root's shape.
Pattern joined_halves(const Pattern& low, const Pattern& high) {
  return where(full_size(op<Concat>(low, high)), [](const Matcher& m, ValueId id) {
    const Node& node = *m.producer(id);
    const Shape& shape = m.editor[id].shape;
    return node.inputs.size() == 2 && node.as<Concat>()->axis == shape.rank() - 1 && shape.elements() > 0 &&
           m.editor[node.inputs[0]].shape == m.editor[node.inputs[1]].shape;
  });
}

/// One half of each row of a capture, which is broadcast to the output's shape or, without `is_whole`, to half of it.
std::optional<ViewedValue> half_of_rows(const Matcher& m, Capture operand, bool is_whole, int half) {
  Shape shape = m.editor[m.root.output()].shape;
  const int64_t columns = shape.back() / 2;
  if (!is_whole) shape[shape.rank() - 1] = columns;
  StridedView view = StridedView::of_rows(shape);
  view.columns.size = columns;
  view.offset = is_whole ? half * columns : 0;
  return trace_view(m.editor, broadcast_operand(m.editor, m[operand], shape, view),
                    [](const Editor&, const ViewedValue& at) { return at.scale == 1 && at.view.columns.stride == 1; });
}

/// Fills in `op` and its inputs from the captures, and returns whether they are a rotary embedding.
bool describe_rotation(const Matcher& m, RotaryEmbedding& op, std::vector<ValueId>& inputs) {
  const bool is_whole = m[rotated] != no_value;
  using Pair = std::array<std::optional<ViewedValue>, 2>;
  const Pair x{half_of_rows(m, low_half, false, 0), half_of_rows(m, high_half, false, 1)};
  const auto halves_of = [&](Capture c) {
    return Pair{half_of_rows(m, c, is_whole, 0), half_of_rows(m, c, is_whole, 1)};
  };
  const auto is_same = [](const auto& a, const auto& b) { return a && b && a->id == b->id && a->view == b->view; };
  if (is_whole && !std::ranges::equal(x, halves_of(rotated), is_same)) return false;
  inputs.clear();
  for (const auto& [low, high] : {x, halves_of(cosines), halves_of(sines)}) {
    if (!low || !high || low->id != high->id || low->view.items != high->view.items) return false;
    op.operands[inputs.size()] = {low->view, high->view.offset - low->view.offset};
    inputs.push_back(low->id);
  }
  return true;
}

}  // namespace

void fuse_rotary_embedding(Graph& graph) {
  const auto negated = one_of(unary(UnaryKind::negate, high_half), high_half * scalar(-1));
  const auto whole = single_use(rotated * cosines) + single_use(joined_halves(negated, low_half) * sines);
  const auto by_halves = joined_halves(single_use(low_half * cosines - high_half * sines),
                                       single_use(high_half * cosines + low_half * sines));
  RotaryEmbedding op;
  std::vector<ValueId> inputs;
  const auto rotation =
      where(one_of(whole, by_halves), [&](const Matcher& m, ValueId) { return describe_rotation(m, op, inputs); });
  Editor::rewrite(graph, [&](const Node& node, Editor& editor) {
    if (!Matcher(editor, node).match(rotation)) return false;
    op.decomposition = extract_subgraph(editor, node, inputs);
    return replace_with(node, editor, op, inputs);
  });
}

}  // namespace junco
