#version 450

// Folds the middle axis of [OUTER, COUNT, INNER], with SPLIT threads for each result. A thread's four lanes lie along
// the inner axis if there is one. Softmax and normalisation fold each row twice, and then write all of it.

#include "stages.glsl"

CONSTANT(0, FOLD);
CONSTANT(1, GIVES_POSITION);
CONSTANT(2, OUTER);
CONSTANT(3, COUNT);
CONSTANT(4, INNER);
CONSTANT(5, SPLIT);

const bool ALONG_ROWS = INNER == 1;
const uint QUADS = (INNER + 3) / 4;
const uint RESULTS = THREADS / SPLIT;

// Neighbouring threads read neighbouring elements.
const uint NEXT_PART = ALONG_ROWS ? 1 : RESULTS;

shared vec4 shared_totals[THREADS];
shared vec4 shared_positions[THREADS];

uint outer, inner, part;
vec4 total, position;

float neutral(uint fold) {
  return fold == fold_maximum ? -infinity : fold == fold_minimum ? infinity : fold == fold_product ? 1 : 0;
}

void include(uint fold, vec4 values, vec4 positions) {
  if (GIVES_POSITION != 0) {
    const bvec4 is_better = fold == fold_maximum ? greaterThan(values, total) : lessThan(values, total);
    position = mix(mix(position, min(position, positions), equal(values, total)), positions, is_better);
  }
  total = fold == fold_maximum   ? larger(total, values)
          : fold == fold_minimum ? smaller(total, values)
          : fold == fold_product ? total * values
                                 : total + values;
}

// What softmax or normalisation sums, given the first fold's result.
vec4 term(vec4 values, float center) {
  return FOLD == fold_softmax ? exp((values - center) * numbers.kernel.x) : (values - center) * (values - center);
}

// Leaves the result in `total` and `position`, in each of its threads.
void reduce(uint fold, bool of_terms, float center) {
  total = vec4(neutral(fold));
  position = vec4(COUNT - 1);
  if (ALONG_ROWS) {
    for (uint i = 4 * part; i < COUNT; i += 4 * SPLIT) {
      const uvec4 positions = i + uvec4(0, 1, 2, 3);
      const vec4 values = load1(outer * COUNT + i, COUNT - i);
      include(fold, mix(vec4(neutral(fold)), of_terms ? term(values, center) : values, lessThan(positions, uvec4(COUNT))),
              vec4(positions));
    }
    include(fold, total.zwxy, position.zwxy);
    include(fold, total.yxwz, position.yxwz);
  } else {
    for (uint i = part; i < COUNT; i += SPLIT) include(fold, load1((outer * COUNT + i) * INNER + inner, INNER - inner), vec4(i));
  }
  // Partners exchange totals, so all end with the same one.
  for (uint distance = 1; distance < SPLIT; distance *= 2) {
    const uint thread = gl_LocalInvocationID.x;
    shared_totals[thread] = total;
    if (GIVES_POSITION != 0) shared_positions[thread] = position;
    barrier();
    const uint partner = thread ^ distance * NEXT_PART;
    include(fold, shared_totals[partner], GIVES_POSITION != 0 ? shared_positions[partner] : position);
    barrier();
  }
}

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint item = workgroup() * RESULTS + (ALONG_ROWS ? thread / SPLIT : thread % RESULTS);
  // Spare threads repeat the last row, since all must reach the barriers.
  const bool is_spare = item >= OUTER * QUADS;
  outer = min(item / QUADS, OUTER - 1);
  inner = item % QUADS * 4;
  part = thread / NEXT_PART % SPLIT;

  const bool maps_rows = FOLD == fold_softmax || FOLD == fold_normalize;
  reduce(FOLD == fold_softmax ? fold_maximum : FOLD, false, 0);
  if (FOLD == fold_mean || FOLD == fold_normalize) total /= COUNT;
  if (!maps_rows) {
    if (!is_spare && part == 0) finish(outer * INNER + inner, INNER - inner, GIVES_POSITION != 0 ? position : total);
    return;
  }
  const float center = total.x;
  reduce(fold_sum, true, center);
  const float factor = FOLD == fold_softmax ? 1 / total.x : inversesqrt(total.x / COUNT + numbers.kernel.x);
  for (uint i = 4 * part; !is_spare && i < COUNT; i += 4 * SPLIT) {
    const vec4 values = load1(outer * COUNT + i, COUNT - i);
    finish(outer * COUNT + i, COUNT - i, (FOLD == fold_softmax ? term(values, center) : values - center) * factor);
  }
}
