#include "backends/cpu/steps/epilogue.h"

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/numbers.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"

namespace junco::cpu {

Epilogue::Epilogue(Fusion& fusion, Step& step, bool in_registers)
    : elements_(fusion[fusion.result()].shape.elements()),
      columns_(fusion[fusion.result()].shape.back()),
      size_(element_size(fusion[fusion.result()])),
      quant_(inverse_quant_of(fusion[fusion.result()].type)) {
  params_.element_size = static_cast<uint8_t>(size_);
  for (const Node* node = fusion.next(); node != nullptr; node = fusion.next()) {
    const Value& output = fusion[node->output()];
    const bool same_layout =
        output.shape.elements() == elements_ && output.shape.back() == columns_ && element_size(output) == size_;
    if (!same_layout ||
        !(node->as<Reshape>() != nullptr || (in_registers && ops_.empty() && fuse_in_registers(fusion, *node)) ||
          fuse_as_row_op(fusion, *node))) {
      break;
    }
    fusion.fuse_next();
  }
  if (residual_ != no_value) step.inputs.push_back(residual_);
  for (const auto& op : ops_) step.inputs.insert(step.inputs.end(), op->operands.begin(), op->operands.end());
}

// Kernels add the residual, then apply PReLU, then clamp, so nodes are fused only in that order.
bool Epilogue::fuse_in_registers(const Fusion& fusion, const Node& node) {
  if (const auto limits = byte_clamp_range(fusion, node)) {
    quant_.min = std::clamp(quant_.min, limits->first, limits->second);
    quant_.max = std::clamp(quant_.max, limits->first, limits->second);
    return true;
  }
  if (!is_floating(fusion[fusion.result()].dtype()) || params_.clamps) return false;
  const auto* unary = node.as<Unary>();
  const auto* binary = node.as<Binary>();
  if (unary != nullptr && unary->kind == UnaryKind::clamp) {
    params_.clamps = true;
    params_.min = unary->alpha;
    params_.max = unary->beta;
    return true;
  }
  if (params_.slopes != nullptr) return false;
  const auto fuse_slopes = [&](const std::byte* slopes, bool per_column) {
    slopes_ = Buffer<std::byte>((columns_ + max_simd_bytes) * size_);
    for (int64_t column = 0; column < columns_; ++column)
      std::copy_n(slopes + (per_column ? column * size_ : 0), size_, &slopes_[column * size_]);
    params_.slopes = slopes_.data();
    return true;
  };
  if (unary != nullptr && unary->kind == UnaryKind::leaky_relu) {
    std::array<std::byte, sizeof(float)> slope{};
    cast_numbers(DType::float32, &unary->alpha, fusion[fusion.result()].dtype(), slope.data(), 1);
    return fuse_slopes(slope.data(), false);
  }
  if (binary == nullptr) return false;
  const ValueId other = node.inputs[node.inputs[0] == fusion.result() ? 1 : 0];
  const Value& operand = fusion[other];
  if (binary->kind == BinaryKind::prelu && other == node.inputs[1] && operand.constant && row_count(operand) == 1) {
    return fuse_slopes(operand.constant.get(), operand.shape.back() > 1);
  }
  return binary->kind == BinaryKind::add && fuse_residual(fusion, other);
}

bool Epilogue::fuse_residual(const Fusion& fusion, ValueId other) {
  if (residual_ != no_value || fusion[other].shape.elements() != elements_) return false;
  residual_ = other;
  // If the residual comes from a Pad that only appends channels of zeros, the kernel reads the Pad's input.
  const Node* producer = fusion.producer(other);
  const Pad* pad = producer != nullptr ? producer->as<Pad>() : nullptr;
  if (pad != nullptr && pad->mode == PadMode::constant && producer->input(1) == no_value && pad->before == Strides{} &&
      row_count(fusion[producer->inputs[0]]) == row_count(fusion[other])) {
    residual_ = producer->inputs[0];
  }
  params_.residual_columns = fusion[residual_].shape.back();
  return true;
}

bool Epilogue::fuse_as_row_op(const Fusion& fusion, const Node& node) {
  const auto limits = byte_clamp_range(fusion, node);
  if (limits && !ops_.empty() && ops_.back()->fuse_clamp(limits->first, limits->second)) return true;
  std::unique_ptr<RowOp> op = make_row_op(fusion.graph(), fusion.isa(), node, fusion.result());
  if (!op) return false;
  ops_.push_back(std::move(op));
  return true;
}

FloatEpilogue Epilogue::float_params(const StepContext& context, int64_t row, int64_t column) const {
  FloatEpilogue params = params_;
  if (residual_ != no_value) params.residual = rows_of(context, residual_);
  return offset_by(params, row, column);
}

void Epilogue::apply(const StepContext& context, Rows output, Block block) const {
  const Rows corner = from(output, block.rows.begin, block.columns.begin * size_);
  for (const auto& op : ops_) op->apply(context, corner, corner, block);
}

void Epilogue::list_parameters(CacheLines& lines) const {
  lines.add_elements(ops_);
  for (const auto& op : ops_) op->list_parameters(lines);
}

bool Epilogue::needs_whole_rows() const {
  return std::ranges::any_of(ops_, [](const auto& op) { return op->needs_whole_rows; });
}

int64_t Epilogue::cycles() const {
  int64_t per_vector = 0;
  for (const auto& op : ops_) per_vector += op->cycles_per_vector;
  return per_vector * elements_ / 16;
}

}  // namespace junco::cpu
