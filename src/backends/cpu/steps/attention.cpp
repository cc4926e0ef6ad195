// Attention, as tiles of queries that share their keys and values. Each tile reads only the positions that its
// queries' masks leave.

#include "ops/nn/attention.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/common.h"
#include "backends/cpu/kernels/transformer_api.h"
#include "backends/cpu/steps/factories.h"

namespace junco::cpu {
namespace {

constexpr size_t mask_input = 3;
constexpr size_t mask_spans_input = 4;

/// A copy of `matrix` without the gaps between its rows, if those are contiguous; else `matrix` itself.
StridedMatrix with_adjacent_rows(const StridedMatrix& matrix, CopyKernel copy_rows, Scratch& scratch) {
  if (matrix.column_stride != 1 || matrix.columns == 1 || matrix.row_stride <= matrix.columns) return matrix;
  float* const copy = scratch.take<float>(matrix.rows * matrix.columns).data();
  copy_rows(constant_rows(matrix.data, matrix.row_stride * 4), {reinterpret_cast<std::byte*>(copy), matrix.columns * 4},
            {matrix.rows, matrix.columns * 4});
  return {copy, matrix.rows, matrix.columns, matrix.columns, 1};
}

/// The kernel's arguments for some consecutive queries, and the arrays that they point to.
class QueryTile {
 public:
  QueryTile(const Attention& op, const Step& step, const StepContext& context, Interval queries) : queries_(queries) {
    const auto floats = [&](ValueId id) { return reinterpret_cast<float*>(context.views[id].data); };
    args = {.count = queries.size(),
            .queries = locate_rows(op.queries, floats(step.inputs[0]), query_rows_),
            .results = locate_rows(op.results, floats(step.outputs[0]), result_rows_),
            .highest_scores = highest_scores_.data(),
            .keys = locate_matrix(op.keys, floats(step.inputs[1])),
            .values = locate_matrix(op.values, floats(step.inputs[2])),
            .end = op.keys.rows.size,
            .scale = op.scale,
            .cap = op.cap,
            .beta = op.beta,
            .mask_replaces = op.mask_replaces};
    if (step.inputs.size() <= mask_input) return;
    float* const mask = floats(step.inputs[mask_input]);
    args.masks = locate_rows(op.mask, mask, mask_rows_);
    skip_masked(mask, reinterpret_cast<const MaskSpan*>(context.views[step.inputs[mask_spans_input]].data));
  }
  QueryTile(const QueryTile&) = delete;
  QueryTile& operator=(const QueryTile&) = delete;

  /// Leaves out all the columns of the values and the results but these.
  void narrow_to(Interval columns) {
    args.values.data += columns.begin * args.values.column_stride;
    args.values.columns = columns.size();
    for (float*& row : result_rows_) row += columns.begin;
  }

  void attend(const TransformerKernels& kernels, Scratch& scratch) {
    const Scratch::Frame frame(scratch);
    float* const workspace = scratch.take<float>(kernels.attention_workspace(args)).data();
    kernels.attention(args, workspace);
    const auto is_safe = [&](float score) { return outweighs_masked(score); };
    if (args.end - args.begin == args.keys.rows ||
        std::all_of(args.highest_scores, args.highest_scores + args.count, is_safe))
      return;
    args.begin = 0;
    args.end = args.keys.rows;
    args.scores = {};
    kernels.attention(args, workspace);
  }

  AttentionArgs args;

 private:
  using Addresses = std::array<float*, max_attention_tile>;

  float* const* locate_rows(const StridedView& view, float* data, Addresses& rows) const {
    view.locate(data, queries_.begin, std::span(rows).first(queries_.size()));
    std::fill(rows.begin() + queries_.size(), rows.end(), rows[queries_.size() - 1]);
    return rows.data();
  }

  StridedMatrix locate_matrix(const StridedView& view, float* data) const {
    view.locate(data, queries_.begin, {&data, 1});
    return {data, view.rows.size, view.columns.size, view.rows.stride, view.columns.stride};
  }

  void skip_masked(const float* mask, const MaskSpan* spans) {
    args.begin = args.zeros_end = args.keys.rows;
    args.end = 0;
    for (const float* row : std::span(args.masks, args.count)) {
      const MaskSpan& span = spans[static_cast<uint32_t>(row - mask) / static_cast<uint32_t>(args.keys.rows)];
      args.begin = std::min<int64_t>(args.begin, span.begin);
      args.end = std::max<int64_t>(args.end, span.end);
      args.zeros_begin = std::max<int64_t>(args.zeros_begin, span.begin);
      args.zeros_end = std::min<int64_t>(args.zeros_end, span.zeros_end);
      highest_masked_ = std::max(highest_masked_, span.highest_outside);
    }
  }

  /// Whether a query whose highest score is `score` gives no weight at all to the skipped positions. Their scores are
  /// taken to be half their mask at most, as ops/nn/attention.h says. exp(-104) is zero in float32.
  bool outweighs_masked(float score) const {
    return std::abs(score) < -highest_masked_ / 8 && (score - highest_masked_ / 2) * args.beta > 104;
  }

  Interval queries_;
  Addresses query_rows_, result_rows_, mask_rows_;
  std::array<float, max_attention_tile> highest_scores_;
  float highest_masked_ = -INFINITY;
};

class AttentionStep final : public Step {
 public:
  AttentionStep(const Fusion& fusion, const Attention& op)
      : kernels_(*fusion.isa().vector->transformer),
        copy_(fusion.isa().vector->copy),
        op_(op),
        group_size_(std::gcd(op.keys.repeats(), op.values.repeats())),
        tiles_per_group_(divide_up(group_size_, kernels_.attention_tile)),
        tiles_(op.queries.item_count() / group_size_ * tiles_per_group_),
        has_few_queries_(group_size_ <= fusion.isa().vector->lanes) {
    kernel = "attention";
    const int64_t lanes = fusion.isa().vector->lanes;
    const int64_t rest = group_size_ % kernels_.attention_tile;
    if (tiles_per_group_ > 1 && rest >= 8 && rest <= lanes) borrowed_ = lanes;
    op_.decomposition = nullptr;  // Holding its constants would make `ModelFiles` copy their pages.
    inputs = fusion.node().inputs;
    inputs.resize(std::min(inputs.size(), mask_spans_input + 1));
    cycles = tiles_ * tile_cycles(op.keys.rows.size);
  }

  void run(const StepContext& context) const override {
    if (const int64_t parts = parts_per_tile(context); parts > 1) return run_in_parts(context, parts);
    parallel_for(context, tiles_, cycles, [&](Interval tiles, Scratch& scratch) {
      for_each_group(tiles, tiles_per_group_, [&](int64_t group, Interval part) {
        run_tiles(context, {group * tiles_per_group_ + part.begin, group * tiles_per_group_ + part.end}, scratch);
      });
    });
  }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    for (const StridedView* view : {&op_.queries, &op_.keys, &op_.values, &op_.mask, &op_.results})
      lines.add_elements(view->items);
  }

 private:
  /// However few the queries are, the keys and values must come from memory.
  int64_t tile_cycles(int64_t positions) const {
    return positions * (op_.keys.columns.size + op_.values.columns.size) *
           std::clamp<int64_t>(group_size_, 8, kernels_.attention_tile) / 16;
  }

  QueryTile tile(const StepContext& context, int64_t index) const {
    const int64_t group = index / tiles_per_group_ * group_size_;
    const auto start_of = [&](int64_t number) {
      const int64_t start = number * kernels_.attention_tile - (number == tiles_per_group_ - 1 ? borrowed_ : 0);
      return group + std::min(start, group_size_);
    };
    return {op_, *this, context, {start_of(index % tiles_per_group_), start_of(index % tiles_per_group_ + 1)}};
  }

  /// Runs some tiles of one group.
  void run_tiles(const StepContext& context, Interval tiles, Scratch& scratch) const {
    // A head's rows lie far apart if the other heads' are between them, and then compete for a few sets of the CPU's
    // caches. That costs up to a fifth on long sequences, where a copy is read often enough to be nearly free.
    const int64_t queries = tiles.size() * kernels_.attention_tile;
    const bool copies = queries >= 320 && 4 * queries >= op_.keys.rows.size;
    const Scratch::Frame frame(scratch);
    StridedMatrix keys, values;
    for (int64_t index = tiles.begin; index < tiles.end; ++index) {
      QueryTile current = tile(context, index);
      if (index == tiles.begin) {
        keys = copies ? with_adjacent_rows(current.args.keys, copy_, scratch) : current.args.keys;
        values = copies ? with_adjacent_rows(current.args.values, copy_, scratch) : current.args.values;
      }
      current.args.keys = keys;
      current.args.values = values;
      current.attend(kernels_, scratch);
    }
  }

  /// A decode step has a tile for each head of the cache, which may be too few to keep the threads equally busy.
  int64_t parts_per_tile(const StepContext& context) const {
    const int64_t threads = context.pool.threads();
    if (!has_few_queries_ || tiles_ % threads == 0 || tiles_ > 2 * threads) return 1;
    const QueryTile first = tile(context, 0);
    return std::min(threads / std::gcd(threads, tiles_),
                    tile_cycles(first.args.end - first.args.begin) / (2 * min_task_cycles));
  }

  /// Threads divide the positions for the scores, and then the columns of the values, which changes no result.
  void run_in_parts(const StepContext& context, int64_t parts) const {
    constexpr int64_t grain = max_simd_bytes / sizeof(float);
    const Scratch::Frame frame(context.pool.scratch());
    const int64_t pitch = round_up(op_.keys.rows.size, grain);
    float* const scores = context.pool.scratch().take<float>(tiles_ * group_size_ * pitch).data();
    context.pool.run(tiles_ * parts, [&](int64_t task, Scratch& scratch) {
      QueryTile part = tile(context, task / parts);
      AttentionArgs& args = part.args;
      const Interval positions = split_range(args.end - args.begin, parts, task % parts, grain);
      if (positions.size() == 0) return;
      args.scores = {scores + task / parts * group_size_ * pitch + positions.begin, pitch};
      args.end = args.begin + positions.end;
      args.begin += positions.begin;
      kernels_.score_few_queries(args, scratch.take<float>(kernels_.attention_workspace(args)).data());
    });
    context.pool.run(tiles_ * parts, [&](int64_t task, Scratch& scratch) {
      const Interval columns = split_range(op_.values.columns.size, parts, task % parts, grain);
      if (columns.size() == 0) return;
      QueryTile part = tile(context, task / parts);
      part.narrow_to(columns);
      part.args.scores = {scores + task / parts * group_size_ * pitch, pitch};
      part.attend(kernels_, scratch);
    });
  }

  const TransformerKernels& kernels_;
  CopyKernel copy_;
  Attention op_;
  int64_t group_size_;  // How many consecutive queries share their keys and values.
  int64_t tiles_per_group_;
  int64_t tiles_;
  bool has_few_queries_;
  // The queries that a group's last tile takes from the one before. From eight queries on, two tiles of two vectors
  // are faster than a whole tile and the kernel for few queries.
  int64_t borrowed_ = 0;
};

/// The mask of a long sequence is a square, so threads share its rows.
class MaskSpansStep final : public Step {
 public:
  MaskSpansStep(const Fusion& fusion, int64_t length) : rows_(fusion.output().shape[0]), length_(length) {
    kernel = "mask spans";
    inputs = fusion.node().inputs;
    cycles = rows_ * length_;
  }

  void run(const StepContext& context) const override {
    const auto* mask = reinterpret_cast<const float*>(context.views[inputs[0]].data);
    auto* spans = reinterpret_cast<MaskSpan*>(context.views[outputs[0]].data);
    parallel_for(context, rows_, cycles, [&](Interval rows, Scratch& /*scratch*/) {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        spans[row] = span_of_mask(mask + row * length_, static_cast<int32_t>(length_));
    });
  }

 private:
  int64_t rows_;
  int64_t length_;
};

}  // namespace

std::unique_ptr<Step> make_attention(Fusion& fusion) {
  if (const auto* spans = fusion.node().as<MaskSpans>()) return std::make_unique<MaskSpansStep>(fusion, spans->length);
  const auto* op = fusion.node().as<Attention>();
  return op != nullptr ? std::make_unique<AttentionStep>(fusion, *op) : nullptr;
}

}  // namespace junco::cpu
