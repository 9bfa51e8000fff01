/* The Cholesky factor of each 16x16 matrix of doubles, in LDS, with a work-item for each row and four matrices to a
   workgroup. */
#define GROUP_X 16
#define GROUP_Y 4
#include "portable.h"

#define ORDER GROUP_X

KERNEL cholesky(__global double *factors, __global const double *matrices) {
  __local double tiles[GROUP_Y][ORDER][ORDER + 1];
  int row = get_local_id(0);
  __local double(*a)[ORDER + 1] = tiles[get_local_id(1)];
  size_t first = get_global_id(1) * ORDER * ORDER;
  for (int r = 0; r < ORDER; r++) a[r][row] = matrices[first + r * ORDER + row];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < ORDER; k++) {
    if (row == k) a[k][k] = sqrt(a[k][k]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (row > k) a[row][k] /= a[k][k];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int column = k + 1; column <= row; column++) a[row][column] -= a[row][k] * a[column][k];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int r = 0; r < ORDER; r++) factors[first + r * ORDER + row] = row <= r ? a[r][row] : 0;
}
