/* One round of Bellman-Ford over a list of edges. A vertex's distance and its predecessor share 64 bits, so that one
   atomic minimum updates both. */
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#include "portable.h"

KERNEL relax_edges(__global ulong *best, __global const uint *distances, __global const uint2 *ends,
                   __global const ushort *weights, uint edges) {
  for (uint edge = get_global_id(0); edge < edges; edge += get_num_groups(0) * GROUP_X) {
    uint2 end = ends[edge];
    uint here = distances[end.x];
    if (here == UINT_MAX) continue;
    uint there = here + weights[edge];
    if (there < distances[end.y]) atom_min(&best[end.y], (ulong)there << 32 | end.x);
  }
}
