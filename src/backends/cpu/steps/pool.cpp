// Pooling, and reductions, which are pooling with one window.

#include "ops/nn/pool.h"

#include "backends/cpu/steps/arg_reduce.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/line_step.h"
#include "backends/cpu/steps/pooler.h"
#include "ops/reduce/reduce.h"

namespace junco::cpu {
namespace {

class PoolStep final : public LineStep {
 public:
  PoolStep(Fusion& fusion, const Pool& pool, const Window& window, Pooler pooler)
      : LineStep(fusion, "pool"),
        pooler_(std::move(pooler)),
        channels_(fusion.output().shape[3]),
        epilogue_(fusion, *this, false) {
    slide(window, pool.height, pool.width);
    tileable = by_line().target.height > 1;
    cycles = target.pixels() * divide_up(target.pixel_size, max_simd_bytes) * (pool.height * pool.width + 4) +
             epilogue_.cycles();
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& /*scratch*/) const override {
    for (int64_t line = part.rows.begin; line < part.rows.end; ++line) {
      const Interval rows = window_y.taps_inside(line, filter_height, source.height);
      const int64_t first = target.pixel(image, line);
      window_x.for_each_run(part.columns, filter_width, source.width, [&](Interval run, Interval columns) {
        pooler_({.input = from(input, source.pixel(image, window_y.source(line, rows.begin)) +
                                          window_x.source(run.begin, columns.begin))
                              .data,
                 .window_step = window_x.stride * input.pitch,
                 .row_step = source.width * input.pitch,
                 .pixel_step = input.pitch,
                 .window = {rows.size(), columns.size()},
                 .extent = {run.size(), channels_},
                 .output = from(output, first + run.begin)});
      });
      epilogue_.apply(context, output, {{first + part.columns.begin, first + part.columns.end}, {0, channels_}});
    }
  }

 private:
  Pooler pooler_;
  int64_t channels_;
  Epilogue epilogue_;
};

/// The input as [outer, count, inner], where the middle axis is reduced.
struct ReduceShape {
  int64_t outer, count, inner;
  ptrdiff_t size;

  ReduceShape(const Value& input, int first, int last)
      : outer(input.shape.product(0, first)),
        count(input.shape.product(first, last)),
        inner(input.shape.product(last, input.shape.rank())),
        size(element_size(input)) {}

  int64_t cycles() const { return outer * count * inner / 8 + outer * 10; }
};

class ReduceStep final : public Step {
 public:
  ReduceStep(const Fusion& fusion, const ReduceShape& dims, Pooler pooler) : dims_(dims), pooler_(std::move(pooler)) {
    kernel = "reduce";
    inputs = {fusion.node().inputs[0]};
    // Reducing a near-square window row by row keeps the chain of additions short.
    for (int64_t rows = 2; rows * rows <= dims.count; ++rows)
      window_rows_ = dims.count % rows == 0 ? rows : window_rows_;
  }

  void run(const StepContext& context) const override {
    const ptrdiff_t step = dims_.inner * dims_.size;
    const Rows input{context.views[inputs[0]].data, dims_.count * step};
    const Rows output{context.views[outputs[0]].data, step};
    const auto reduce = [&](Interval rows, Interval columns) {
      const Rows in = from(input, rows.begin, columns.begin * dims_.size);
      const Rows out = from(output, rows.begin, columns.begin * dims_.size);
      if (dims_.inner == 1) return pooler_.reduce_rows(in, out, {rows.size(), dims_.count});
      const Extent window{window_rows_, dims_.count / window_rows_};
      pooler_({in.data, in.pitch, window.columns * step, step, window, {rows.size(), columns.size()}, out});
    };
    if (dims_.outer > 1) {
      parallel_for(context, dims_.outer, dims_.cycles(), [&](Interval rows, Scratch& /*scratch*/) {
        reduce(rows, {0, dims_.inner});
      });
    } else {
      parallel_for(context, dims_.inner, dims_.cycles(), max_simd_bytes, [&](Interval columns, Scratch& /*scratch*/) {
        reduce({0, 1}, columns);
      });
    }
  }

 private:
  ReduceShape dims_;
  Pooler pooler_;
  int64_t window_rows_ = 1;
};

class ArgReduceStep final : public Step {
 public:
  ArgReduceStep(const Fusion& fusion, const ReduceShape& dims) : dims_(dims), arg_max_(fusion, fusion.node()) {
    kernel = "arg reduce";
    inputs = {fusion.node().inputs[0]};
  }

  void run(const StepContext& context) const override {
    const ptrdiff_t step = dims_.inner * dims_.size;
    const Rows input{context.views[inputs[0]].data, dims_.count * step};
    std::byte* output = context.views[outputs[0]].data;
    parallel_for(context, dims_.outer, dims_.cycles(), [&](Interval rows, Scratch& scratch) {
      if (dims_.inner == 1) {
        return arg_max_({from(input, rows.begin).data, input.pitch, step, dims_.count, rows.size()}, output, rows.begin,
                        scratch);
      }
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        arg_max_({from(input, row).data, dims_.size, step, dims_.count, dims_.inner}, output, row * dims_.inner,
                 scratch);
      }
    });
  }

 private:
  ReduceShape dims_;
  ArgMinMax arg_max_;
};

}  // namespace

std::unique_ptr<Step> make_pool(Fusion& fusion) {
  const auto* pool = fusion.node().as<Pool>();
  if (pool == nullptr) return nullptr;
  Pooler pooler(fusion.isa(), pool->kind, fusion.input(0).type, fusion.input(0).type);
  if (!pooler.accepts(pool->height * pool->width)) return nullptr;
  return std::make_unique<PoolStep>(fusion, *pool, pool->window_for(fusion.input(0).shape), std::move(pooler));
}

std::unique_ptr<Step> make_reduce(Fusion& fusion) {
  if (const auto* arg = fusion.node().as<ArgReduce>(); arg != nullptr && ArgMinMax::accepts(fusion.input(0).type)) {
    return std::make_unique<ArgReduceStep>(fusion, ReduceShape(fusion.input(0), arg->axis, arg->axis + 1));
  }
  const auto* reduce = fusion.node().as<Reduce>();
  if (reduce == nullptr || fusion.input(0).dtype() == DType::float16) return nullptr;
  const ReduceShape dims(fusion.input(0), reduce->first, reduce->last);
  Pooler pooler(fusion.isa(), reduce->kind, fusion.input(0).type, fusion.output().type);
  if (!pooler.accepts(dims.count)) return nullptr;
  return std::make_unique<ReduceStep>(fusion, dims, std::move(pooler));
}

}  // namespace junco::cpu
