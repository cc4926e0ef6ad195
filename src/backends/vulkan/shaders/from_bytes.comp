#version 450

// A frame in a buffer. Its taps count bytes, so they alone know the pixel format.

#include "pixels.glsl"

layout(binding = 2) readonly buffer Frame { uint words[]; };

vec3 byte_at(uint offset) { return vec3(words[offset / 4] >> offset % 4 * 8 & 255); }

float component_at(uvec2 position, uint component) {
  const uvec4 x = taps[it.across[component] + position.x];
  const uvec4 y = taps[it.down[component] + position.y];
  return blend(blend(byte_at(y.x + x.x), byte_at(y.y + x.x), y.z), blend(byte_at(y.x + x.y), byte_at(y.y + x.y), y.z), x.z).x;
}

vec3 sampled(uvec2 position) {
  if (it.is_grey != 0) return vec3(component_at(position, 0));
  return vec3(component_at(position, 0), component_at(position, 1), component_at(position, 2));
}
