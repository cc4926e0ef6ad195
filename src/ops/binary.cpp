#include "ops/binary.h"

#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "ops/elements.h"
#include "ops/indexing.h"

namespace junco {
namespace {

constexpr std::array names{"add",     "subtract",      "multiply",           "divide",       "maximum",
                           "minimum", "prelu",         "squared_difference", "floor_divide", "floor_modulo",
                           "power",   "equal",         "not_equal",          "less",         "less_equal",
                           "greater", "greater_equal", "logical_and",        "logical_or"};
static_assert(names.size() == static_cast<size_t>(BinaryKind::logical_or) + 1);

bool gives_booleans(BinaryKind kind) { return kind >= BinaryKind::equal; }

template <typename T>
bool compare(BinaryKind kind, T a, T b) {
  switch (kind) {
    case BinaryKind::equal: return a == b;
    case BinaryKind::not_equal: return a != b;
    case BinaryKind::less: return a < b;
    case BinaryKind::less_equal: return a <= b;
    case BinaryKind::greater: return a > b;
    case BinaryKind::greater_equal: return a >= b;
    case BinaryKind::logical_and: return a != 0 && b != 0;
    default: return a != 0 || b != 0;
  }
}

float combine(BinaryKind kind, float a, float b) {
  switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return a / b;
    case BinaryKind::maximum: return std::max(a, b);
    case BinaryKind::minimum: return std::min(a, b);
    case BinaryKind::prelu: return a < 0 ? a * b : a;
    case BinaryKind::squared_difference: return (a - b) * (a - b);
    case BinaryKind::floor_divide: return static_cast<float>(std::floor(static_cast<double>(a) / b));
    case BinaryKind::floor_modulo: {
      const float rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    default: return std::pow(a, b);
  }
}

int64_t divide(BinaryKind kind, int64_t a, int64_t b) {
  if (b == 0) fail(ErrorCategory::runtime, "integer division by zero");
  // The lowest integer over -1 traps.
  if (b == -1) return kind == BinaryKind::floor_modulo ? 0 : static_cast<int64_t>(-static_cast<uint64_t>(a));
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (kind == BinaryKind::floor_modulo) return a % b + (rounded_up ? b : 0);
  return a / b - (rounded_up && kind == BinaryKind::floor_divide ? 1 : 0);
}

uint64_t power(uint64_t base, int64_t exponent) {
  if (exponent < 0) fail(ErrorCategory::runtime, "an integer cannot be raised to the power {}", exponent);
  uint64_t result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
  return result;
}

int64_t combine(BinaryKind kind, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (kind) {
    case BinaryKind::add: return static_cast<int64_t>(x + y);
    case BinaryKind::subtract: return static_cast<int64_t>(x - y);
    case BinaryKind::multiply: return static_cast<int64_t>(x * y);
    case BinaryKind::maximum: return std::max(a, b);
    case BinaryKind::minimum: return std::min(a, b);
    case BinaryKind::prelu: return a < 0 ? static_cast<int64_t>(x * y) : a;
    case BinaryKind::squared_difference: return static_cast<int64_t>((x - y) * (x - y));
    case BinaryKind::power: return static_cast<int64_t>(power(x, b));
    default: return divide(kind, a, b);
  }
}

template <typename T, typename Result, typename Function>
void map_pairs(const Call& call, const T* a, const T* b, Result* results, const Function& function) {
  const Shape& shape = call.output().shape();
  walk<2>(shape, {broadcast_strides(call.inputs[0].shape(), shape), broadcast_strides(call.inputs[1].shape(), shape)},
          [&](const auto& at) { *results++ = function(a[at[0]], b[at[1]]); });
}

template <typename T>
void run_on(BinaryKind kind, const Call& call, const T* a, const T* b) {
  const TensorRef& output = call.output();
  const auto function = [&](T x, T y) { return combine(kind, x, y); };
  if (gives_booleans(kind)) {
    map_pairs(call, a, b, output.data<bool>(), [&](T x, T y) { return compare(kind, x, y); });
  } else if constexpr (std::is_same_v<T, float>) {
    const std::span<float> results = real_buffer(output, call.scratch);
    map_pairs(call, a, b, results.data(), function);
    write_real(results, output);
  } else {
    const std::span<int64_t> results = call.scratch.take<int64_t>(output.elements());
    map_pairs(call, a, b, results.data(), function);
    write_stored(results, output);
  }
}

Shape condition_shape(const Select& op, Shape condition, int rank) {
  if (op.by_first_axis && condition.rank() == 1) {
    while (condition.rank() < rank) condition.push_back(1);
  }
  return condition;
}

}  // namespace

std::string Binary::name() const { return text("Binary<{}>", names[static_cast<size_t>(kind)]); }

std::vector<Shape> Binary::infer(const Operands& in) const {
  const ElementType& type = in[0].type;
  require_same_dtype(type, in[1].type);
  require_same_dtype(in.result(), gives_booleans(kind) ? ElementType{DType::boolean} : type);
  if (is_real(type)) {
    require_type(is_real(in[1].type), in[1].type);
    require_type(gives_booleans(kind) || is_real(in.result()), in.result());
  } else {
    require_type((is_integer(type.dtype) && type.dtype != DType::uint64) || type.dtype == DType::boolean, type);
  }
  return {broadcast(in[0].shape, in[1].shape)};
}

void Binary::run(const Call& call) const {
  if (is_real(call.inputs[0].type())) {
    run_on(kind, call, read_real(call.inputs[0], call.scratch).data(), read_real(call.inputs[1], call.scratch).data());
  } else {
    run_on(kind, call, read_stored<int64_t>(call.inputs[0], call.scratch).data(),
           read_stored<int64_t>(call.inputs[1], call.scratch).data());
  }
}

std::vector<Shape> Select::infer(const Operands& in) const {
  require(in[0].dtype() == DType::boolean, "the condition must be bool, not {}", in[0].dtype());
  require_same_dtype(in[1].type, in.result());
  require_same_dtype(in[2].type, in.result());
  const Shape choices = broadcast(in[1].shape, in[2].shape);
  return {broadcast(condition_shape(*this, in[0].shape, choices.rank()), choices)};
}

void Select::run(const Call& call) const {
  const Shape& shape = call.output().shape();
  const size_t size = size_of(call.output().dtype());
  std::byte* output = call.output().bytes;
  walk<3>(shape,
          {broadcast_strides(condition_shape(*this, call.inputs[0].shape(), shape.rank()), shape),
           broadcast_strides(call.inputs[1].shape(), shape), broadcast_strides(call.inputs[2].shape(), shape)},
          [&](const auto& at) {
            const int chosen = call.inputs[0].data<uint8_t>()[at[0]] != 0 ? 1 : 2;
            std::memcpy(output, call.inputs[chosen].bytes + at[chosen] * size, size);
            output += size;
          });
}

}  // namespace junco
