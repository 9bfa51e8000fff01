/* How many intervals hold each point, by a walk down a tree of bounds with a stack in a private array. */
#include "portable.h"

KERNEL interval_tree(__global uint *out, __global const float *points, __global const float2 *bounds, uint leaves) {
  uint stack[64], depth = 0, hits = 0;
  float point = points[get_global_id(0)];
  stack[depth++] = 1;
  while (depth) {
    uint node = stack[--depth];
    float2 range = bounds[node];
    if (point < range.x || point > range.y) continue;
    if (node >= leaves) {
      hits++;
    } else {
      stack[depth++] = 2 * node + 1;
      stack[depth++] = 2 * node;
    }
  }
  out[get_global_id(0)] = hits;
}
