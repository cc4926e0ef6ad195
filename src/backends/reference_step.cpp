#include "backends/reference_step.h"

#include "graph/op.h"

namespace junco {
namespace {

class ReferenceStep final : public Step {
 public:
  ReferenceStep(const Graph& graph, const Node& node)
      : op_(std::static_pointer_cast<const Primitive>(node.op)),
        operands_(node.inputs),
        input_count_(node.inputs.size()) {
    kernel = "reference";
    std::ranges::remove_copy(node.inputs, std::back_inserter(inputs), no_value);
    outputs = node.outputs;
    operands_.insert(operands_.end(), outputs.begin(), outputs.end());
    values_.resize(operands_.size());
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i] != no_value) values_[i] = graph[operands_[i]];
    }
  }

  void run(const StepContext& context) const override {
    Scratch& scratch = context.pool.scratch();
    const Scratch::Frame frame(scratch);
    const std::span<TensorRef> tensors = scratch.take<TensorRef>(operands_.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = operands_[i] == no_value ? TensorRef{} : TensorRef{&values_[i], context.views[operands_[i]].data};
    }
    op_->run({tensors.first(input_count_), tensors.subspan(input_count_), scratch, &context.pool});
  }

 private:
  std::shared_ptr<const Primitive> op_;
  std::vector<ValueId> operands_;
  std::vector<Value> values_;
  size_t input_count_;
};

}  // namespace

std::unique_ptr<Step> make_reference_step(const Graph& graph, const Node& node) {
  return std::make_unique<ReferenceStep>(graph, node);
}

}  // namespace junco
