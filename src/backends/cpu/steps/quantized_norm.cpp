#include "ops/reduce/quantized_norm.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/pooler.h"
#include "ops/shape/reshape.h"

namespace junco::cpu {
namespace {

class RowReductionOp final : public RowOp {
 public:
  RowReductionOp(Pooler pooler, int64_t columns) : pooler_(std::move(pooler)), columns_(columns) {}

  void apply(const StepContext& /*context*/, Rows input, Rows output, Block block) const override {
    pooler_.reduce_rows(input, output, {block.rows.size(), columns_});
  }

 private:
  Pooler pooler_;
  int64_t columns_;
};

/// Runs all the nodes of the decomposition on one block of rows, and then on the next. So the results are the unfused
/// ops', but the values between them stay in the cache, and threads meet only once.
class QuantizedNormStep final : public Step {
 public:
  explicit QuantizedNormStep(Fusion& fusion)
      : graph_(*fusion.node().as<QuantizedNorm>()->decomposition),
        rows_(row_count(fusion.output())),
        columns_(fusion.output().shape.back()),
        epilogue_(fusion, *this, false) {
    kernel = "quantized norm";
    accepts_strided_rows = true;
    inputs.insert(inputs.begin(), fusion.node().inputs[0]);
    // As matrices, a block of any value is the same range of rows.
    for (Value& value : graph_.values) {
      value.shape = value.constant ? Shape{value.shape.elements()} : Shape{rows_, value.shape.elements() / rows_};
    }
    cycles = epilogue_.cycles();
    for (const Node& node : graph_.nodes) {
      // The fused node has the last one's origin, and `compile` adds that.
      if (&node != &graph_.nodes.back()) origins.push_back(node.origin);
      const auto& op = ops_.emplace_back(make_op(fusion.isa(), node));
      if (op) cycles += op->cycles_per_vector * graph_[node.inputs[0]].shape.elements() / 16;
    }
  }

  void run(const StepContext& context) const override {
    // Each op costs a call for each block, so blocks are as large as lets an op's input and output share the L1 cache.
    const int64_t block_rows = divide_up(cache_budget().l1 / 2, row_size(graph_[graph_.inputs[0]]));
    parallel_for(context, rows_, cycles, [&](Interval part, Scratch& scratch) {
      for_each_piece(part, block_rows, 1, [&](Interval rows) { compute(context, rows, scratch); });
    });
  }

 private:
  /// Null for a reshape.
  std::unique_ptr<RowOp> make_op(const Isa& isa, const Node& node) const {
    if (node.as<Reshape>() != nullptr) return nullptr;
    if (const auto* reduce = node.as<Reduce>()) {
      Pooler pooler(isa, reduce->kind, graph_[node.inputs[0]].type, graph_[node.output()].type);
      return std::make_unique<RowReductionOp>(std::move(pooler), columns_);
    }
    std::unique_ptr<RowOp> op = make_row_op(graph_, isa, node, streamed_input(node));
    require_support(op != nullptr, "{} cannot be part of a quantised norm", node.op->name());
    return op;
  }

  void compute(const StepContext& context, Interval rows, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    const std::span<View> views = scratch.take<View>(graph_.values.size());
    const auto block_of = [&](ValueId id) {
      const Rows block = from(rows_of(context, id), rows.begin);
      return View{block.data, block.pitch};
    };
    std::ranges::transform(graph_.values, views.begin(), [](const Value& value) {
      return View{constant_ref(value).bytes, row_size(value)};
    });
    views[graph_.inputs[0]] = block_of(inputs[0]);
    StepContext local = context;
    local.views = views;
    for (size_t index = 0; index < ops_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      View& output = views[node.output()];
      if (!ops_[index]) {
        output = views[node.inputs[0]];
        continue;
      }
      if (node.output() == graph_.outputs[0]) {
        output = block_of(outputs[0]);
      } else {
        output.data = scratch.take<std::byte>(rows.size() * output.pitch).data();
      }
      ops_[index]->apply(local, rows_of(local, node.inputs[0]), rows_of(local, node.output()),
                         {{0, rows.size()}, {0, graph_[node.output()].shape.back()}});
    }
    epilogue_.apply(context, rows_of(context, outputs[0]), {rows, {0, columns_}});
  }

  Graph graph_;
  int64_t rows_;
  int64_t columns_;
  Epilogue epilogue_;
  std::vector<std::unique_ptr<RowOp>> ops_;  // For each node.
};

}  // namespace

std::unique_ptr<Step> make_quantized_norm(Fusion& fusion) {
  return fusion.node().as<QuantizedNorm>() != nullptr ? std::make_unique<QuantizedNormStep>(fusion) : nullptr;
}

}  // namespace junco::cpu
