#include "ops/nn/rms_norm.h"

#include "backends/cpu/kernels/transformer_api.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"

namespace junco::cpu {
namespace {

/// The scale that follows is its epilogue.
class RmsNormStep final : public Step {
 public:
  RmsNormStep(Fusion& fusion, const RmsNorm& op)
      : normalize_(fusion.isa().vector->transformer->rms_norm),
        epsilon_(op.epsilon),
        rows_(row_count(fusion.output())),
        columns_(fusion.output().shape.back()),
        source_(fusion.node().inputs[0]),
        epilogue_(fusion, *this, false) {
    kernel = "rms norm";
    accepts_strided_rows = fusion[source_].shape.back() == columns_;
    inputs.push_back(source_);
    cycles = epilogue_.cycles() + rows_ * columns_ / 3;
  }

  void run(const StepContext& context) const override {
    const ptrdiff_t row_bytes = columns_ * ptrdiff_t{sizeof(float)};
    Rows input = rows_of(context, source_);
    if (!accepts_strided_rows) input.pitch = row_bytes;
    const Rows output = rows_of(context, outputs[0]);
    parallel_for(context, rows_, cycles, [&](Interval part, Scratch& /*scratch*/) {
      for_each_piece(part, divide_up(cache_budget().l1 / 2, row_bytes), 1, [&](Interval rows) {
        normalize_(from(input, rows.begin), from(output, rows.begin), {rows.size(), columns_}, {epsilon_});
        epilogue_.apply(context, output, {rows, {0, columns_}});
      });
    });
  }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    epilogue_.list_parameters(lines);
  }

 private:
  UnaryKernel normalize_;
  float epsilon_;
  int64_t rows_;
  int64_t columns_;
  ValueId source_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Step> make_rms_norm(Fusion& fusion) {
  const auto* op = fusion.node().as<RmsNorm>();
  return op != nullptr ? std::make_unique<RmsNormStep>(fusion, *op) : nullptr;
}

}  // namespace junco::cpu
