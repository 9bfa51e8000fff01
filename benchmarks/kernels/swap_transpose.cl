/* Transposes a square 16-bit matrix in place: each workgroup above the diagonal swaps two tiles through LDS. */
#define GROUP_X 32
#define GROUP_Y 4
#include "portable.h"

KERNEL swap_transpose(__global ushort *matrix, uint n) {
  __local ushort upper[32][33], lower[32][33];
  uint x = get_local_id(0), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
  if (left < top) return;
  for (uint y = get_local_id(1); y < 32; y += GROUP_Y) {
    upper[y][x] = matrix[(top + y) * n + left + x];
    lower[y][x] = matrix[(left + y) * n + top + x];
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  for (uint y = get_local_id(1); y < 32; y += GROUP_Y) {
    matrix[(top + y) * n + left + x] = lower[x][y];
    if (left != top) matrix[(left + y) * n + top + x] = upper[x][y];
  }
}
