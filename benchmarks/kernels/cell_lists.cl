/* Links each grid cell's particles into a list by atomic exchange. `links` holds the heads, then the successors. */
#include "portable.h"

KERNEL cell_lists(__global int *links, __global const float4 *positions, float cells_per_unit, int side, int n) {
  int i = get_global_id(0);
  if (i >= n) return;
  float4 p = positions[i] * cells_per_unit;
  int x = clamp((int)p.x, 0, side - 1), y = clamp((int)p.y, 0, side - 1), z = clamp((int)p.z, 0, side - 1);
  __global int *successors = links + side * side * side;
  successors[i] = atomic_xchg(&links[(z * side + y) * side + x], i);
}
