// Small matrix-vector products of 8-bit activations. Streaming the weights evicts everything else from L1, so the
// general step spends a fifth of its time chasing pointers. This one keeps what it needs in adjacent members.

#include "backends/cpu/steps/gemv.h"

#include "backends/cpu/steps/epilogue.h"

namespace junco::cpu {
namespace {

class GemvStep final : public Step {
 public:
  GemvStep(Fusion& fusion, const Gemm& gemm, const WeightMatrix& weights)
      : stage_(gemm.kernel().stage),
        input_(fusion.node().inputs[0]),
        run_(fusion.input(0).shape.back()),
        depth_(gemm.depth()),
        scales_offset_(gemm.array_size()),
        flip_(flip_of(gemm.types().input.dtype) ^ gemm.flip()),
        panels_(gemm.panels()),
        epilogue_(fusion, *this, true) {
    inputs.insert(inputs.begin(), input_);
    kernel = "gemm (one row)";
    cycles = gemm.cycles_per_row() + epilogue_.cycles();
    output_ = fusion.result();
    quant_ = epilogue_.output_quant();
    has_row_ops_ = epilogue_.has_row_ops();
    accepts_strided_rows = true;
    packed_ = fusion.packed_weights(gemm.layout(weights), gemm.packed_size(),
                                    [&](std::byte* packed) { gemm.pack(weights, packed, fusion.pool()); });
  }

  void run(const StepContext& context) const override {
    Scratch& scratch = context.pool.scratch();
    const Scratch::Frame frame(scratch);
    const Rows output = rows_of(context, output_);
    const Rows operands{scratch.take<std::byte>(sizeof(int16_t) * run_ + max_simd_bytes).data()};
    stage_(rows_of(context, input_), operands, {1, run_}, flip_);
    GemmArgs args{.windows = {.first = operands.data, .segments = &only_segment, .segment_count = 1, .depth = depth_},
                  .quant = quant_};
    for (const Panel& panel : panels_) {
      const int64_t column = panel.columns.begin;
      args.weights = packed_.get() + panel.offset;
      args.extent = {1, panel.columns.size()};
      args.output.data = output.data + column;
      args.bias = packed_.get() + column * 4;
      args.scales = reinterpret_cast<const float*>(packed_.get() + scales_offset_) + column;
      args.column_sums = reinterpret_cast<const int32_t*>(packed_.get() + 2 * scales_offset_) + column;
      panel.tile.run(args);
    }
    if (has_row_ops_) epilogue_.apply(context, output, {{0, 1}, {0, panels_.back().columns.end}});
  }

 private:
  void (*stage_)(Rows, Rows, Extent, uint8_t);
  PackedWeights packed_;
  ValueId input_;
  ValueId output_ = no_value;
  int64_t run_;
  int64_t depth_;
  int64_t scales_offset_;
  QuantParams quant_;
  uint8_t flip_;
  bool has_row_ops_ = false;
  std::vector<Panel> panels_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Step> make_gemv(Fusion& fusion, const Gemm& gemm, const WeightMatrix& weights) {
  const Value& input = fusion.input(0);
  const Packer* packer = gemm.kernel().packer;
  if (row_count(input) != 1 || !input.type.is_byte() || (packer != &q8_packer && packer != &byte_pair_packer))
    return nullptr;
  if (gemm.kernel().center != nullptr || gemm.weight_zero_point() != 0 || gemm.cycles_per_row() >= 2 * min_task_cycles)
    return nullptr;
  return std::make_unique<GemvStep>(fusion, gemm, weights);
}

}  // namespace junco::cpu
