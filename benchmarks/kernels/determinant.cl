/* The determinant of each small matrix, by elimination with partial pivoting in a private array. */
#define GROUP_X 64
#include "portable.h"

#define MAX_ORDER 10

KERNEL determinant(__global float *out, __global const float *matrices, int order, int count) {
  int id = get_global_id(0);
  float a[MAX_ORDER][MAX_ORDER], product = 1;
  for (int r = 0; r < order; r++)
    for (int c = 0; c < order; c++) a[r][c] = matrices[(r * order + c) * count + id];
  for (int k = 0; k < order; k++) {
    int pivot = k;
    for (int r = k + 1; r < order; r++)
      if (fabs(a[r][k]) > fabs(a[pivot][k])) pivot = r;
    if (pivot != k) {
      for (int c = k; c < order; c++) {
        float kept = a[k][c];
        a[k][c] = a[pivot][c];
        a[pivot][c] = kept;
      }
      product = -product;
    }
    product *= a[k][k];
    if (a[k][k] == 0) break;
    for (int r = k + 1; r < order; r++) {
      float factor = a[r][k] / a[k][k];
      for (int c = k + 1; c < order; c++) a[r][c] -= factor * a[k][c];
    }
  }
  out[id] = product;
}
