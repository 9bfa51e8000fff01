/* The numbers of the rows that pass a query's conditions. A scan packs each workgroup's, and one atomic reserves their
   place. The first word of the result is its length. */
#include "portable.h"

KERNEL select_rows(__global uint *selected, __global const ushort *days, __global const uchar *discounts,
                   __global const long *cents, int first_day, int last_day, long least) {
  __local uint counts[GROUP_X], base;
  uint t = get_local_id(0), row = get_global_id(0);
  bool passes = days[row] >= first_day && days[row] <= last_day && cents[row] * (100 - discounts[row]) / 100 >= least;
  uint rank = counts[t] = passes;
  for (uint offset = 1; offset < GROUP_X; offset *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t >= offset) rank += counts[t - offset];
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[t] = rank;
  }
  if (t == GROUP_X - 1) base = atomic_add(selected, rank);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (passes) selected[base + rank] = row;
}
