/* A 512-point complex FFT in each workgroup: Stockham's radix-2 passes between two buffers in LDS. */
#include "portable.h"

#define POINTS (2 * GROUP_X)

KERNEL fft(__global float2 *spectra, __global const float2 *signals) {
  __local float2 buffers[2][POINTS];
  int t = get_local_id(0), first = get_group_id(0) * POINTS, from = 0;
  buffers[0][t] = signals[first + t];
  buffers[0][t + GROUP_X] = signals[first + t + GROUP_X];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int span = 1; span < POINTS; span *= 2, from ^= 1) {
    int k = t & (span - 1), to = 2 * t - k;
    float angle = -M_PI_F * k / span, c = cos(angle), s = sin(angle);
    float2 a = buffers[from][t], b = buffers[from][t + GROUP_X];
    b = (float2)(b.x * c - b.y * s, b.x * s + b.y * c);
    buffers[from ^ 1][to] = a + b;
    buffers[from ^ 1][to + span] = a - b;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  spectra[first + t] = buffers[from][t];
  spectra[first + t + GROUP_X] = buffers[from][t + GROUP_X];
}
