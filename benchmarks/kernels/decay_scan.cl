/* The recurrence h = decay * h + input over each workgroup's 1024 steps, as a scan of affine maps. */
#include "portable.h"

static float2 compose(float2 first, float2 second) {
  return (float2)(first.x * second.x, first.y * second.x + second.y);
}

KERNEL decay_scan(__global float *states, __global const float *decays, __global const float *inputs) {
  __local float2 maps[GROUP_X];
  uint t = get_local_id(0), first = 4 * get_global_id(0);
  float2 steps[4], map = (float2)(1, 0);
  for (int k = 0; k < 4; k++) {
    steps[k] = (float2)(decays[first + k], inputs[first + k]);
    map = compose(map, steps[k]);
  }
  maps[t] = map;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint offset = 1; offset < GROUP_X; offset *= 2) {
    if (t >= offset) map = compose(maps[t - offset], map);
    barrier(CLK_LOCAL_MEM_FENCE);
    maps[t] = map;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  float h = t ? maps[t - 1].y : 0;
  for (int k = 0; k < 4; k++) states[first + k] = h = steps[k].x * h + steps[k].y;
}
