#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"

namespace junco::cpu {
namespace {

/// A fused chain of row ops, run on one cache-sized block at a time.
class ElementwiseStep final : public Step {
 public:
  ElementwiseStep(Fusion& fusion, ValueId source, std::unique_ptr<RowOp> head)
      : head_(std::move(head)),
        source_(source),
        rows_(row_count(fusion.output())),
        columns_(fusion.output().shape.back()),
        input_size_(element_size(fusion.input(0))),
        output_size_(element_size(fusion.output())),
        epilogue_(fusion, *this, false) {
    kernel = "elementwise";
    accepts_strided_rows = true;
    inputs.insert(inputs.end(), head_->operands.begin(), head_->operands.end());
    if (source != no_value) inputs.push_back(source);
    cycles = epilogue_.cycles() + (head_->cycles_per_vector + 2) * rows_ * columns_ / 16;
  }

  void run(const StepContext& context) const override {
    const int64_t block_elements = cache_budget().l1 / 2 / std::max(input_size_, output_size_);
    if (columns_ > block_elements && !head_->needs_whole_rows && !epilogue_.needs_whole_rows()) {
      parallel_for(context, rows_ * columns_, cycles, max_simd_bytes, [&](Interval elements, Scratch& /*scratch*/) {
        for_each_group(elements, columns_, [&](int64_t row, Interval part) {
          for_each_piece(part, block_elements, max_simd_bytes, [&](Interval columns) {
            apply(context, {{row, row + 1}, columns});
          });
        });
      });
      return;
    }
    const int64_t block_rows = epilogue_.has_row_ops() ? divide_up(block_elements, columns_) : rows_;
    parallel_for(context, rows_, cycles, [&](Interval part, Scratch& /*scratch*/) {
      for_each_piece(part, block_rows, 1, [&](Interval rows) { apply(context, {rows, {0, columns_}}); });
    });
  }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    head_->list_parameters(lines);
    epilogue_.list_parameters(lines);
  }

 private:
  void apply(const StepContext& context, Block block) const {
    const Rows output = rows_of(context, outputs[0]);
    const Rows input = source_ == no_value
                           ? Rows{}
                           : from(rows_of(context, source_), block.rows.begin, block.columns.begin * input_size_);
    head_->apply(context, input, from(output, block.rows.begin, block.columns.begin * output_size_), block);
    epilogue_.apply(context, output, block);
  }

  std::unique_ptr<RowOp> head_;
  ValueId source_;
  int64_t rows_;
  int64_t columns_;
  ptrdiff_t input_size_;
  ptrdiff_t output_size_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Step> make_elementwise(Fusion& fusion) {
  const ValueId source = streamed_input(fusion.node());
  std::unique_ptr<RowOp> head = make_row_op(fusion.graph(), fusion.isa(), fusion.node(), source);
  return head ? std::make_unique<ElementwiseStep>(fusion, source, std::move(head)) : nullptr;
}

}  // namespace junco::cpu
