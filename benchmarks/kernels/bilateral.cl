/* A bilateral filter over an RGBA image of bytes: neighbours count less the further they are, in place and in colour. */
#define GROUP_X 16
#define GROUP_Y 16
#include "portable.h"

KERNEL bilateral(__global uchar4 *out, __global const uchar4 *image, int width, int height, int radius,
                 float place_falloff, float colour_falloff) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x >= width || y >= height) return;
  float4 centre = convert_float4(image[y * width + x]), sum = 0;
  float total = 0;
  for (int dy = -radius; dy <= radius; dy++)
    for (int dx = -radius; dx <= radius; dx++) {
      float4 other = convert_float4(image[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)]);
      float4 change = other - centre;
      float weight = exp(-place_falloff * (dx * dx + dy * dy) - colour_falloff * dot(change, change));
      sum += weight * other;
      total += weight;
    }
  out[y * width + x] = convert_uchar4(sum / total + 0.5f);
}
