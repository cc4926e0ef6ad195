// Exporters write one activation in many ways, which differ in where the constants go. So chains of scalar arithmetic
// are reduced to their coefficients before they are compared.

#include <array>
#include <cmath>
#include <numbers>

#include "ops/elementwise/erf.h"
#include "ops/lowering.h"
#include "ops/shape/reshape.h"
#include "passes/passes.h"
#include "passes/patterns.h"

namespace junco {
namespace {

using namespace pattern;

/// Exporters often write constants with only five digits or so.
bool is_near(double found, double wanted) { return std::abs(found - wanted) <= 3e-5 * std::abs(wanted); }

/// scale * base + offset
struct Affine {
  ValueId base = no_value;
  double scale = 1;
  double offset = 0;
};

/// Rewrites `affine` in terms of the input of `node`, the producer of its base, if that is arithmetic with a scalar.
std::optional<Affine> step_back(const Affine& affine, const Node* node, const Editor& editor) {
  if (node == nullptr) return std::nullopt;
  if (const auto* unary = node->as<Unary>(); unary != nullptr && unary->kind == UnaryKind::negate)
    return Affine{node->inputs[0], -affine.scale, affine.offset};
  if (node->as<Binary>() == nullptr) return std::nullopt;
  const bool scalar_first = scalar_of(editor[node->inputs[0]]).has_value();
  const std::optional<float> number = scalar_of(editor[node->inputs[scalar_first ? 0 : 1]]);
  const ValueId base = node->inputs[scalar_first ? 1 : 0];
  if (!number) return std::nullopt;
  const double scaled = affine.scale * *number;
  switch (node->as<Binary>()->kind) {
    case BinaryKind::add: return Affine{base, affine.scale, affine.offset + scaled};
    case BinaryKind::subtract:
      return scalar_first ? Affine{base, -affine.scale, affine.offset + scaled}
                          : Affine{base, affine.scale, affine.offset - scaled};
    case BinaryKind::multiply: return Affine{base, scaled, affine.offset};
    case BinaryKind::divide:
      return scalar_first || *number == 0 ? std::nullopt
                                          : std::optional(Affine{base, affine.scale / *number, affine.offset});
    default: return std::nullopt;
  }
}

// Bounds the search, so that the pass takes linear time on a long chain of arithmetic.
constexpr int max_formula_depth = 6;

/// Rewrites `affine` in terms of the earliest possible value, going no further back than `stop`.
Affine trace_affine(Affine affine, const Editor& editor, ValueId stop = no_value) {
  for (int steps = 0; steps < max_formula_depth && affine.base != stop; ++steps) {
    const std::optional<Affine> earlier = step_back(affine, editor.producer(affine.base), editor);
    if (!earlier) break;
    affine = *earlier;
  }
  return affine;
}

/// Matches a scalar multiple of `inner`, tracing no further back than `x`, and multiplies `factor` by the scalar.
Pattern multiple_of(const Pattern& inner, Capture x, double& factor) {
  return [=, &factor](Matcher& m, ValueId id, Rest rest) {
    const Affine affine = trace_affine({id, factor}, m.editor, m[x]);
    const double before = std::exchange(factor, affine.scale);
    if (affine.offset == 0 && inner(m, affine.base, rest)) return true;
    factor = before;
    return false;
  };
}

using Cubic = std::array<double, 4>;

/// The coefficients, lowest degree first, if `id` is a polynomial in `x` of degree three at most.
std::optional<Cubic> cubic_of(ValueId id, ValueId x, Matcher& m, int depth = 0) {
  constexpr Capture left{"left"}, right{"right"}, sum{"sum"};
  const Affine affine = trace_affine({id}, m.editor, x);
  Cubic terms{0, 1};
  if (affine.base != x && m.match(affine.base, power(exactly(x), scalar(3)))) {
    terms = {0, 0, 0, 1};
  } else if (affine.base != x) {
    const auto combination = one_of(sum.is(left + right), left * right, square(left.is(right)));
    if (depth == max_formula_depth || !m.match(affine.base, combination)) return std::nullopt;
    const bool is_sum = m[sum] != no_value;
    const ValueId second = m[right];
    const std::optional<Cubic> a = cubic_of(m[left], x, m, depth + 1);
    const std::optional<Cubic> b = a ? cubic_of(second, x, m, depth + 1) : std::nullopt;
    if (!a || !b) return std::nullopt;
    terms = {};
    for (size_t i = 0; i < terms.size(); ++i) {
      if (is_sum) terms[i] = (*a)[i] + (*b)[i];
      for (size_t j = 0; !is_sum && j < terms.size(); ++j) {
        if ((*a)[i] * (*b)[j] == 0) continue;
        if (i + j >= terms.size()) return std::nullopt;
        terms[i + j] += (*a)[i] * (*b)[j];
      }
    }
  }
  for (double& term : terms) term *= affine.scale;
  terms[0] += affine.offset;
  return terms;
}

/// The activation that is `x` times `gate`.
std::optional<UnaryKind> gated_kind(ValueId x, const Affine& gate, Matcher& m) {
  const Node* node = m.editor.producer(gate.base);
  if (node == nullptr || (node->as<Unary>() == nullptr && node->as<Erf>() == nullptr)) return std::nullopt;
  const auto is = [&](double scale, double offset, const Cubic& wanted) {
    if (!is_near(gate.scale, scale) || !is_near(gate.offset, offset)) return false;
    const std::optional<Cubic> argument = cubic_of(node->inputs[0], x, m);
    return argument && std::ranges::equal(*argument, wanted, is_near);
  };
  constexpr double root_half = std::numbers::sqrt2 / 2;
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (const auto* erf = node->as<Erf>()) {
    if (erf->complement ? is(0.5, 0, {0, -root_half}) : is(0.5, 0.5, {0, root_half})) return UnaryKind::gelu;
    return std::nullopt;
  }
  const Unary& op = *node->as<Unary>();
  if (op.kind == UnaryKind::logistic && is(1, 0, {0, 1})) return UnaryKind::silu;
  if (op.kind == UnaryKind::tanh && is(0.5, 0.5, {0, slope, 0, slope * 0.044715})) return UnaryKind::gelu_tanh;
  if (op.kind == UnaryKind::clamp && op.alpha == 0 && op.beta > 0 && std::isfinite(op.beta) &&
      is(1 / op.beta, 0, {op.beta / 2, op.beta / 6})) {
    return UnaryKind::hard_swish;
  }
  return std::nullopt;
}

/// Fuses x * gate(x), which is GELU, hard swish or SiLU. Scalar factors may be on x, on the gate or on the product.
bool fuse_gated(const Node& node, Editor& editor) {
  const std::optional<Affine> outer = step_back({}, &node, editor);
  const Affine whole = outer ? trace_affine(*outer, editor) : Affine();
  const Node* product = outer ? editor.producer<Binary>(whole.base) : &node;
  if (product == nullptr || product->as<Binary>()->kind != BinaryKind::multiply || whole.offset != 0) return false;
  Matcher m(editor, node);
  for (const int side : {0, 1}) {
    std::optional<Affine> x = Affine{product->inputs[side], whole.scale};
    for (int steps = 0; steps < max_formula_depth && x && x->offset == 0; ++steps) {
      const auto kind = gated_kind(x->base, trace_affine({product->inputs[1 - side], x->scale}, editor), m);
      if (kind && editor[x->base].shape == editor[node.output()].shape)
        return replace_with(node, editor, Unary(*kind), {x->base});
      x = step_back(*x, editor.producer(x->base), editor);
    }
  }
  return false;
}

/// x * logistic(x), with a reshape between the two that changes nothing.
bool fuse_silu(const Node& node, Editor& editor) {
  // Most products are not worth building the pattern for.
  if (std::ranges::none_of(node.inputs, [&](ValueId id) { return editor.producer<Reshape>(id) != nullptr; }))
    return false;
  constexpr Capture x{"x"};
  Matcher m(editor, node, skip_reshapes);
  if (!m.match(full_size(x) * full_size(logistic(x)))) return false;
  return replace_with(node, editor, Unary(UnaryKind::silu), {m[x]});
}

/// Turns the maximum or minimum of x and a scalar into a clamp, merged with a clamp before it.
template <BinaryKind Kind>
bool fuse_clamp(const Node& node, Editor& editor) {
  constexpr Capture x{"x"}, earlier{"earlier"}, limit{"limit"};
  Matcher m(editor, node);
  const auto operand = one_of(single_use(earlier.is(unary(UnaryKind::clamp, x))), x);
  if (!m.match(binary<Kind>(scalar(limit), full_size(operand)))) return false;
  const float bound = *scalar_of(editor[m[limit]]);
  if (std::isnan(bound)) return false;
  Unary fused(UnaryKind::clamp, -INFINITY, INFINITY);
  if (m[earlier] != no_value) fused = *m.producer(m[earlier])->as<Unary>();
  for (float* end : {&fused.alpha, &fused.beta})
    *end = Kind == BinaryKind::maximum ? std::max(*end, bound) : std::min(*end, bound);
  return replace_with(node, editor, fused, {m[x]});
}

/// max(x, slope * x)
bool fuse_leaky_relu(const Node& node, Editor& editor) {
  constexpr Capture x{"x"};
  double slope = 1;
  const auto leak = where(multiple_of(x, x, slope), [&](const Matcher&, ValueId) { return slope > 0 && slope < 1; });
  Matcher m(editor, node);
  if (!m.match(binary<BinaryKind::maximum>(full_size(x), leak))) return false;
  return replace_with(node, editor, Unary(UnaryKind::leaky_relu, static_cast<float>(slope)), {m[x]});
}

/// relu(x) + slopes * min(x, 0). Exporters write min(x, 0) as a clamp, as -relu(-x) or as (x - |x|) / 2.
template <BinaryKind Kind>
bool fuse_prelu(const Node& node, Editor& editor) {
  // Most sums are not worth building the pattern for.
  if (editor.producer<Unary>(node.inputs[0]) == nullptr && editor.producer<Unary>(node.inputs[1]) == nullptr)
    return false;
  constexpr Capture x{"x"}, slopes{"slopes"}, doubled{"doubled"};
  double outer = Kind == BinaryKind::subtract ? -1 : 1;
  double inner = 1;
  const auto scaled_x = [&](bool positive) {
    return where(multiple_of(x, x, inner), [=, &inner](const Matcher&, ValueId) { return (inner > 0) == positive; });
  };
  const auto negative_part =
      one_of(doubled.is(x - unary(UnaryKind::abs, x)), clamp(scaled_x(true), -INFINITY, 0), relu(scaled_x(false)));
  const auto leak = one_of(negative_part, constant(slopes) * multiple_of(negative_part, x, outer));
  Matcher m(editor, node);
  if (!m.match(binary<Kind>(relu(full_size(x)), multiple_of(leak, x, outer)))) return false;
  const auto factor = static_cast<float>(outer * (m[doubled] != no_value ? 2 : inner));
  if (m[slopes] == no_value) return replace_with(node, editor, Unary(UnaryKind::leaky_relu, factor), {m[x]});
  const TensorExpr scaled_slopes = TensorExpr{&editor, m[slopes]} * factor;
  return replace_with(node, editor, Binary(BinaryKind::prelu), {m[x], scaled_slopes.id});
}

bool fuse_activation(const Node& node, Editor& editor) {
  using enum BinaryKind;
  if (node.as<Binary>() == nullptr || !editor[node.output()].type.is_float()) return false;
  switch (node.as<Binary>()->kind) {
    case maximum: return fuse_clamp<maximum>(node, editor) || fuse_leaky_relu(node, editor);
    case minimum: return fuse_clamp<minimum>(node, editor);
    case add: return fuse_prelu<add>(node, editor);
    case subtract: return fuse_prelu<subtract>(node, editor);
    case multiply:
    case divide: return fuse_gated(node, editor) || fuse_silu(node, editor);
    default: return false;
  }
}

}  // namespace

void fuse_activations(Graph& graph) { Editor::rewrite(graph, fuse_activation); }

}  // namespace junco
