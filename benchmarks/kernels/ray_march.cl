/* Renders a volume: each ray samples densities trilinearly from front to back, until little light gets through. */
#define GROUP_X 8
#define GROUP_Y 8
#include "portable.h"

static float blend(float a, float b, float t) { return a + t * (b - a); }

static float density_at(__global const uchar *volume, int side, float x, float y, float z) {
  int i = x, j = y, k = z;
  __global const uchar *v = volume + (k * side + j) * side + i, *w = v + side * side;
  float front = blend(blend(v[0], v[1], x - i), blend(v[side], v[side + 1], x - i), y - j);
  float back = blend(blend(w[0], w[1], x - i), blend(w[side], w[side + 1], x - i), y - j);
  return blend(front, back, z - k) / 255;
}

KERNEL ray_march(__global float *image, __global const uchar *volume, int side, int n, float step) {
  int column = get_global_id(0), row = get_global_id(1);
  float u = (column + 0.5f) / n - 0.5f, v = (row + 0.5f) / n - 0.5f, along = step * rsqrt(u * u + v * v + 1);
  float centre = (side - 1) / 2.0f, colour = 0, light = 1;
  for (int k = 0; light > 0.01f; k++) {
    float z = k * along, x = centre + u * (z + centre), y = centre + v * (z + centre);
    if (fmin(x, y) < 0 || fmax(fmax(x, y), z) >= side - 1) break;
    float density = density_at(volume, side, x, y, z), opacity = density * density;
    colour += light * opacity * density;
    light *= 1 - opacity;
  }
  image[row * n + column] = colour;
}
