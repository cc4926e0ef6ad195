// Tensor access for all shaders. A shader indexes elements as if each tensor were dense; specialisation constants give
// the real strides, and for a dense tensor the arithmetic folds away.

#extension GL_EXT_control_flow_attributes : require

#include "constants.h"

#define WORD(id, name) layout(constant_id = id) const uint name = 1
#define CONSTANT(position, name) WORD(first_kernel_id + position, name)

layout(local_size_x_id = 0) in;
WORD(1, THREADS);
WORD(2, WORKGROUPS);

// Values that do not affect the code are uniforms, so that layers of one shape share a pipeline. No address may
// depend on them, or each load would wait for a miss in the cache of uniforms.
layout(binding = 0) uniform Uniforms {
  vec4 kernel;
  vec4 arguments[max_epilogue_ops];
  vec4 quant_params[max_epilogue_ops];
}
uniforms;

// A device limits each side of the grid of workgroups, so some at its end may be spare.
uint workgroup() {
  return (gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint address(uint index, uvec4 sizes, uvec4 strides, uint outer_stride) {
  uint at = 0;
  [[unroll]] for (int axis = 0; axis < 4; ++axis) {
    at += index % sizes[axis] * strides[axis];
    index /= sizes[axis];
  }
  return at + index * outer_stride;
}

#define ARRAY(slot, access, type, name) layout(binding = 1 + slot) access buffer name##_block { type name[]; }
#define OPERAND_WORD(slot, position, name) WORD(first_operand_id + slot * operand_words + position, name##slot)

// Floats of 16 bits are packed into words, which needs no feature of the device. They are only written four at a time.
#define OPERAND(slot, access)                                                                               \
  ARRAY(slot, access, uint, words##slot);                                                                   \
  ARRAY(slot, access, uvec2, halves##slot);                                                                 \
  ARRAY(slot, access, vec4, quads##slot);                                                                   \
  OPERAND_WORD(slot, 0, FLAGS);                                                                             \
  OPERAND_WORD(slot, 1, SIZE_A); OPERAND_WORD(slot, 2, STRIDE_A);                                           \
  OPERAND_WORD(slot, 3, SIZE_B); OPERAND_WORD(slot, 4, STRIDE_B);                                           \
  OPERAND_WORD(slot, 5, SIZE_C); OPERAND_WORD(slot, 6, STRIDE_C);                                           \
  OPERAND_WORD(slot, 7, SIZE_D); OPERAND_WORD(slot, 8, STRIDE_D);                                           \
  OPERAND_WORD(slot, 9, STRIDE_E); OPERAND_WORD(slot, 10, OFFSET);                                          \
  uint address##slot(uint index) {                                                                          \
    return OFFSET##slot +                                                                                   \
           address(index, uvec4(SIZE_A##slot, SIZE_B##slot, SIZE_C##slot, SIZE_D##slot),                    \
                   uvec4(STRIDE_A##slot, STRIDE_B##slot, STRIDE_C##slot, STRIDE_D##slot), STRIDE_E##slot);  \
  }

vec4 unpack_quad(uvec2 pair) { return vec4(unpackHalf2x16(pair.x), unpackHalf2x16(pair.y)); }
float unpack_one(uint word, uint at) { return unpackHalf2x16(word >> at % 2 * 16).x; }

// `loadN(index, count)` gives four elements from `index`. Only the first `count` need exist; the rest are zeros.
#define INPUT(slot)                                                                                         \
  OPERAND(slot, readonly)                                                                                   \
  float element##slot(uint index) {                                                                         \
    const uint at = address##slot(index);                                                                   \
    if ((FLAGS##slot & is_float16) != 0) return unpack_one(words##slot[at / 2], at);                         \
    return uintBitsToFloat(words##slot[at]);                                                                \
  }                                                                                                         \
  vec4 load##slot(uint index, uint count) {                                                                 \
    if ((FLAGS##slot & is_vector) != 0) {                                                                   \
      const uint at = address##slot(index) / 4;                                                             \
      if ((FLAGS##slot & is_float16) != 0) return unpack_quad(halves##slot[at]);                             \
      return quads##slot[at];                                                                               \
    }                                                                                                       \
    vec4 values = vec4(element##slot(index));                                                               \
    [[unroll]] for (uint lane = 1; lane < ((FLAGS##slot & is_splat) != 0 ? 1 : 4); ++lane) {                \
      values[lane] = lane < count ? element##slot(index + lane) : 0;                                        \
    }                                                                                                       \
    return values;                                                                                          \
  }

OPERAND(0, writeonly)
INPUT(1)
INPUT(2)
INPUT(3)
INPUT(4)
INPUT(5)
INPUT(6)

void store(uint index, uint count, vec4 values) {
  if ((FLAGS0 & is_float16) != 0) {
    halves0[address0(index) / 4] = uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
  } else if ((FLAGS0 & is_vector) != 0) {
    quads0[address0(index) / 4] = values;
  } else {
    [[unroll]] for (uint lane = 0; lane < 4; ++lane) {
      if (lane < count) words0[address0(index + lane)] = floatBitsToUint(values[lane]);
    }
  }
}
