#include "ops/nn/rotary_embedding.h"

#include "backends/cpu/common.h"
#include "backends/cpu/kernels/transformer_api.h"
#include "backends/cpu/steps/factories.h"

namespace junco::cpu {
namespace {

class RotaryEmbeddingStep final : public Step {
 public:
  RotaryEmbeddingStep(const Fusion& fusion, const RotaryEmbedding& op)
      : kernels_(*fusion.isa().vector->transformer),
        operands_(op.operands),
        rows_(row_count(fusion.output())),
        columns_(fusion.output().shape.back()) {
    kernel = "rotary embedding";
    inputs = fusion.node().inputs;
    cycles = rows_ * columns_ / 3;
  }

  void run(const StepContext& context) const override {
    constexpr int64_t rows_at_once = 64;
    parallel_for(context, rows_, cycles, [&](Interval part, Scratch& /*scratch*/) {
      for_each_piece(part, rows_at_once, 1, [&](Interval rows) {
        std::array<std::array<float*, rows_at_once>, 3> addresses;
        const auto halves = [&](size_t position) {
          operands_[position].low.locate(reinterpret_cast<float*>(context.views[inputs[position]].data), rows.begin,
                                         std::span(addresses[position]).first(rows.size()));
          return RowHalves{addresses[position].data(), operands_[position].to_high};
        };
        kernels_.rotary_embedding(halves(0), halves(1), halves(2), from(rows_of(context, outputs[0]), rows.begin),
                                  {rows.size(), columns_});
      });
    });
  }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    for (const RotaryEmbedding::Halves& operand : operands_) lines.add_elements(operand.low.items);
  }

 private:
  const TransformerKernels& kernels_;
  std::array<RotaryEmbedding::Halves, 3> operands_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace

std::unique_ptr<Step> make_rotary_embedding(Fusion& fusion) {
  const auto* op = fusion.node().as<RotaryEmbedding>();
  return op != nullptr ? std::make_unique<RotaryEmbeddingStep>(fusion, *op) : nullptr;
}

}  // namespace junco::cpu
