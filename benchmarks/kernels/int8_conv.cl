/* A quantised 3x3 convolution with a stride of 2 and channels last, requantised in fixed point, and then ReLU. */
#define GROUP_X 16
#define GROUP_Y 8
#include "portable.h"

KERNEL int8_conv(__global char *out, __global const char4 *image, __global const char4 *filters,
                 __global const int *biases, __global const int *multipliers, int height, int width, int quads,
                 int shift) {
  int filter = get_global_id(0), pixel = get_global_id(1), out_y = pixel / (width / 2), out_x = pixel % (width / 2);
  int sum = biases[filter];
  for (int dy = 0; dy < 3; dy++)
    for (int dx = 0; dx < 3; dx++) {
      int y = 2 * out_y + dy - 1, x = 2 * out_x + dx - 1;
      if (y < 0 || y >= height || x < 0 || x >= width) continue;
      for (int q = 0; q < quads; q++) {
        char4 a = image[(y * width + x) * quads + q], w = filters[(filter * 9 + dy * 3 + dx) * quads + q];
        sum += a.x * w.x + a.y * w.y + a.z * w.z + a.w * w.w;
      }
    }
  int scaled = ((long)sum * multipliers[filter] + (1L << (shift - 1))) >> shift;
  out[pixel * GROUP_X + filter] = clamp(scaled, 0, 127);
}
