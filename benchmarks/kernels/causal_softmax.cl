/* The softmax of each row of attention scores in half precision, up to the diagonal. A workgroup takes a row. */
#define GROUP_X 64
#include "portable.h"

KERNEL causal_softmax(__global half *weights, __global const half *scores, int length, float scale) {
  __local float shared[GROUP_X];
  int t = get_local_id(0), row = get_group_id(0), visible = row % length + 1;
  scores += (size_t)row * length, weights += (size_t)row * length;

  float top = -INFINITY;
  for (int k = t; k < visible; k += GROUP_X) top = fmax(top, scale * vload_half(k, scores));
  shared[t] = top;
  for (int s = GROUP_X / 2; s > 0; s /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < s) shared[t] = fmax(shared[t], shared[t + s]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  top = shared[0];
  barrier(CLK_LOCAL_MEM_FENCE);

  float sum = 0;
  for (int k = t; k < visible; k += GROUP_X) sum += exp(scale * vload_half(k, scores) - top);
  shared[t] = sum;
  for (int s = GROUP_X / 2; s > 0; s /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < s) shared[t] += shared[t + s];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  float inverse = 1 / shared[0];
  for (int k = t; k < length; k += GROUP_X)
    vstore_half(k < visible ? exp(scale * vload_half(k, scores) - top) * inverse : 0, k, weights);
}
