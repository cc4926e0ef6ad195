// The numbers that the host and the shaders agree on. This file is both C++ and GLSL.

#ifndef JUNCO_SHADER_CODES_H
#define JUNCO_SHADER_CODES_H

// A dispatch binds its numbers, then its output, then its inputs: first its kernel's, then those of its stages.
const int input_slots = 6;
const int stage_slots = 8;

// Specialisation constants, by id: the workgroup's size twice, the number of workgroups, a word for each stage, the
// words of each operand, and then the kernel's own.
const int first_stage_id = 3;
const int first_operand_id = first_stage_id + stage_slots;
const int operand_words = 10;
const int first_kernel_id = first_operand_id + (1 + input_slots) * operand_words;

// Bits of an operand's first word.
const int is_vector = 1;  // Four neighbours are one aligned vector.
const int is_splat = 2;   // They are all one element.
const int is_halved = 4;  // Elements have 16 bits.
const int is_for_stages = 8;

// A stage's word has its operation in the low byte, then four bits for each of three registers that it reads.
const int stage_is_used = 1 << 20;
const int stage_rounds = 1 << 21;

// Register 0 holds the kernel's result.
const int first_stage_register = 1;
const int first_input_register = first_stage_register + stage_slots;
const int alpha_register = first_input_register + input_slots;

// Those of `UnaryKind`.
const int op_abs = 0, op_ceil = 1, op_clamp = 2, op_elu = 4, op_exp = 5, op_floor = 6, op_gelu = 7, op_gelu_tanh = 8,
          op_hard_swish = 9, op_leaky_relu = 10, op_log = 11, op_logical_not = 12, op_logistic = 13, op_negate = 14,
          op_round = 15, op_rsqrt = 16, op_sign = 17, op_silu = 18, op_sqrt = 20, op_square = 21, op_tanh = 22;

const int op_copy = 29, op_affine = 30, op_select = 31;

// Those of `BinaryKind`, from `op_add` on. The two that take the floor are for whole numbers.
const int op_add = 32, op_subtract = 33, op_multiply = 34, op_divide = 35, op_maximum = 36, op_minimum = 37,
          op_prelu = 38, op_squared_difference = 39, op_floor_divide = 40, op_floor_modulo = 41, op_equal = 48,
          op_not_equal = 49, op_less = 50, op_less_equal = 51, op_greater = 52, op_greater_equal = 53,
          op_logical_and = 54, op_logical_or = 55;

// Those of `ReduceKind`, and then what else the kernels that combine many elements can do.
const int fold_sum = 0, fold_mean = 1, fold_maximum = 2, fold_minimum = 3, fold_product = 4, fold_weighted = 5,
          fold_softmax = 6, fold_normalize = 7;

#endif
