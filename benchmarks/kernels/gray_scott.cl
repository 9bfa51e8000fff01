/* One step of the Gray-Scott reaction on a torus, with a nine-point Laplacian of both species. */
#define GROUP_X 16
#define GROUP_Y 16
#include "portable.h"

KERNEL gray_scott(__global float2 *next, __global const float2 *now, int n, float feed, float kill) {
  int x = get_global_id(0), y = get_global_id(1);
  int left = (x + n - 1) % n, right = (x + 1) % n, above = (y + n - 1) % n * n, row = y * n, below = (y + 1) % n * n;
  float2 cell = now[row + x];
  float2 sides = now[row + left] + now[row + right] + now[above + x] + now[below + x];
  float2 corners = now[above + left] + now[above + right] + now[below + left] + now[below + right];
  float2 laplacian = 0.2f * sides + 0.05f * corners - cell;
  float reaction = cell.x * cell.y * cell.y;
  next[row + x] = cell + (float2)(laplacian.x - reaction + feed * (1 - cell.x),
                                  0.5f * laplacian.y + reaction - (feed + kill) * cell.y);
}
