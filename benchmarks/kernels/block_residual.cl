/* The residual b - Ax of a sparse matrix of 3x3 blocks, as in elasticity. Eight work-items share a row of blocks. */
#define GROUP_X 128
#include "portable.h"

#define TEAM 8

KERNEL block_residual(__global float *residual, __global const int *starts, __global const int *columns,
                      __global const float *blocks, __global const float *x, __global const float *b) {
  __local float3 partial[GROUP_X];
  int t = get_local_id(0), member = t % TEAM, row = get_global_id(0) / TEAM;
  float3 sum = 0;
  for (int k = starts[row] + member; k < starts[row + 1]; k += TEAM) {
    float3 v = vload3(columns[k], x);
    for (int j = 0; j < 3; j++) sum += vload3(3 * k + j, blocks) * (j == 0 ? v.x : j == 1 ? v.y : v.z);
  }
  partial[t] = sum;
  for (int half_team = TEAM / 2; half_team > 0; half_team /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member < half_team) partial[t] += partial[t + half_team];
  }
  if (member == 0) vstore3(vload3(row, b) - partial[t], row, residual);
}
