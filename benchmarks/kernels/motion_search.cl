/* For each 8x8 block of a video frame, which of 16x16 shifts of the padded frame before it differs least. A work-item
   tries one shift, and the result holds the sum of absolute differences above the shift's number. */
#define GROUP_X 16
#define GROUP_Y 16
#include "portable.h"

#define BLOCK 8

KERNEL motion_search(__global uint *matches, __global const uchar *frame, __global const uchar *before, int width) {
  __local uchar block[BLOCK][BLOCK];
  __local uint best;
  int dx = get_local_id(0), dy = get_local_id(1), left = get_group_id(0) * BLOCK, top = get_group_id(1) * BLOCK;
  if (dx < BLOCK && dy < BLOCK) block[dy][dx] = frame[(top + dy) * width + left + dx];
  if (dx == 0 && dy == 0) best = UINT_MAX;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint difference = 0;
  for (int y = 0; y < BLOCK; y++)
    for (int x = 0; x < BLOCK; x++)
      difference += abs(block[y][x] - before[(top + dy + y) * (width + GROUP_X) + left + dx + x]);
  atomic_min(&best, difference << 8 | (dy * GROUP_X + dx));
  barrier(CLK_LOCAL_MEM_FENCE);
  if (dx == 0 && dy == 0) matches[get_group_id(1) * (width / BLOCK) + get_group_id(0)] = best;
}
