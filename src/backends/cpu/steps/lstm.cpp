#include "ops/lstm.h"

#include "backends/cpu/steps/gemm.h"
#include "backends/cpu/steps/makers.h"

namespace junco::cpu {
namespace {

// The three logistic gates side by side, so that one call does them all.
constexpr std::array gate_order{Lstm::input_gate, Lstm::forget_gate, Lstm::output_gate, Lstm::cell_gate};

/// A float layer with four plain gates. The input's share of them is one product for the whole sequence.
class LstmStep final : public Step {
 public:
  LstmStep(const Claim& claim, const Lstm& lstm, const Lstm::Sizes& sizes)
      : kernels_(*claim.isa().vector),
        sizes_(sizes),
        clip_(lstm.settings.cell_clip),
        from_input_(claim.isa(), {}, Lstm::gates * sizes.cells, 1, sizes.inputs),
        from_state_(claim.isa(), {}, Lstm::gates * sizes.cells, 1, sizes.cells),
        input_weights_(pack(claim, from_input_, Lstm::input_weights)),
        state_weights_(pack(claim, from_state_, Lstm::recurrent_weights)) {
    kernel = "lstm";
    const Node& node = claim.node();
    inputs = {node.inputs[Lstm::sequence], node.inputs[Lstm::output_state], node.inputs[Lstm::cell_state]};
  }

  void run(const Context& context) const override {
    Scratch& scratch = context.pool.scratch();
    const Scratch::Frame frame(scratch);
    const int64_t rows = sizes_.steps * sizes_.batches;
    const ptrdiff_t gate_size = sizes_.cells * 4;
    const Rows shares{scratch.take<std::byte>(rows * Lstm::gates * gate_size).data(), Lstm::gates * gate_size};
    in_parallel(context, rows, rows * from_input_.cycles_per_row(), [&](Range part, Scratch& own) {
      multiply(from_input_, input_weights_, from(rows_of(context, inputs[0]), part.begin), from(shares, part.begin),
               part.size(), {}, own);
    });

    const Rows gates{scratch.take<std::byte>(sizes_.batches * shares.pitch).data(), shares.pitch};
    const Rows state{context.views[inputs[1]].data, gate_size};
    const Rows cell{context.views[inputs[2]].data, gate_size};
    const Extent extent{sizes_.batches, sizes_.cells};
    const auto gate = [&](int position) { return from(gates, 0, position * gate_size); };
    const auto combine = [&](BinaryKernel binary, Rows a, Rows b, Rows result) {
      binary({a}, {b}, result, extent, {});
    };
    const UnaryKernel logistic = kernels_.unary(UnaryKind::logistic);
    const UnaryKernel tanh = kernels_.unary(UnaryKind::tanh);
    const UnaryKernel clamp = kernels_.unary(UnaryKind::clamp);
    const BinaryKernel add = kernels_.binary(BinaryKind::add, false);
    const BinaryKernel times = kernels_.binary(BinaryKind::multiply, false);
    for (int64_t step = 0; step < sizes_.steps; ++step) {
      const auto at_step = [&](Rows all) {
        return Rows{from(all, sizes_.row(0, step)).data, all.pitch * sizes_.row(1, 0)};
      };
      multiply(from_state_, state_weights_, state, gates, sizes_.batches, {at_step(shares), Lstm::gates * sizes_.cells},
               scratch);
      logistic(gates, gates, {sizes_.batches, 3 * sizes_.cells}, {});
      tanh(gate(3), gate(3), extent, {});
      combine(times, gate(0), gate(3), gate(0));
      combine(times, gate(1), cell, cell);
      combine(add, gate(0), cell, cell);
      if (clip_ > 0) clamp(cell, cell, extent, {-clip_, clip_});
      tanh(cell, gate(3), extent, {});
      combine(times, gate(2), gate(3), state);
      kernels_.copy(state, at_step(rows_of(context, outputs[0])), {sizes_.batches, gate_size});
    }
  }

 private:
  static PackedWeights pack(const Claim& claim, const Gemm& gemm, Lstm::Input first) {
    Scratch scratch;
    const auto stacked = [&](Lstm::Input position) {
      std::vector<float> all;
      for (const int gate : gate_order) {
        const std::span<const float> one = read_real(
            {&claim.input(position + gate), const_cast<std::byte*>(claim.constant(position + gate))}, scratch);
        all.insert(all.end(), one.begin(), one.end());
      }
      return all;
    };
    const std::vector<float> weights = stacked(first);
    const std::vector<float> bias = stacked(Lstm::biases);
    const Buffer<std::byte> packed(gemm.packed_size());
    gemm.pack({.data = std::as_bytes(std::span(weights)).data(),
               .pitch = claim.input(first).shape[1] * 4,
               .bias = first == Lstm::input_weights ? std::as_bytes(std::span(bias)).data() : nullptr},
              packed.data(), scratch);
    return claim.share(packed);
  }

  static void multiply(const Gemm& gemm, const PackedWeights& weights, Rows input, Rows output, int64_t rows,
                       const FloatFinish& finish, Scratch& scratch) {
    gemm.multiply(weights.get(),
                  {.windows = {input.data, input.pitch}, .extent = {rows}, .output = output, .finish = finish},
                  {0, gemm.panel_count()}, scratch);
  }

  const VectorKernels& kernels_;
  Lstm::Sizes sizes_;
  float clip_;
  Gemm from_input_;
  Gemm from_state_;
  PackedWeights input_weights_;
  PackedWeights state_weights_;
};

}  // namespace

std::unique_ptr<Step> make_lstm(Claim& claim) {
  const auto* lstm = claim.node().as<Lstm>();
  if (lstm == nullptr || !claim.output().type.is_float()) return nullptr;
  if (!lstm->settings.activation || lstm->settings.activation->kind != UnaryKind::tanh) return nullptr;
  const auto has = [&](int position) { return claim.node().input(position) != no_value; };
  for (const int gate : gate_order) {
    const bool constant = claim.constant(Lstm::input_weights + gate) != nullptr &&
                          claim.constant(Lstm::recurrent_weights + gate) != nullptr &&
                          claim.constant(Lstm::biases + gate) != nullptr;
    if (!constant || has(Lstm::peephole_of(gate)) || has(Lstm::norm_weights + gate) || has(Lstm::projection_weights))
      return nullptr;
  }
  return std::make_unique<LstmStep>(claim, *lstm,
                                    lstm->sizes(claim.input(0).shape, claim.input(Lstm::recurrent_weights).shape));
}

}  // namespace junco::cpu
