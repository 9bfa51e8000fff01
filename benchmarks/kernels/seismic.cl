/* One step of the acoustic wave equation in 3D, of eighth order in space. A workgroup marches along z, with a plane's
   tile in LDS and each column's neighbours in registers. The pressures have a halo of four cells. */
#define GROUP_X 16
#define GROUP_Y 16
#include "portable.h"

#define R 4

KERNEL seismic(__global float *other, __global const float *now, __global const float *speeds,
               __constant float *weights, int width, int height, int depth) {
  __local float tile[GROUP_Y + 2 * R][GROUP_X + 2 * R];
  int tx = get_local_id(0), ty = get_local_id(1), pitch = width + 2 * R, plane = pitch * (height + 2 * R);
  int at = (get_global_id(1) + R) * pitch + get_global_id(0) + R;
  float column[2 * R + 1];
  for (int k = 1; k <= 2 * R; k++) column[k] = now[at + (k - 1) * plane];
  at += R * plane;
  for (int z = 0; z < depth; z++, at += plane) {
    for (int k = 0; k < 2 * R; k++) column[k] = column[k + 1];
    column[2 * R] = now[at + R * plane];
    barrier(CLK_LOCAL_MEM_FENCE);
    tile[ty + R][tx + R] = column[R];
    if (ty < R) {
      tile[ty][tx + R] = now[at - R * pitch];
      tile[ty + GROUP_Y + R][tx + R] = now[at + GROUP_Y * pitch];
    }
    if (tx < R) {
      tile[ty + R][tx] = now[at - R];
      tile[ty + R][tx + GROUP_X + R] = now[at + GROUP_X];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float laplacian = 3 * weights[0] * column[R];
    for (int k = 1; k <= R; k++)
      laplacian += weights[k] * (column[R - k] + column[R + k] + tile[ty + R - k][tx + R] + tile[ty + R + k][tx + R] +
                                 tile[ty + R][tx + R - k] + tile[ty + R][tx + R + k]);
    other[at] = 2 * column[R] - other[at] + speeds[at] * laplacian;
  }
}
