/* A depthwise 3x3 convolution and ReLU6 in half-precision arithmetic, two channels to a work-item. */
#define GROUP_X 32
#define GROUP_Y 8
#include "portable.h"

#ifdef __AMDGCN__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half real;
typedef half2 real2;
#define LOAD(i, p) (((__global const half2 *)(p))[i])
#define STORE(v, i, p) (((__global half2 *)(p))[i] = (v))
#else /* Oclgrind has no half-precision arithmetic, so it computes in single. */
typedef float real;
typedef float2 real2;
#define LOAD vload_half2
#define STORE vstore_half2
#endif

static real relu6(real x) { return x < 0 ? (real)0 : x > 6 ? (real)6 : x; }

KERNEL depthwise(__global half *out, __global const half *in, __global const half *weights,
                 __global const half *biases, int size, int pairs) {
  int pair = get_global_id(0), pixel = get_global_id(1), x = pixel % size, y = pixel / size;
  real2 sum = LOAD(pair, biases);
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      if (x + dx >= 0 && x + dx < size && y + dy >= 0 && y + dy < size)
        sum += LOAD((pixel + dy * size + dx) * pairs + pair, in) * LOAD((3 * dy + dx + 4) * pairs + pair, weights);
  real2 result = (real2)(relu6(sum.x), relu6(sum.y));
  STORE(result, pixel * pairs + pair, out);
}
