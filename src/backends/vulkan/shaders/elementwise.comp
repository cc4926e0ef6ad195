#version 450

// Stages alone. With one that copies, this is all data movement too.

#include "stages.glsl"

CONSTANT(0, ELEMENTS);

void main() {
  const uint index = 4 * (workgroup() * THREADS + gl_LocalInvocationID.x);
  if (index < ELEMENTS) finish(index, ELEMENTS - index, vec4(0));
}
