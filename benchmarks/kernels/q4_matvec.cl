/* A matrix of 4-bit weights times a vector. Each block of 32 weights has a scale, and a workgroup takes a row. */
#define GROUP_X 64
#include "portable.h"

KERNEL q4_matvec(__global float *y, __global const uchar *nibbles, __global const half *scales,
                 __global const float *x, int blocks) {
  __local float partial[GROUP_X];
  int t = get_local_id(0), row = get_group_id(0);
  float sum = 0;
  for (int block = t; block < blocks; block += GROUP_X) {
    __global const uchar *q = nibbles + 16 * ((size_t)row * blocks + block);
    __global const float *v = x + 32 * block;
    float block_sum = 0;
    for (int k = 0; k < 16; k++) block_sum += ((q[k] & 15) - 8) * v[k] + ((q[k] >> 4) - 8) * v[k + 16];
    sum += block_sum * vload_half(row * blocks + block, scales);
  }
  partial[t] = sum;
  for (int s = GROUP_X / 2; s > 0; s /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < s) partial[t] += partial[t + s];
  }
  if (t == 0) y[row] = partial[0];
}
