/* Sorts each workgroup's 512 keys stably by a two-bit digit, from one scan of four counters packed in 64 bits. */
#include "portable.h"

KERNEL radix_split(__global uint *out, __global const uint2 *keys, uint shift) {
  __local ulong sums[2][GROUP_X];
  uint t = get_local_id(0), side = 0;
  uint2 key = keys[get_global_id(0)], field = (key >> shift & 3u) * 16u;
  ulong first = 1UL << field.x, own = first + (1UL << field.y), sum = own;
  sums[0][t] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint step = 1; step < GROUP_X; step *= 2) {
    if (t >= step) sum += sums[side][t - step];
    side ^= 1;
    sums[side][t] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  ulong totals = sums[side][GROUP_X - 1];
  ulong places = (totals << 16) + (totals << 32) + (totals << 48) + sum - own;
  out += get_group_id(0) * 2 * GROUP_X;
  out[places >> field.x & 0xffff] = key.x;
  out[(places + first) >> field.y & 0xffff] = key.y;
}
