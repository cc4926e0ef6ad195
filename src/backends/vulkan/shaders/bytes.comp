#version 450

// Converts between floats and an 8-bit tensor, so that the host copies a quarter of the bytes and converts nothing.

#include "operands.glsl"

CONSTANT(0, ELEMENTS);
CONSTANT(1, PACKS);
CONSTANT(2, IS_SIGNED);

void main() {
  const uint word = workgroup() * THREADS + gl_LocalInvocationID.x;
  const uint index = 4 * word;
  if (index >= ELEMENTS) return;
  const float factor = uniforms.kernel.x;
  const float lowest = uniforms.kernel.y;  // The type's lowest value, less the zero point.
  const uint sign_bits = IS_SIGNED != 0 ? 0x80808080 : 0;
  if (PACKS != 0) {
    const vec4 steps = roundEven(load1(index, ELEMENTS - index) * factor) - lowest;
    // NaN gives the lowest value.
    const uvec4 bytes = uvec4(mix(vec4(0), min(steps, 255), greaterThan(steps, vec4(0))));
    words0[address0(word)] = (bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24) ^ sign_bits;
  } else {
    const uvec4 bytes = uvec4(words1[address1(word)] ^ sign_bits) >> uvec4(0, 8, 16, 24) & 255;
    store(index, ELEMENTS - index, (vec4(bytes) + lowest) * factor);
  }
}
