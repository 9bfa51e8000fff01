/* One level of a breadth-first search. Each vertex of the frontier claims its unvisited neighbours in a bitmap, and
   appends them to the next frontier, whose first word is its length. */
#include "portable.h"

KERNEL frontier(__global uint *next, __global uint *visited, __global const uint *current, __global const uint *starts,
                __global const uint *neighbours, uint count) {
  uint i = get_global_id(0);
  if (i >= count) return;
  uint vertex = current[i];
  for (uint edge = starts[vertex]; edge < starts[vertex + 1]; edge++) {
    uint other = neighbours[edge], bit = 1u << other % 32;
    if (!(atomic_or(&visited[other / 32], bit) & bit)) next[1 + atomic_inc(next)] = other;
  }
}
