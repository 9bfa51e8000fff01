/* Shares each particle's charge between its two nearest cells, adding floats by compare-and-swap. */
#include "portable.h"

static void add(volatile __global uint *cell, float amount) {
  uint seen = *cell, expected;
  do {
    expected = seen;
    seen = atomic_cmpxchg(cell, expected, as_uint(as_float(expected) + amount));
  } while (seen != expected);
}

KERNEL deposit(__global uint *cells, __global const float *places, __global const float *charges) {
  float place = places[get_global_id(0)], charge = charges[get_global_id(0)];
  int cell = (int)place;
  float fraction = place - cell;
  add(cells + cell, charge * (1 - fraction));
  add(cells + cell + 1, charge * fraction);
}
