/* Resizes a square 8-bit RGB image by bilinear interpolation, into planes of floats from 0 to 1. */
#define GROUP_X 16
#define GROUP_Y 16
#include "portable.h"

KERNEL resize(__global float *planes, __global const uchar *image, int from, int to, float ratio) {
  int x = get_global_id(0), y = get_global_id(1);
  float u = fmax((x + 0.5f) * ratio - 0.5f, 0.0f), v = fmax((y + 0.5f) * ratio - 0.5f, 0.0f);
  int x0 = (int)u, y0 = (int)v, x1 = min(x0 + 1, from - 1), y1 = min(y0 + 1, from - 1);
  u -= x0;
  v -= y0;
  for (int c = 0; c < 3; c++) {
    float top = (1 - u) * image[(y0 * from + x0) * 3 + c] + u * image[(y0 * from + x1) * 3 + c];
    float bottom = (1 - u) * image[(y1 * from + x0) * 3 + c] + u * image[(y1 * from + x1) * 3 + c];
    planes[(c * to + y) * to + x] = ((1 - v) * top + v * bottom) * (1.0f / 255);
  }
}
