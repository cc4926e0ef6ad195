#version 450

// GEMM, and convolution as an implicit GEMM whose left rows are gathered from an image. There is one GEMM for each
// layer, which is a matrix of a batch, a group of channels, or a phase of a transposed convolution's stride.
//
// Columns and depth are counted in quads (vec4). A workgroup has SPLIT sets of ACROSS x DOWN threads. Each thread has a
// tile of accumulators, and the sets divide the depth between them (split-K).

#include "epilogue.glsl"
#include "window_geometry.glsl"

CONSTANT(12, ROWS);
CONSTANT(13, COLUMNS);
CONSTANT(14, DEPTH);  // Of one tap.
CONSTANT(15, RIGHT_COLUMNS);  // Constant weights are padded to whole quads.
CONSTANT(16, RIGHT_DEPTH);
CONSTANT(17, IS_CONV);
CONSTANT(18, GROUPS);
CONSTANT(19, PHASES_Y);
CONSTANT(20, CROP_Y);
CONSTANT(21, FULL_HEIGHT);
CONSTANT(22, PHASES_X);
CONSTANT(23, CROP_X);
CONSTANT(24, FULL_WIDTH);
CONSTANT(25, ACROSS);
CONSTANT(26, SPLIT);
CONSTANT(27, TILE_ROWS);
CONSTANT(28, TILE_QUADS);
CONSTANT(29, STEPS);  // Quads of depth that a thread takes from shared memory in a round; 0 to read the tensors.
CONSTANT(30, LEFT_LOADS);  // Loads for each thread in a round.
CONSTANT(31, RIGHT_LOADS);
CONSTANT(32, SHARED_QUADS);

const uint DOWN = THREADS / (ACROSS * SPLIT);
const uint BLOCK_ROWS = DOWN * TILE_ROWS;
const uint BLOCK_QUADS = ACROSS * TILE_QUADS;
const uint BLOCK_DEPTH = STEPS == 0 ? 1 : SPLIT * STEPS;
const uint COLUMN_QUADS = (COLUMNS + 3) / 4;
const uint DEPTH_QUADS = (DEPTH + 3) / 4;
const uint TAPS = TAPS_Y * TAPS_X;
const uint SUMS = TILE_ROWS * TILE_QUADS;
const uint TURNS = (SUMS + SPLIT - 1) / SPLIT;  // How many of them a thread stores.
const bool LOADS_EARLY = TURNS == 1;

// The odd pitch keeps the threads that stage one row in different banks.
const uint LEFT_PITCH = BLOCK_ROWS | 1;
const uint RIGHT_START = BLOCK_DEPTH * LEFT_PITCH;
shared vec4 staged[SHARED_QUADS];

uint layer, first_row, first_quad;
vec4 sums[SUMS];
vec4 fetched_left[LEFT_LOADS];
vec4 fetched_right[RIGHT_LOADS];

// Rows and columns past the end repeat the last, and loads in the padding read the first pixel. No load is then under
// a branch, so all of a round's can be in flight at once.

uint pixel_of(uint row, uint tap) {
  row = min(first_row + row, ROWS - 1);
  if (IS_CONV == 0) return layer * ROWS + row;
  return pixel_under(row / OUT_WIDTH, row % OUT_WIDTH, tap / TAPS_X, tap % TAPS_X);
}

vec4 left(uint pixel, uint quad) {
  const bool is_inside = IS_CONV == 0 || pixel != in_padding;
  const vec4 values = load1(((is_inside ? pixel : 0) * GROUPS + layer % GROUPS) * DEPTH + 4 * quad, DEPTH - 4 * quad);
  return is_inside ? values : vec4(0);
}

vec4 right(uint tap, uint depth, uint quad) {
  const uint column = 4 * min(first_quad + quad, COLUMN_QUADS - 1);
  const bool is_inside = RIGHT_DEPTH % 4 == 0 || depth < RIGHT_DEPTH;
  const uint row = (layer * TAPS + tap) * RIGHT_DEPTH + (is_inside ? depth : 0);
  const vec4 values = load2(row * RIGHT_COLUMNS + column, RIGHT_COLUMNS - column);
  return is_inside ? values : vec4(0);
}

// Reads this thread's share of the block that starts at a quad of all taps' depth.
void fetch(uint first) {
  const uint last = TAPS * DEPTH_QUADS - 1;
  const bool is_whole = (last + 1) % BLOCK_DEPTH == 0;
  [[unroll]] for (uint load = 0; load < LEFT_LOADS; ++load) {
    const uint item = gl_LocalInvocationID.x + load * THREADS;
    const uint wanted = first + item % BLOCK_DEPTH;
    const uint quad = min(wanted, last);
    const vec4 values = left(pixel_of(item / BLOCK_DEPTH, quad / DEPTH_QUADS), quad % DEPTH_QUADS);
    fetched_left[load] = is_whole || wanted <= last ? values : vec4(0);
  }
  [[unroll]] for (uint load = 0; load < RIGHT_LOADS; ++load) {
    const uint item = gl_LocalInvocationID.x + load * THREADS;
    const uint wanted = first + item / BLOCK_QUADS / 4;
    const uint quad = min(wanted, last);
    const vec4 values = right(quad / DEPTH_QUADS, quad % DEPTH_QUADS * 4 + item / BLOCK_QUADS % 4, item % BLOCK_QUADS);
    fetched_right[load] = is_whole || wanted <= last ? values : vec4(0);
  }
}

void stage() {
  [[unroll]] for (uint load = 0; load < LEFT_LOADS; ++load) {
    const uint item = gl_LocalInvocationID.x + load * THREADS;
    if (item < BLOCK_ROWS * BLOCK_DEPTH) staged[item % BLOCK_DEPTH * LEFT_PITCH + item / BLOCK_DEPTH] = fetched_left[load];
  }
  [[unroll]] for (uint load = 0; load < RIGHT_LOADS; ++load) {
    const uint item = gl_LocalInvocationID.x + load * THREADS;
    if (item < 4 * BLOCK_DEPTH * BLOCK_QUADS) staged[RIGHT_START + item] = fetched_right[load];
  }
}

void sum_staged(uint x, uint y, uint z) {
  fetch(0);
  for (uint first = 0; first < TAPS * DEPTH_QUADS; first += BLOCK_DEPTH) {
    stage();
    barrier();
    // The next block is on its way while this one is multiplied.
    if (first + BLOCK_DEPTH < TAPS * DEPTH_QUADS) fetch(first + BLOCK_DEPTH);
    for (uint step = 0; step < STEPS; ++step) {
      const uint quad = step * SPLIT + z;
      vec4 a[TILE_ROWS];
      [[unroll]] for (uint m = 0; m < TILE_ROWS; ++m) a[m] = staged[quad * LEFT_PITCH + y + m * DOWN];
      [[unroll]] for (uint k = 0; k < 4; ++k) {
        [[unroll]] for (uint n = 0; n < TILE_QUADS; ++n) {
          const vec4 b = staged[RIGHT_START + (4 * quad + k) * BLOCK_QUADS + x + n * ACROSS];
          [[unroll]] for (uint m = 0; m < TILE_ROWS; ++m) sums[m * TILE_QUADS + n] += a[m][k] * b;
        }
      }
    }
    barrier();
  }
}

void sum_directly(uint x, uint y, uint z) {
  [[dont_unroll]] for (uint tap = 0; tap < TAPS; ++tap) {
    uint pixels[TILE_ROWS];
    [[unroll]] for (uint m = 0; m < TILE_ROWS; ++m) pixels[m] = pixel_of(y + m * DOWN, tap);
    for (uint quad = z; quad < DEPTH_QUADS; quad += SPLIT) {
      vec4 a[TILE_ROWS];
      [[unroll]] for (uint m = 0; m < TILE_ROWS; ++m) a[m] = left(pixels[m], quad);
      [[unroll]] for (uint k = 0; k < 4; ++k) {
        [[unroll]] for (uint n = 0; n < TILE_QUADS; ++n) {
          const vec4 b = right(tap, 4 * quad + k, x + n * ACROSS);
          [[unroll]] for (uint m = 0; m < TILE_ROWS; ++m) sums[m * TILE_QUADS + n] += a[m][k] * b;
        }
      }
    }
  }
}

const uint no_output = ~0u;

// Where item `i` of a thread's tile goes in the output, and how many elements its row has from there.
uvec2 place_of(uint i, uint x, uint y) {
  const uint row = first_row + y + i / TILE_QUADS * DOWN;
  const uint quad = first_quad + x + i % TILE_QUADS * ACROSS;
  bool exists = i < SUMS && row < ROWS && quad < COLUMN_QUADS;
  uint pixel = layer * ROWS + row;
  if (IS_CONV != 0) {
    const uint phase = layer % (PHASES_Y * PHASES_X);
    const uint full_y = row / OUT_WIDTH % OUT_HEIGHT * PHASES_Y + phase / PHASES_X - CROP_Y;
    const uint full_x = row % OUT_WIDTH * PHASES_X + phase % PHASES_X - CROP_X;
    exists = exists && full_y < FULL_HEIGHT && full_x < FULL_WIDTH;
    pixel = (row / (OUT_WIDTH * OUT_HEIGHT) * FULL_HEIGHT + full_y) * FULL_WIDTH + full_x;
  }
  return uvec2(exists ? (pixel * GROUPS + layer % GROUPS) * COLUMNS + 4 * quad : no_output, COLUMNS - 4 * quad);
}

void main() {
  const uint block = workgroup();
  if (block >= WORKGROUPS) return;
  const uint blocks_across = (COLUMN_QUADS + BLOCK_QUADS - 1) / BLOCK_QUADS;
  const uint blocks_down = (ROWS + BLOCK_ROWS - 1) / BLOCK_ROWS;
  first_quad = block % blocks_across * BLOCK_QUADS;
  first_row = block / blocks_across % blocks_down * BLOCK_ROWS;
  layer = block / (blocks_across * blocks_down);
  const uint thread = gl_LocalInvocationID.x;
  const uint x = thread % ACROSS;
  const uint y = thread / ACROSS % DOWN;
  const uint z = SPLIT == 1 ? 0 : thread / (ACROSS * DOWN);

  if (LOADS_EARLY) {
    const uvec2 place = place_of(z, x, y);
    if (place.x != no_output) load_epilogue(place.x, place.y);
  }
  [[unroll]] for (uint i = 0; i < SUMS; ++i) sums[i] = vec4(0);
  if (STEPS == 0) {
    sum_directly(x, y, z);
  } else {
    sum_staged(x, y, z);
  }

  if (SPLIT > 1) {
    [[unroll]] for (uint i = 0; i < SUMS; ++i) staged[i * THREADS + thread] = sums[i];
    barrier();
  }
  // Each set adds up and stores a share of the tile's partial sums.
  [[unroll]] for (uint turn = 0; turn < TURNS; ++turn) {
    const uint i = turn * SPLIT + z;
    const uvec2 place = place_of(i, x, y);
    if (place.x != no_output) {
      if (!LOADS_EARLY) load_epilogue(place.x, place.y);
      vec4 sum = SPLIT == 1 ? sums[turn] : vec4(0);
      for (uint set = 0; SPLIT > 1 && set < SPLIT; ++set) sum += staged[i * THREADS + (set * DOWN + y) * ACROSS + x];
      finish(place.x, place.y, sum);
    }
  }
}
