/* One D2Q9 step of a fluid on a torus, in doubles: stream, and then collide, or bounce back from an obstacle. */
#define GROUP_X 32
#define GROUP_Y 4
#include "portable.h"

__constant int EX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, EY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant int OPPOSITE[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
__constant double WEIGHT[9] = {4. / 9, 1. / 9, 1. / 9, 1. / 9, 1. / 9, 1. / 36, 1. / 36, 1. / 36, 1. / 36};

KERNEL lattice_boltzmann(__global double *next, __global const double *now, __global const uchar *solid, int n,
                         double omega) {
  int x = get_global_id(0), y = get_global_id(1), cell = y * n + x;
  double f[9], density = 0, ux = 0, uy = 0;
  for (int q = 0; q < 9; q++) {
    f[q] = now[(q * n + (y - EY[q] + n) % n) * n + (x - EX[q] + n) % n];
    density += f[q], ux += EX[q] * f[q], uy += EY[q] * f[q];
  }
  if (solid[cell]) {
    for (int q = 0; q < 9; q++) next[q * n * n + cell] = f[OPPOSITE[q]];
    return;
  }
  ux /= density, uy /= density;
  for (int q = 0; q < 9; q++) {
    double along = EX[q] * ux + EY[q] * uy;
    double balance = WEIGHT[q] * density * (1 + 3 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy));
    next[q * n * n + cell] = f[q] + omega * (balance - f[q]);
  }
}
