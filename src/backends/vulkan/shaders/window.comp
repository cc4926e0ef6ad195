#version 450

// Depthwise convolution and pooling. A thread takes four channels of a run of pixels, whose windows share their loads.

#include "epilogue.glsl"
#include "window_geometry.glsl"

CONSTANT(12, REDUCTION);
CONSTANT(13, LINES);
CONSTANT(14, CHANNELS);
CONSTANT(15, RUN);  // 1 if the filter is dilated.
CONSTANT(16, UNROLLED_ROWS);  // 1 or TAPS_Y.

const uint QUADS = (CHANNELS + 3) / 4;
const uint RUNS = (OUT_WIDTH + RUN - 1) / RUN;

uint channel, first, line;
vec4 totals[RUN];
float counts[RUN];

void add_row(uint tap_y) {
  [[unroll]] for (uint column = 0; column < TAPS_X + (RUN - 1) * STRIDE_X; ++column) {
    const uint pixel = pixel_under(line, first, tap_y, column);
    const bool is_inside = pixel != in_padding;
    const vec4 loaded = load1((is_inside ? pixel : 0) * CHANNELS + channel, CHANNELS - channel);
    const vec4 values = is_inside ? loaded : vec4(REDUCTION == reduce_maximum ? -infinity : 0);
    [[unroll]] for (uint i = 0; i < RUN; ++i) {
      const uint tap_x = column - i * STRIDE_X;
      if (tap_x >= TAPS_X) continue;
      if (REDUCTION == reduce_weighted_sum) {
        totals[i] += values * load2((tap_y * TAPS_X + tap_x) * CHANNELS + channel, CHANNELS - channel);
      } else {
        totals[i] = REDUCTION == reduce_maximum ? larger(totals[i], values) : totals[i] + values;
        counts[i] += float(is_inside);
      }
    }
  }
}

void main() {
  const uint item = workgroup() * THREADS + gl_LocalInvocationID.x;
  channel = item % QUADS * 4;
  first = item / QUADS % RUNS * RUN;
  line = item / (QUADS * RUNS);
  if (line >= LINES) return;
  const uint index = (line * OUT_WIDTH + first) * CHANNELS + channel;
  load_epilogue(index, CHANNELS - channel);

  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    totals[i] = vec4(REDUCTION == reduce_maximum ? -infinity : 0);
    counts[i] = 0;
  }
  for (uint first_tap = 0; first_tap < TAPS_Y; first_tap += UNROLLED_ROWS) {
    [[unroll]] for (uint row = 0; row < UNROLLED_ROWS; ++row) add_row(first_tap + row);
  }
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    if (first + i < OUT_WIDTH) {
      if (i > 0) load_epilogue(index + i * CHANNELS, CHANNELS - channel);
      finish(index + i * CHANNELS, CHANNELS - channel, REDUCTION == reduce_mean ? totals[i] / counts[i] : totals[i]);
    }
  }
}
