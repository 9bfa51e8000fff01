/* Counts triangles: for each edge, the neighbours that its ends share, by merging their sorted lists. */
#include "portable.h"

KERNEL triangles(__global uint *total, __global const uint *sources, __global const uint *starts,
                 __global const uint *neighbours, uint edges) {
  __local uint group_total;
  if (get_local_id(0) == 0) group_total = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint edge = get_global_id(0), found = 0;
  if (edge < edges) {
    uint u = sources[edge], v = neighbours[edge];
    uint i = starts[u], i_end = starts[u + 1], j = starts[v], j_end = starts[v + 1];
    while (i < i_end && j < j_end) {
      uint a = neighbours[i], b = neighbours[j];
      found += a == b;
      i += a <= b;
      j += b <= a;
    }
  }
  if (found) atomic_add(&group_total, found);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0) atomic_add(total, group_total);
}
