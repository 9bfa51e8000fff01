/* Lennard-Jones forces in double precision, gathered through each atom's list of neighbours. */
#define GROUP_X 128
#include "portable.h"

KERNEL lennard_jones(__global double *forces, __global const double *places, __global const uint *counts,
                     __global const uint *neighbours, double cutoff_squared, uint atoms) {
  uint i = get_global_id(0), count = counts[i];
  double x = places[3 * i], y = places[3 * i + 1], z = places[3 * i + 2], fx = 0, fy = 0, fz = 0;
  for (uint k = 0; k < count; k++) {
    uint j = neighbours[k * atoms + i];
    double dx = x - places[3 * j], dy = y - places[3 * j + 1], dz = z - places[3 * j + 2];
    double squared = dx * dx + dy * dy + dz * dz;
    if (squared < cutoff_squared) {
      double r2 = 1 / squared, r6 = r2 * r2 * r2, force = r2 * r6 * (48 * r6 - 24);
      fx += force * dx;
      fy += force * dy;
      fz += force * dz;
    }
  }
  forces[3 * i] = fx;
  forces[3 * i + 1] = fy;
  forces[3 * i + 2] = fz;
}
