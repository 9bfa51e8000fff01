/* Solves a tridiagonal system of 128 unknowns in each workgroup, by parallel cyclic reduction. */
#define GROUP_X 128
#include "portable.h"

KERNEL tridiagonal(__global float *x, __global const float *lower, __global const float *diagonal,
                   __global const float *upper, __global const float *right) {
  __local float a[GROUP_X], b[GROUP_X], c[GROUP_X], d[GROUP_X];
  int t = get_local_id(0), i = get_global_id(0);
  float my_a = lower[i], my_b = diagonal[i], my_c = upper[i], my_d = right[i];
  for (int stride = 1; stride < GROUP_X; stride *= 2) {
    a[t] = my_a, b[t] = my_b, c[t] = my_c, d[t] = my_d;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t >= stride) {
      float k = my_a / b[t - stride];
      my_a = -k * a[t - stride];
      my_b -= k * c[t - stride];
      my_d -= k * d[t - stride];
    }
    if (t + stride < GROUP_X) {
      float k = my_c / b[t + stride];
      my_c = -k * c[t + stride];
      my_b -= k * a[t + stride];
      my_d -= k * d[t + stride];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  x[i] = my_d / my_b;
}
