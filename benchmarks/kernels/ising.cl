/* A Metropolis sweep over the black squares of an Ising lattice, whose colours are stored apart. Random numbers come
   from ten rounds of Philox 2x32. */
#define GROUP_X 32
#define GROUP_Y 8
#include "portable.h"

static uint philox(uint a, uint b, uint key) {
  for (int k = 0; k < 10; k++, key += 0x9E3779B9) {
    ulong product = (ulong)a * 0xD256D193;
    a = product >> 32 ^ key ^ b;
    b = product;
  }
  return a;
}

KERNEL ising(__global char *black, __global const char *white, __constant float *chances, int width, int height,
             uint sweep, uint seed) {
  int x = get_global_id(0), y = get_global_id(1), site = y * width + x;
  int up = y == 0 ? height - 1 : y - 1, down = y == height - 1 ? 0 : y + 1;
  int beside = y % 2 ? (x == width - 1 ? 0 : x + 1) : (x == 0 ? width - 1 : x - 1);
  int spin = black[site];
  int bonds = spin * (white[site] + white[up * width + x] + white[down * width + x] + white[y * width + beside]);
  if (bonds <= 0 || (philox(site, sweep, seed) >> 8) * 0x1p-24f < chances[bonds / 2]) black[site] = -spin;
}
