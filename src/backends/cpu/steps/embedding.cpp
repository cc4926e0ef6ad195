#include "backends/cpu/common.h"
#include "backends/cpu/steps/factories.h"
#include "ops/nn/decompress.h"
#include "ops/shape/gather.h"

namespace junco::cpu {
namespace {

/// Gathers rows of a compressed table, and expands only those.
class EmbeddingStep final : public Step {
 public:
  EmbeddingStep(const Fusion& fusion, const Node& table)
      : gather_(*fusion.node().as<Gather>()),
        table_(*table.as<Decompress>()),
        indices_(fusion.input(1)),
        row_length_(table_.shape.product(1, table_.shape.rank())),
        row_bytes_(row_length_ * element_size(fusion.output())) {
    kernel = "embedding";
    inputs = {fusion.node().inputs[1]};
    for (const ValueId id : table.inputs) stored_.push_back(fusion[id]);
    for (const Value& value : stored_) operands_.push_back(constant_ref(value));
  }

  void run(const StepContext& context) const override {
    const Scratch::Frame frame(context.pool.scratch());
    const std::span<const int64_t> rows =
        gather_.checked_indices({&indices_, context.views[inputs[0]].data}, table_.shape[0], context.pool.scratch());
    std::byte* output = context.views[outputs[0]].data;
    parallel_for(context, std::ssize(rows), std::ssize(rows) * row_length_, [&](Interval part, Scratch& /*scratch*/) {
      for (int64_t i = part.begin; i < part.end; ++i)
        table_.expand(operands_, {rows[i] * row_length_, (rows[i] + 1) * row_length_}, output + i * row_bytes_);
    });
  }

 private:
  Gather gather_;
  Decompress table_;
  Value indices_;
  int64_t row_length_;
  int64_t row_bytes_;
  std::vector<Value> stored_;
  std::vector<TensorRef> operands_;  // These point to `stored_`.
};

}  // namespace

std::unique_ptr<Step> make_embedding(Fusion& fusion) {
  const auto* gather = fusion.node().as<Gather>();
  if (gather == nullptr || gather->axis != 0 || gather->batch_axes != 0) return nullptr;
  const Node* table = fusion.producer(fusion.node().inputs[0]);
  if (table == nullptr || table->as<Decompress>() == nullptr) return nullptr;
  return std::make_unique<EmbeddingStep>(fusion, *table);
}

}  // namespace junco::cpu
