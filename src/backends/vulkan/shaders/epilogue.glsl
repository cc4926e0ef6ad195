// The epilogue: elementwise ops that run in registers after any kernel. Specialisation leaves only their arithmetic.

#include "operands.glsl"

#define infinity uintBitsToFloat(0x7f800000)

vec4 logistic(vec4 x) { return 1 / (1 + exp(-x)); }

// By formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
vec4 normal_distribution(vec4 x) {
  const vec4 t = 1 / (1 + 0.3275911 * 0.70710678 * abs(x));
  const vec4 series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  const vec4 beyond = 0.5 * series * exp(-0.5 * x * x);
  return mix(1 - beyond, beyond, lessThan(x, vec4(0)));
}

// A GPU's quotient may be slightly inexact, so it is corrected by the sign of the remainder.
vec4 floor_divide(vec4 a, vec4 b) {
  const vec4 nearest = roundEven(a / b);
  return nearest - vec4(lessThan((a - nearest * b) * b, vec4(0)));
}

// Unlike `max` and `min`, these are defined for NaN.
vec4 larger(vec4 a, vec4 b) { return mix(a, b, lessThan(a, b)); }
vec4 smaller(vec4 a, vec4 b) { return mix(a, b, lessThan(b, a)); }

vec4 apply(uint operation, vec4 a, vec4 b, vec4 c, float alpha, float beta) {
  const bvec4 is_negative = lessThan(a, vec4(0));
  switch (int(operation)) {
    case op_abs: return abs(a);
    case op_ceil: return ceil(a);
    case op_clamp: return smaller(larger(a, vec4(alpha)), vec4(beta));
    case op_elu: return mix(a, exp(a) - 1, is_negative);
    case op_exp: return exp(a);
    case op_floor: return floor(a);
    case op_gelu: return a * normal_distribution(a);
    case op_gelu_tanh: return a * logistic(1.59576912 * (a + 0.044715 * a * a * a));
    case op_hard_swish: return a * clamp(a + 3, 0, 6) / 6;
    case op_leaky_relu: return mix(a, a * alpha, is_negative);
    case op_log: return log(a);
    case op_logical_not: return vec4(equal(a, vec4(0)));
    case op_logistic: return logistic(a);
    case op_negate: return -a;
    case op_round: return roundEven(a);
    case op_rsqrt: return inversesqrt(a);
    case op_sign: return sign(a);
    case op_silu: return a * logistic(a);
    case op_sqrt: return sqrt(a);
    case op_square: return a * a;
    // Clamped, because some drivers compute tanh as a quotient of exponentials, which overflows to NaN.
    case op_tanh: return tanh(smaller(larger(a, vec4(-10)), vec4(10)));
    case op_affine: return a * alpha + beta;
    case op_select: return mix(c, b, bvec4(a));
    case op_add: return a + b;
    case op_subtract: return a - b;
    case op_multiply: return a * b;
    case op_divide: return a / b;
    case op_maximum: return larger(a, b);
    case op_minimum: return smaller(a, b);
    case op_prelu: return mix(a, a * b, is_negative);
    case op_squared_difference: return (a - b) * (a - b);
    case op_floor_divide: return floor_divide(a, b);
    case op_floor_modulo: return a - b * floor_divide(a, b);
    case op_equal: return vec4(equal(a, b));
    case op_not_equal: return vec4(notEqual(a, b));
    case op_less: return vec4(lessThan(a, b));
    case op_less_equal: return vec4(lessThanEqual(a, b));
    case op_greater: return vec4(greaterThan(a, b));
    case op_greater_equal: return vec4(greaterThanEqual(a, b));
    case op_logical_and: return vec4(bvec4(a)) * vec4(bvec4(b));
    case op_logical_or: return max(vec4(bvec4(a)), vec4(bvec4(b)));
  }
  return a;
}

// Quantises and dequantises; NaN gives the lowest value. `precise` keeps the last product from being fused with the
// next op, so that it equals what the CPU dequantises.
vec4 quantize_dequantize(vec4 x, vec4 quant) {
  precise vec4 result = smaller(larger(quant.zzzz, roundEven(x * quant.x)), quant.wwww) * quant.y;
  return result;
}

vec4 registers[alpha_register + 1];

vec4 run_epilogue_op(uint word, int slot) {
  const vec4 arguments = uniforms.arguments[slot];
  registers[alpha_register] = arguments.xxxx;
  vec4 result = apply(word & 255, registers[word >> 8 & 15], registers[word >> 12 & 15], registers[word >> 16 & 15],
                      arguments.x, arguments.y);
  if ((word & op_quantizes) != 0) result = quantize_dequantize(result, uniforms.quant_params[slot]);
  return registers[first_epilogue_register + slot] = result;
}

#define EPILOGUE_WORD(slot) WORD(first_epilogue_id + slot, EPILOGUE_OP##slot);
#define RUN_EPILOGUE_OP(slot) if ((EPILOGUE_OP##slot & op_is_used) != 0) result = run_epilogue_op(EPILOGUE_OP##slot, slot);
#define EACH_EPILOGUE_OP(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define READ(slot) if ((FLAGS##slot & is_epilogue_input) != 0) registers[first_input_register + slot - 1] = load##slot(index, count);

EACH_EPILOGUE_OP(EPILOGUE_WORD)

// Reads the epilogue's operands for four results from `index`. A kernel may do so before its own work, which then hides
// the wait.
void load_epilogue(uint index, uint count) { READ(1) READ(2) READ(3) READ(4) READ(5) READ(6) }

// Runs the epilogue on those results, and stores the ones that exist (`count` or more).
void finish(uint index, uint count, vec4 result) {
  registers[0] = result;
  EACH_EPILOGUE_OP(RUN_EPILOGUE_OP)
  store(index, count, result);
}

void store_with_epilogue(uint index, uint count, vec4 result) {
  load_epilogue(index, count);
  finish(index, count, result);
}
