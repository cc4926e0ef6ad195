#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/float_codec.h"
#include "ops/nn/softmax.h"

namespace junco::cpu {
namespace {

/// The vector kernel tells when it cannot be sure of a rounding. The reference kernel then computes that row, which is
/// about one row in twelve.
class Int16SoftmaxStep final : public Step {
 public:
  explicit Int16SoftmaxStep(const Fusion& fusion)
      : op_(*fusion.node().as<Softmax>()),
        kernel_(fusion.isa().vector->softmax_for_rounding),
        source_(*FloatCodec::of(*fusion.isa().vector, fusion.input(0).type)),
        target_(*FloatCodec::of(*fusion.isa().vector, fusion.output().type)),
        rows_(row_count(fusion.output())),
        input_row_{fusion.input(0).type, {fusion.output().shape.back()}},
        output_row_{fusion.output().type, input_row_.shape} {
    kernel = "softmax (16 bits)";
    inputs = {fusion.node().inputs[0]};
    accepts_strided_rows = true;
    cycles = 3 * fusion.output().shape.elements();
  }

  void run(const StepContext& context) const override {
    const int64_t length = input_row_.shape.back();
    const float inverse_scale = inverse_quant_of(output_row_.type).scale;
    parallel_for(context, rows_, cycles, [&](Interval part, Scratch& scratch) {
      const std::span<float> row = scratch.take<float>(round_up(length, max_simd_bytes / sizeof(float)));
      std::ranges::fill(row, 0);
      const Rows floats{std::as_writable_bytes(row).data()};
      for (int64_t index = part.begin; index < part.end; ++index) {
        const TensorRef input{&input_row_, from(rows_of(context, inputs[0]), index).data};
        const TensorRef output{&output_row_, from(rows_of(context, outputs[0]), index).data};
        source_.widen({input.bytes}, floats, {1, length});
        if (kernel_(row.data(), length, op_.beta, inverse_scale)) {
          target_.narrow(floats, {output.bytes}, {1, length});
        } else {
          const Scratch::Frame frame(scratch);
          op_.run({{&input, 1}, {&output, 1}, scratch});
        }
      }
    });
  }

 private:
  Softmax op_;
  decltype(VectorKernels::softmax_for_rounding) kernel_;
  FloatCodec source_;
  FloatCodec target_;
  int64_t rows_;
  Value input_row_;
  Value output_row_;
};

}  // namespace

std::unique_ptr<Step> make_int16_softmax(Fusion& fusion) {
  if (fusion.node().as<Softmax>() == nullptr || fusion.input(0).dtype() != DType::int16) return nullptr;
  return std::make_unique<Int16SoftmaxStep>(fusion);
}

}  // namespace junco::cpu
