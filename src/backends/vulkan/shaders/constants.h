// Constants that the host and the shaders share. This file is both C++ and GLSL.

#ifndef JUNCO_SHADER_CONSTANTS_H
#define JUNCO_SHADER_CONSTANTS_H

// A dispatch binds its uniforms, its output, the kernel's own inputs and then those of its epilogue.
const int input_slots = 6;
const int max_epilogue_ops = 8;

// Specialisation constants, by id: the workgroup size twice, the number of workgroups, a word for each epilogue op, the
// words of each operand, and then the kernel's own.
const int first_epilogue_id = 3;
const int first_operand_id = first_epilogue_id + max_epilogue_ops;
const int operand_words = 11;
const int first_kernel_id = first_operand_id + (1 + input_slots) * operand_words;

// Bits of an operand's first word.
const int is_vector = 1;   // Four neighbours are one aligned vector.
const int is_splat = 2;    // They are all one element.
const int is_float16 = 4;  // Elements are stored as float16.
const int is_epilogue_input = 8;

// An epilogue op's word has its opcode in the low byte, then four bits for each of the three registers that it reads.
const int op_is_used = 1 << 20;
const int op_quantizes = 1 << 21;

// Register 0 holds the kernel's result.
const int first_epilogue_register = 1;
const int first_input_register = first_epilogue_register + max_epilogue_ops;
const int alpha_register = first_input_register + input_slots;

// The values of `UnaryKind`.
const int op_abs = 0, op_ceil = 1, op_clamp = 2, op_elu = 4, op_exp = 5, op_floor = 6, op_gelu = 7, op_gelu_tanh = 8,
          op_hard_swish = 9, op_leaky_relu = 10, op_log = 11, op_logical_not = 12, op_logistic = 13, op_negate = 14,
          op_round = 15, op_rsqrt = 16, op_sign = 17, op_silu = 18, op_sqrt = 20, op_square = 21, op_tanh = 22;

const int op_copy = 29, op_affine = 30, op_select = 31;

// The values of `BinaryKind`, plus `op_add`. Floor division and modulo are for integers only.
const int op_add = 32, op_subtract = 33, op_multiply = 34, op_divide = 35, op_maximum = 36, op_minimum = 37,
          op_prelu = 38, op_squared_difference = 39, op_floor_divide = 40, op_floor_modulo = 41, op_equal = 48,
          op_not_equal = 49, op_less = 50, op_less_equal = 51, op_greater = 52, op_greater_equal = 53,
          op_logical_and = 54, op_logical_or = 55;

// The values of `ReduceKind`, and then the other modes of reduce.comp and window.comp.
const int reduce_sum = 0, reduce_mean = 1, reduce_maximum = 2, reduce_minimum = 3, reduce_product = 4,
          reduce_weighted_sum = 5, reduce_softmax = 6, reduce_layer_norm = 7;

#endif
