/* Transposes a 16-bit matrix in tiles of 64x64, reading and writing two elements at a time, through swizzled LDS. */
#define GROUP_X 32
#define GROUP_Y 8
#include "portable.h"

#define TILE 64

KERNEL pair_transpose(__global ushort2 *out, __global const ushort2 *in, uint width, uint height) {
  __local ushort2 tile[TILE][TILE / 2];
  uint x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
  for (uint row = y; row < TILE; row += GROUP_Y)
    tile[row][x ^ (row / 2)] = in[((top + row) * width + left) / 2 + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint pair = y; pair < TILE / 2; pair += GROUP_Y) {
    ushort2 upper = tile[2 * x][pair ^ x], lower = tile[2 * x + 1][pair ^ x];
    uint place = ((left + 2 * pair) * height + top) / 2 + x;
    out[place] = (ushort2)(upper.x, lower.x);
    out[place + height / 2] = (ushort2)(upper.y, lower.y);
  }
}
