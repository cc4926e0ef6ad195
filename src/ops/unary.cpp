#include "ops/unary.h"

#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "ops/elements.h"

namespace junco {
namespace {

constexpr std::array names{"abs",         "ceil",     "clamp",     "cos",        "elu",        "exp",
                           "floor",       "gelu",     "gelu_tanh", "hard_swish", "leaky_relu", "log",
                           "logical_not", "logistic", "negate",    "round",      "rsqrt",      "silu",
                           "sin",         "sqrt",     "square",    "tanh"};
static_assert(names.size() == static_cast<size_t>(UnaryKind::tanh) + 1);

float logistic(float x) { return 1 / (1 + std::exp(-x)); }

int64_t apply_to_integer(const Unary& op, int64_t x) {
  const auto bits = static_cast<uint64_t>(x);
  switch (op.kind) {
    case UnaryKind::abs: return static_cast<int64_t>(x < 0 ? -bits : bits);
    case UnaryKind::negate: return static_cast<int64_t>(-bits);
    case UnaryKind::square: return static_cast<int64_t>(bits * bits);
    case UnaryKind::logical_not: return static_cast<int64_t>(x == 0);
    default:
      if (static_cast<float>(x) < op.alpha) return static_cast<int64_t>(op.alpha);
      return static_cast<float>(x) > op.beta ? static_cast<int64_t>(op.beta) : x;
  }
}

}  // namespace

float apply(const Unary& op, float x) {
  constexpr float root_half = std::numbers::sqrt2_v<float> / 2;
  constexpr float root_two_over_pi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  switch (op.kind) {
    case UnaryKind::abs: return std::abs(x);
    case UnaryKind::ceil: return std::ceil(x);
    case UnaryKind::clamp: return std::min(std::max(x, op.alpha), op.beta);
    case UnaryKind::cos: return std::cos(x);
    case UnaryKind::elu: return x < 0 ? std::expm1(x) : x;
    case UnaryKind::exp: return std::exp(x);
    case UnaryKind::floor: return std::floor(x);
    case UnaryKind::gelu: return 0.5f * x * std::erfc(-x * root_half);
    case UnaryKind::gelu_tanh: return 0.5f * x * (1 + std::tanh(root_two_over_pi * (x + 0.044715f * x * x * x)));
    case UnaryKind::hard_swish: return x * std::clamp(x + 3, 0.0f, 6.0f) / 6;
    case UnaryKind::leaky_relu: return x < 0 ? x * op.alpha : x;
    case UnaryKind::log: return std::log(x);
    case UnaryKind::logical_not: return x == 0 ? 1.0f : 0.0f;
    case UnaryKind::logistic: return logistic(x);
    case UnaryKind::negate: return -x;
    case UnaryKind::round: return std::nearbyint(x);
    case UnaryKind::rsqrt: return 1 / std::sqrt(x);
    case UnaryKind::silu: return x * logistic(x);
    case UnaryKind::sin: return std::sin(x);
    case UnaryKind::sqrt: return std::sqrt(x);
    case UnaryKind::square: return x * x;
    case UnaryKind::tanh: return std::tanh(x);
  }
  return x;
}

std::string Unary::name() const { return text("Unary<{}>", names[static_cast<size_t>(kind)]); }

std::vector<Shape> Unary::infer(const Operands& in) const {
  const ElementType& type = in[0].type;
  require_same_dtype(type, in.result());
  if (kind == UnaryKind::logical_not) {
    require_type(type.dtype == DType::boolean, type);
  } else if (is_real(type)) {
    require_type(is_real(in.result()), in.result());
  } else {
    const bool exact =
        kind == UnaryKind::abs || kind == UnaryKind::negate || kind == UnaryKind::square || kind == UnaryKind::clamp;
    require_type(exact && is_integer(type.dtype) && type.quantization.empty(), type);
  }
  return {in[0].shape};
}

void Unary::run(const Call& call) const {
  if (is_real(call.inputs[0].type())) {
    const std::span<float> results = real_buffer(call.output(), call.scratch);
    std::ranges::transform(read_real(call.inputs[0], call.scratch), results.begin(),
                           [&](float x) { return junco::apply(*this, x); });
    write_real(results, call.output());
  } else {
    const std::span<int64_t> values = read_stored<int64_t>(call.inputs[0], call.scratch);
    for (int64_t& value : values) value = apply_to_integer(*this, value);
    write_stored(values, call.output());
  }
}

std::vector<Shape> Lookup::infer(const Operands& in) const {
  require_type(in[0].type.is_byte(), in[0].type);
  require_type(in.result().is_byte(), in.result());
  return {in[0].shape};
}

void Lookup::run(const Call& call) const {
  const auto* stored = call.inputs[0].data<const uint8_t>();
  std::transform(stored, stored + call.output().elements(), call.output().data<uint8_t>(),
                 [&](uint8_t index) { return table[index]; });
}

}  // namespace junco
