// The fused ops of transformers must give what the nodes that they replace give, on every instruction set, and graphs
// that only resemble them must be left alone.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/select.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/matmul.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/broadcast.h"
#include "ops/shape/concat.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "ops/shape/update_slice.h"
#include "passes/passes.h"
#include "runtime/program.h"
#include "support/random_graph.h"

namespace junco {
namespace {

/// Writes the formulas of these tests.
struct Formulas {
  ValueId times(ValueId a, ValueId b) const { return in_either_order(BinaryKind::multiply, a, b); }
  ValueId plus(ValueId a, ValueId b) const { return in_either_order(BinaryKind::add, a, b); }
  ValueId scaled(ValueId x, float factor) const {
    return g.chance() ? times(x, g.scalar(factor)) : g.add(Binary(BinaryKind::divide), {x, g.scalar(1 / factor)});
  }
  ValueId reshape(ValueId x, const Shape& shape) const { return g.add(Reshape(shape), {x}); }
  ValueId transpose(ValueId x, const std::vector<int>& order) const { return g.add(Transpose(order), {x}); }
  ValueId columns(ValueId x, int64_t first, int64_t count) const {
    return g.add(Slice(g[x].shape).along(g[x].shape.rank() - 1, first, count), {x});
  }
  ValueId in_either_order(BinaryKind kind, ValueId a, ValueId b) const {
    return g.chance() ? g.add(Binary(kind), {a, b}) : g.add(Binary(kind), {b, a});
  }

  /// A tensor [batch, heads, positions, depth], made from an input in one of the layouts that exporters use.
  ValueId heads(const Shape& s, bool may_be_transposed = false) const {
    switch (g.number(0, may_be_transposed ? 3 : 2)) {
      case 0: return g.input({}, s);
      case 1: return transpose(g.input({}, {s[0], s[2], s[1], s[3]}), {0, 2, 1, 3});
      case 2: {
        const int64_t width = s[1] * s[3];
        const ValueId part = columns(g.input({}, {s[0], s[2], 3 * width}), g.number(0, 2) * width, width);
        return transpose(reshape(part, {s[0], s[2], s[1], s[3]}), {0, 2, 1, 3});
      }
      default: return transpose(g.input({}, {s[0], s[1], s[3], s[2]}), {0, 1, 3, 2});
    }
  }

  ValueId repeat_heads(ValueId x, int64_t times) const {
    const Shape s = g[x].shape;
    const Shape once{s[0], s[1], 1, s[2], s[3]};
    const ValueId copies = g.add(Broadcast(once, {s[0], s[1], times, s[2], s[3]}), {reshape(x, once)});
    return reshape(copies, {s[0], s[1] * times, s[2], s[3]});
  }

  /// A boolean mask, true in a window of positions that moves from row to row. Some windows are empty.
  ValueId window(const Shape& shape, bool inverted) const {
    const int64_t length = shape.back();
    const int64_t start = g.number(0, length - 1);
    const int64_t width = g.chance() ? length : g.number(1, length);
    const bool has_holes = g.chance(0.2f);
    std::vector<int32_t> flags;
    for (int64_t row = 0; row < shape.elements() / length; ++row) {
      const int64_t end = g.chance(0.02f) ? 0 : start + row % shape[2] + 1;
      for (int64_t i = 0; i < length; ++i)
        flags.push_back((i < end && i >= end - width && !(has_holes && g.chance(0.2f))) != inverted);
    }
    // The threshold is an input in some graphs, so that the mask is not constant.
    const ValueId zero = g.chance() ? g.input({DType::int32}, {1}, 0, 0) : g.integers({0});
    return g.add(Binary(BinaryKind::greater), {reshape(g.integers(flags), shape), zero}, {{DType::boolean}});
  }

  /// The mask's rows are repeated, if the scores have the rows of several heads.
  ValueId masked(ValueId scores, const Shape& mask, int64_t repeats) const {
    const auto repeated = [&](ValueId x) { return mask[2] == 1 ? x : g.add(Concat(2), std::vector(repeats, x)); };
    const int64_t form = g.number(0, 4);
    if (form == 0) return plus(scores, repeated(g.input({}, mask)));
    const ValueId fill = g.chance(0.2f) ? times(g.scalar(-FLT_MAX), g.scalar(2))  // Minus infinity.
                                        : g.scalar(g.pick({-FLT_MAX, -0.7f * FLT_MAX, -1e9f, -10000.0f, -3.0f}));
    const ValueId flags = window(mask, form == 1);
    if (form == 1) return g.add(Select(), {repeated(flags), fill, scores}, ElementType{});
    if (form == 2) return g.add(Select(), {repeated(flags), scores, fill}, ElementType{});
    return plus(scores, repeated(g.add(Select(), {flags, g.scalar(0), fill}, ElementType{})));
  }

  ValueId attention(int64_t rows, int64_t length) const {
    const int64_t batch = g.number(1, 2), groups = g.number(1, 2), per_group = g.number(1, 3);
    const int64_t depth = g.pick({g.number(2, 20), int64_t{32}}), value_depth = g.chance() ? depth : g.number(2, 35);
    ValueId q = heads({batch, groups * per_group, rows, depth});
    ValueId k = heads({batch, groups, length, depth}, true);
    ValueId v = heads({batch, groups, length, value_depth}, true);
    if (g.chance()) q = scaled(q, 0.5f);
    if (g.chance(0.3f)) k = scaled(k, 0.7f);
    const bool stacks_queries = g.chance();
    if (stacks_queries) {
      q = reshape(q, {batch, groups, per_group * rows, depth});
    } else {
      k = repeat_heads(k, per_group);
      v = repeat_heads(v, per_group);
    }
    ValueId scores = g.chance(0.2f) ? transpose(product(k, q, true), {0, 1, 3, 2}) : product(q, k, true);
    if (g.chance()) scores = scaled(scores, 0.4f);
    if (g.chance(0.2f)) scores = scaled(g.add(Unary(UnaryKind::tanh), {scores}), 5);
    if (g.chance(0.8f)) {
      const Shape mask{g.pick({int64_t{1}, batch}), g.chance(0.8f) ? 1 : g[q].shape[1], g.chance(0.7f) ? rows : 1,
                       length};
      scores = masked(scores, mask, stacks_queries ? per_group : 1);
    }
    const ValueId result = product(g.add(Softmax(g.pick({1.0f, 0.5f})), {scores}), v, false);
    return g.chance() ? result
                      : transpose(reshape(result, {batch, groups * per_group, rows, value_depth}), {0, 2, 1, 3});
  }

  /// `a` times `b` or its transpose, as torch writes it or as one op.
  ValueId product(ValueId a, ValueId b, bool transposed) const {
    if (g.chance()) return g.add(MatMul(transposed), {a, b});
    const auto stacked = [&](ValueId x) {
      return reshape(x, {g[x].shape.product(0, 2), g[x].shape[2], g[x].shape[3]});
    };
    const ValueId left = stacked(a);
    const ValueId result = g.add(MatMul(!transposed), {left, stacked(transpose(b, {0, 1, 3, 2}))});
    return reshape(result, {g[a].shape[0], g[a].shape[1], g[a].shape[2], g[result].shape[2]});
  }

  /// `low` and `high` are the halves in a true rotary embedding.
  ValueId rotary(ValueId x, ValueId low, ValueId high, float sign = -1) const {
    const Shape s = g[x].shape;
    const bool by_halves = sign == -1 && g.chance();
    const Shape angles{g.pick({int64_t{1}, s[0]}), 1, s[2], by_halves ? s[3] / 2 : s[3]};
    const ValueId cos = g.input({}, angles), sin = g.constant({}, angles);
    if (by_halves) {
      const ValueId first = g.add(Binary(BinaryKind::subtract), {times(low, cos), times(high, sin)});
      return g.add(Concat(3), {first, plus(times(high, cos), times(low, sin))});
    }
    const ValueId negated =
        sign == -1 && g.chance() ? g.add(Unary(UnaryKind::negate), {high}) : times(high, g.scalar(sign));
    const ValueId straight = times(x, cos);
    return plus(straight, times(g.add(Concat(3), {negated, low}), sin));
  }

  ValueId rms_norm(ValueId x, ValueId source, int32_t axis) const {
    const ValueId squares = g.chance() ? times(source, source) : g.add(Unary(UnaryKind::square), {source});
    Shape kept = g[x].shape;
    kept[axis] = 1;
    const ValueId mean = g.add(ReduceAxes(ReduceKind::mean, g.chance()), {squares, g.integers({axis})});
    const ValueId radicand = reshape(plus(mean, g.scalar(0.1f)), kept);
    return g.chance() ? times(x, g.add(Unary(UnaryKind::rsqrt), {radicand}))
                      : g.add(Binary(BinaryKind::divide), {x, g.add(Unary(UnaryKind::sqrt), {radicand})});
  }

  RandomGraph& g;
};

Graph optimized(const RandomGraph& g, const std::vector<ValueId>& outputs) {
  Graph graph = g.graph();
  graph.outputs = outputs;
  for (const auto pass : {resolve, simplify, optimize}) pass(graph);
  return graph;
}

int64_t count_of(const Graph& graph, std::string_view op) {
  return std::ranges::count_if(graph.nodes, [&](const Node& node) { return node.op->name() == op; });
}

/// Rotary embedding is looked for only in graphs that have attention.
ValueId plain_attention(RandomGraph& g, ValueId q) {
  const ValueId weights = g.add(Softmax(1), {g.add(MatMul(true), {q, g.input({}, g[q].shape)})});
  return g.add(MatMul(false), {weights, g.input({}, g[q].shape)});
}

void expect_fused_attention(RandomGraph& g, ValueId result) {
  // Where a whole row is masked by adding -10,000, its scores are rounded to multiples of 0.001.
  g.expect_agreement({result}, {.kernel = "attention", .tolerance = 5e-4f, .allows_reference = true});
  const Graph graph = optimized(g, {result});
  for (const char* op : {"MatMul", "Softmax", "Broadcast"}) EXPECT_EQ(count_of(graph, op), 0) << print(graph);
}

TEST(FusedAttention, AgreesForFewQueries) {
  for_seeds(100, [](RandomGraph& g) {
    const int64_t rows = g.number(1, 3);
    expect_fused_attention(g, Formulas{g}.attention(rows, g.number(2, 70)));
  });
}

TEST(FusedAttention, AgreesWhereThreadsShareALongCache) {
  for_seeds(20, [](RandomGraph& g) { expect_fused_attention(g, Formulas{g}.attention(1, g.number(700, 1500))); });
}

TEST(FusedAttention, AgreesForManyQueries) {
  for_seeds(50, [](RandomGraph& g) {
    const int64_t rows = g.number(4, 52);
    expect_fused_attention(g, Formulas{g}.attention(rows, g.chance(0.7f) ? g.number(2, 60) : g.number(120, 280)));
  });
}

TEST(FusedAttention, AgreesWhereTheLastTileBorrowsQueries) {
  for_seeds(12, [](RandomGraph& g) {
    expect_fused_attention(g, Formulas{g}.attention(g.pick({32, 56, 64, 107}), 20));
  });
}

TEST(FusedAttention, AgreesWhereManyQueriesShareACopyOfTheKeys) {
  for_seeds(8, [](RandomGraph& g) {
    const int64_t rows = g.number(320, 350);
    expect_fused_attention(g, Formulas{g}.attention(rows, g.number(5, 20)));
  });
}

/// One head attends to the first `used` positions, whose scores are about `score`. The others' are `others`.
ValueId attention_to_prefix(RandomGraph& g, int64_t used, float score, float others, float fill) {
  const int64_t rows = g.pick({1, 30}), unused = g.number(1, 40);
  const auto joined = [&](int64_t columns, float low, float high, float rest) {
    const ValueId first = g.input({}, {used, columns}, low, high);
    return g.add(Concat(0), {first, g.input({}, {unused, columns}, rest, rest)});
  };
  const ValueId keys = joined(1, score, score + 1, others);
  const ValueId mask = g.add(Reshape({used + unused}), {joined(1, 0, 0, fill)});
  const ValueId scores = g.add(MatMul(true), {g.input({}, {rows, 1}, 1, 1), keys});
  const ValueId weights = g.add(Softmax(1), {g.add(Binary(BinaryKind::add), {scores, mask})});
  return g.add(MatMul(false), {weights, joined(5, 1, 2, 7)});
}

TEST(FusedAttention, SkipsNothingWhereTheMaskIsTooWeak) {
  for_seeds(6, [](RandomGraph& g) {
    const ValueId result = attention_to_prefix(g, g.number(1, 40), -12000, 0, -10000);
    g.expect_agreement({result}, {.kernel = "attention", .allows_reference = true});
  });
}

TEST(FusedAttention, NeverReadsMaskedPositions) {
  for_seeds(10, [](RandomGraph& g) {
    const int64_t rows = g.pick({1, 30}), length = 300, begin = g.number(0, 100), end = g.number(101, 299);
    const std::array inputs{g.input({}, {rows, 8}), g.input({}, {length, 8}), g.input({}, {8, length}),
                            g.input({}, {length})};
    const ValueId scores = Formulas{g}.plus(g.add(MatMul(true), {inputs[0], inputs[1]}), inputs[3]);
    const ValueId result = g.add(MatMul(true), {g.add(Softmax(1), {scores}), inputs[2]});
    Graph graph = g.graph();
    graph.outputs = {result};
    const float fill = g.pick({-INFINITY, -FLT_MAX, -1e9f, -10000.0f});
    for (const cpu::Isa& isa : isas_to_test()) {
      WeightCache weights;
      ProgramInstance instance(std::make_shared<const Program>(compile_program(graph, isa, weights)));
      const auto floats = [&](ValueId id) { return reinterpret_cast<float*>(instance.elements(id).get()); };
      std::fill_n(floats(inputs[0]), rows * 8, 1.0f);
      for (int64_t i = 0; i < length * 8; ++i) {
        const bool is_used = i / 8 >= begin && i / 8 < end;
        floats(inputs[1])[i] = floats(inputs[2])[i % 8 * length + i / 8] = is_used ? 3 : NAN;
        floats(inputs[3])[i / 8] = is_used ? 0 : fill;
      }
      ThreadPool pool(1);
      instance.run(pool);
      for (int64_t i = 0; i < rows * 8; ++i) ASSERT_NEAR(floats(result)[i], 3, 1e-4) << isa.name;
    }
  });
}

TEST(FusedAttention, LayersShareTheWorkOnTheirMask) {
  RandomGraph g(0);
  const Formulas f{g};
  const ValueId flags = f.window({1, 1, 5, 5}, false);
  const ValueId varying = g.add(Binary(BinaryKind::logical_and), {flags, g.input({DType::boolean}, {1})});
  ValueId x = g.input({}, {1, 2, 5, 4});
  for (int layer = 0; layer < 3; ++layer) {
    const ValueId scores = g.add(Select(), {varying, g.add(MatMul(true), {x, x}), g.scalar(-1e9f)}, ElementType{});
    x = g.add(MatMul(false), {g.add(Softmax(1), {scores}), x});
  }
  const Graph graph = optimized(g, {x});
  EXPECT_EQ(count_of(graph, "Attention"), 3);
  EXPECT_EQ(count_of(graph, "Select"), 1);
  EXPECT_EQ(count_of(graph, "MaskSpans"), 1);
}

TEST(FusedAttention, ReadsACacheThatACallUpdatesStraightIntoItsOutput) {
  RandomGraph g(0);
  const ValueId old_cache = g.input({}, {2, 9, 4});
  const ValueId updated = g.add(UpdateSlice(), {old_cache, g.input({}, {2, 1, 4}), g.integers({0, 5, 0})});
  const ValueId cache = g.add(Identity(), {g.add(Identity(), {updated})});
  const ValueId weights = g.add(Softmax(1), {g.add(MatMul(true), {g.input({}, {2, 3, 4}), cache})});
  const std::vector outputs{g.add(MatMul(false), {weights, cache}), cache};
  const Graph graph = optimized(g, outputs);
  ASSERT_EQ(graph.nodes.size(), 2u) << print(graph);
  EXPECT_EQ(graph.nodes[0].inputs[0], old_cache);
  EXPECT_EQ(graph.nodes[0].output(), cache);
  g.expect_agreement(outputs, {.kernel = "attention", .allows_reference = true});
}

TEST(FusedAttention, LeavesNearMissesAlone) {
  for (int miss = 0; miss < 7; ++miss) {
    SCOPED_TRACE(miss);
    RandomGraph g(miss);
    const Formulas f{g};
    const Shape square{2, 6, 6};
    ValueId scores = g.add(MatMul(true), {g.input({}, square), g.input({}, square)});
    if (miss == 0) scores = f.plus(f.plus(scores, g.input({}, square)), g.input({}, {6}));
    if (miss == 1) scores = f.plus(scores, g.input({}, {2, 6, 1}));
    if (miss == 2) scores = g.add(Unary(UnaryKind::tanh), {f.plus(scores, g.input({}, {6}))});
    if (miss == 3) scores = f.reshape(scores, {2, 3, 12});
    const ValueId softmax = g.add(Softmax(1), {scores});
    const ValueId weights = miss == 4 ? f.transpose(softmax, {0, 2, 1}) : f.reshape(softmax, square);
    std::vector outputs{g.add(MatMul(false), {miss == 5 ? f.scaled(weights, 2) : weights, g.input({}, square)})};
    if (miss == 6) outputs.push_back(softmax);
    EXPECT_EQ(count_of(optimized(g, outputs), "Attention"), 0);
    g.expect_agreement(outputs, {});
  }
}

TEST(FusedRotaryEmbedding, AgreesAndNeedsNoCopies) {
  for_seeds(60, [](RandomGraph& g) {
    const Formulas f{g};
    const int64_t half = g.number(2, 36);
    const ValueId x = f.heads({g.number(1, 2), g.number(1, 4), g.number(1, 20), 2 * half});
    const ValueId low = f.columns(x, 0, half);
    const ValueId rotated = f.rotary(x, low, f.columns(x, half, half));
    g.expect_agreement({rotated, plain_attention(g, rotated)},
                       {.kernel = "rotary", .tolerance = 1e-4f, .most_steps = 2});
  });
}

TEST(FusedRotaryEmbedding, KeepsTheMeaningOfNearMisses) {
  for_seeds(24, [](RandomGraph& g) {
    const Formulas f{g};
    const ValueId x = f.heads({1, 2, 3, 8});
    const int64_t miss = g.number(0, 3);
    const ValueId low = f.columns(x, miss == 0 ? 4 : 0, 4);
    const ValueId high = f.columns(miss == 1 ? g.input({}, {1, 2, 3, 8}) : x, miss == 0 ? 0 : miss == 2 ? 3 : 4, 4);
    const ValueId rotated = f.rotary(x, low, high, miss == 3 ? 1 : -1);
    g.expect_agreement({rotated, plain_attention(g, rotated)}, {});
  });
}

TEST(FusedRmsNorm, IsOneStepWithItsScale) {
  for_seeds(40, [](RandomGraph& g) {
    const Formulas f{g};
    const int64_t columns = g.channels() + 1;
    const ValueId input = g.input({}, {g.number(1, 3), 4 * columns});
    const ValueId x = f.reshape(input, {g[input].shape[0], 4, columns});
    const ValueId normalized = f.rms_norm(x, x, 2);
    const ValueId scale = f.plus(g.constant({}, {columns}), g.scalar(1));
    g.expect_agreement({f.times(normalized, scale)}, {.kernel = "rms norm", .most_steps = 1});
  });
}

TEST(FusedRmsNorm, LeavesNearMissesAlone) {
  for_seeds(8, [](RandomGraph& g) {
    const ValueId x = g.input({}, {2, 6, 6});
    const Formulas f{g};
    const ValueId result = g.chance() ? f.rms_norm(x, x, 1) : f.rms_norm(x, g.input({}, {2, 6, 6}), 2);
    EXPECT_EQ(count_of(optimized(g, {result}), "RmsNorm"), 0);
    g.expect_agreement({result}, {});
  });
}

TEST(FusedOps, RunTheirDecompositionAsTheirReference) {
  for_seeds(20, [](RandomGraph& g) {
    const ValueId result = Formulas{g}.attention(3, 9);
    // Folding runs the reference kernels, once the inputs have become constants.
    const auto folded = [&](Graph graph) {
      RandomGraph numbers(1);
      for (const ValueId id : std::exchange(graph.inputs, {}))
        graph[id].constant = numbers[numbers.constant(graph[id].type, graph[id].shape, -0.9f, 0.9f)].constant;
      graph.outputs = {result};
      resolve(graph);
      return std::vector(graph[result].constant.get(), graph[result].constant.get() + graph[result].byte_size());
    };
    Graph plain = g.graph();
    plain.outputs = {result};
    resolve(plain);
    Graph fused = plain;
    fuse_attention(fused);
    ASSERT_EQ(count_of(fused, "Attention"), 1);
    EXPECT_EQ(folded(fused), folded(plain));
  });
}

}  // namespace
}  // namespace junco
