// Float RNN and LSTM layers.

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/steps/factories.h"
#include "ops/recurrent/rnn.h"

namespace junco::cpu {
namespace {

constexpr ptrdiff_t float_size = sizeof(float);

void append(const Fusion& fusion, int position, std::vector<float>& numbers) {
  if (fusion.constant(position) == nullptr) return;
  const auto count = static_cast<size_t>(fusion.input(position).shape.elements());
  numbers.resize(numbers.size() + count);
  read_real(constant_ref(fusion.input(position)), std::span(numbers).last(count));
}

/// Packs the constant inputs at `positions` as the rows of one matrix. `part` names it among the node's matrices.
PackedWeights pack(const Fusion& fusion, std::string_view part, const Gemm& gemm, const std::vector<int>& positions,
                   std::span<const float> bias = {}) {
  return fusion.packed_weights(part, gemm.packed_size(), [&](std::byte* packed) {
    std::vector<float> weights;
    for (const int position : positions) append(fusion, position, weights);
    gemm.pack({.data = std::as_bytes(std::span(weights)).data(),
               .pitch = gemm.depth() * float_size,
               .bias = bias.empty() ? nullptr : std::as_bytes(bias).data()},
              packed, fusion.pool());
  });
}

void multiply(const Gemm& gemm, const PackedWeights& weights, Rows input, Rows output, int64_t rows,
              const FloatEpilogue& epilogue, Scratch& scratch) {
  gemm.multiply(weights.get(),
                {.windows = {input.data, input.pitch}, .extent = {rows}, .output = output, .epilogue = epilogue},
                {0, gemm.panel_count()}, scratch);
}

/// The rows of a sequence that belong to one step, one for each of the batch.
Rows at_step(Rows all, const Lstm::Sizes& sizes, int64_t step) {
  return {from(all, sizes.row(0, step)).data, all.pitch * (sizes.row(1, 0) - sizes.row(0, 0))};
}

class RnnStep final : public Step {
 public:
  RnnStep(const Fusion& fusion, const Rnn& rnn)
      : kernels_(*fusion.isa().vector),
        activation_(rnn.settings.activation),
        sizes_(rnn.settings.sizes(fusion.input(0).shape, fusion.input(1).shape)),
        gemm_(fusion.isa(), {}, sizes_.cells, 1, sizes_.cells),
        weights_(pack(fusion, "state", gemm_, {1})) {
    kernel = "rnn";
    inputs = {fusion.node().inputs[0], fusion.node().inputs[2]};
  }

  void run(const StepContext& context) const override {
    const Rows state{context.views[inputs[1]].data, sizes_.cells * float_size};
    for (int64_t step = 0; step < sizes_.steps; ++step) {
      const Rows results = at_step(rows_of(context, outputs[0]), sizes_, step);
      multiply(gemm_, weights_, state, results, sizes_.batches,
               {at_step(rows_of(context, inputs[0]), sizes_, step), sizes_.cells}, context.pool.scratch());
      if (activation_) {
        kernels_.unary(activation_->kind)(results, results, {sizes_.batches, sizes_.cells},
                                          {activation_->alpha, activation_->beta});
      }
      kernels_.copy(results, state, {sizes_.batches, state.pitch});
    }
  }

 private:
  const VectorKernels& kernels_;
  std::optional<Unary> activation_;
  Lstm::Sizes sizes_;
  Gemm gemm_;
  PackedWeights weights_;
};

/// A float LSTM with constant weights. The input's contribution to the gates is one GEMM for the whole sequence.
class LstmStep final : public Step {
 public:
  LstmStep(const Fusion& fusion, const Lstm& lstm, const Lstm::Sizes& sizes)
      : kernels_(*fusion.isa().vector),
        settings_(lstm.settings),
        sizes_(sizes),
        coupled_(fusion.node().input(Lstm::input_weights) == no_value),
        width_((coupled_ ? 3 : 4) * sizes.cells),
        from_input_(fusion.isa(), {}, width_, 1, sizes.inputs),
        from_state_(fusion.isa(), {}, width_, 1, sizes.outputs),
        projection_(fusion.isa(), {}, sizes.outputs, 1, sizes.cells) {
    kernel = "lstm";
    const Node& node = fusion.node();
    inputs = {node.inputs[Lstm::sequence], node.inputs[Lstm::output_state], node.inputs[Lstm::cell_state]};
    std::vector<int> input_weights;
    std::vector<int> state_weights;
    std::vector<float> biases;
    // The logistic gates lie side by side, so that one call can do them all.
    for (const int index : {Lstm::input_gate, Lstm::forget_gate, Lstm::output_gate, Lstm::cell_gate}) {
      if (index == Lstm::input_gate && coupled_) continue;
      Gate& gate = gates_[index];
      gate.offset = std::ssize(biases) * float_size;
      if (index != Lstm::cell_gate) append(fusion, Lstm::peephole_of(index), gate.peephole);
      append(fusion, Lstm::norm_weights + index, gate.norm);
      append(fusion, Lstm::biases + index, gate.norm.empty() ? biases : gate.bias);
      biases.resize(biases.size() + gate.bias.size());
      input_weights.push_back(Lstm::input_weights + index);
      state_weights.push_back(Lstm::recurrent_weights + index);
      is_plain_ = is_plain_ && gate.peephole.empty() && gate.norm.empty();
    }
    input_weights_ = pack(fusion, "input", from_input_, input_weights, biases);
    state_weights_ = pack(fusion, "state", from_state_, state_weights);
    if (node.input(Lstm::projection_weights) != no_value) {
      std::vector<float> bias;
      append(fusion, Lstm::projection_bias, bias);
      projection_weights_ = pack(fusion, "projection", projection_, {Lstm::projection_weights}, bias);
    }
  }

  void run(const StepContext& context) const override {
    Scratch& scratch = context.pool.scratch();
    const Scratch::Frame frame(scratch);
    const auto take = [&](int64_t rows, int64_t columns) {
      return Rows{scratch.take<std::byte>(rows * columns * float_size).data(), columns * float_size};
    };
    const int64_t rows = sizes_.steps * sizes_.batches;
    const Rows input_sums = take(rows, width_);
    parallel_for(context, rows, rows * from_input_.cycles_per_row(), [&](Interval part, Scratch& task_scratch) {
      multiply(from_input_, input_weights_, from(rows_of(context, inputs[0]), part.begin), from(input_sums, part.begin),
               part.size(), {}, task_scratch);
    });

    const Rows sums = take(sizes_.batches, width_);
    const Rows temp = take(sizes_.batches, sizes_.cells);
    const Rows state{context.views[inputs[1]].data, sizes_.outputs * float_size};
    const Rows cell{context.views[inputs[2]].data, sizes_.cells * float_size};
    const float limit = settings_.projection_clip;
    const FloatEpilogue clipped =
        limit > 0 ? FloatEpilogue{.min = -limit, .max = limit, .clamps = true} : FloatEpilogue{};
    for (int64_t step = 0; step < sizes_.steps; ++step) {
      multiply(from_state_, state_weights_, state, sums, sizes_.batches, {at_step(input_sums, sizes_, step), width_},
               scratch);
      update(sums, cell, temp, projection_weights_ ? temp : state);
      if (projection_weights_)
        multiply(projection_, projection_weights_, temp, state, sizes_.batches, clipped, scratch);
      kernels_.copy(state, at_step(rows_of(context, outputs[0]), sizes_, step), {sizes_.batches, state.pitch});
    }
  }

 private:
  struct Gate {
    ptrdiff_t offset = 0;  // In a row of sums.
    std::vector<float> peephole;
    std::vector<float> norm;
    std::vector<float> bias;  // Used only after LayerNorm; otherwise the GEMM adds the bias.
  };

  Extent extent() const { return {sizes_.batches, sizes_.cells}; }

  void combine(BinaryKind kind, Rows a, Rows b, Rows result) const {
    kernels_.binary(kind, false)({a}, {b}, result, extent(), {});
  }

  /// Returns where the result lies: in `result`, or in `input` if there is no activation.
  Rows activate(Rows input, Rows result) const {
    const std::optional<Unary>& activation = settings_.activation;
    if (!activation) return input;
    kernels_.unary(activation->kind)(input, result, extent(), {activation->alpha, activation->beta});
    return result;
  }

  /// Turns a gate's sums into its values, in place.
  Rows compute_gate(Lstm::Gate index, Rows sums, Rows cell, Rows temp) const {
    const Gate& gate = gates_[index];
    const Rows values = from(sums, 0, gate.offset);
    if (!gate.peephole.empty()) {
      combine(BinaryKind::multiply, cell, constant_rows(gate.peephole.data()), temp);
      combine(BinaryKind::add, values, temp, values);
    }
    if (!gate.norm.empty()) {
      kernels_.layer_norm(values, values, extent(), {Lstm::epsilon});
      combine(BinaryKind::multiply, values, constant_rows(gate.norm.data()), values);
      combine(BinaryKind::add, values, constant_rows(gate.bias.data()), values);
    }
    if (index == Lstm::cell_gate) return activate(values, values);
    if (!is_plain_) kernels_.unary(UnaryKind::logistic)(values, values, extent(), {});
    return values;
  }

  void update(Rows sums, Rows cell, Rows temp, Rows hidden) const {
    if (is_plain_) kernels_.unary(UnaryKind::logistic)(sums, sums, {sizes_.batches, width_ - sizes_.cells}, {});
    const Rows forget = compute_gate(Lstm::forget_gate, sums, cell, temp);
    const Rows candidate = compute_gate(Lstm::cell_gate, sums, cell, temp);
    if (coupled_) {
      combine(BinaryKind::subtract, cell, candidate, cell);
    } else {
      combine(BinaryKind::multiply, compute_gate(Lstm::input_gate, sums, cell, temp), candidate, candidate);
    }
    combine(BinaryKind::multiply, forget, cell, cell);
    combine(BinaryKind::add, candidate, cell, cell);
    const float limit = settings_.cell_clip;
    if (limit > 0) kernels_.unary(UnaryKind::clamp)(cell, cell, extent(), {-limit, limit});
    combine(BinaryKind::multiply, compute_gate(Lstm::output_gate, sums, cell, temp), activate(cell, candidate), hidden);
  }

  const VectorKernels& kernels_;
  Lstm::Settings settings_;
  Lstm::Sizes sizes_;
  bool coupled_;
  bool is_plain_ = true;
  int64_t width_;  // The columns of all gates together.
  std::array<Gate, Lstm::gates> gates_;
  Gemm from_input_;
  Gemm from_state_;
  Gemm projection_;
  PackedWeights input_weights_;
  PackedWeights state_weights_;
  PackedWeights projection_weights_;
};

}  // namespace

std::unique_ptr<Step> make_lstm(Fusion& fusion) {
  if (const auto* rnn = fusion.node().as<Rnn>(); rnn != nullptr && fusion.constant(1) != nullptr) {
    return std::make_unique<RnnStep>(fusion, *rnn);
  }
  const auto* lstm = fusion.node().as<Lstm>();
  if (lstm == nullptr || !fusion.output().type.is_float()) return nullptr;
  for (int position = Lstm::input_weights; position < Lstm::input_count; ++position) {
    const bool is_state = position == Lstm::output_state || position == Lstm::cell_state;
    if (!is_state && !fusion.is_absent_or_constant(position)) return nullptr;
  }
  const Shape& recurrent = fusion.input(Lstm::of_gate(Lstm::recurrent_weights, Lstm::output_gate)).shape;
  return std::make_unique<LstmStep>(fusion, *lstm, lstm->settings.sizes(fusion.input(0).shape, recurrent));
}

}  // namespace junco::cpu
