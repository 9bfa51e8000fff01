/* Whether each 16-byte key may be in a Bloom filter, by double hashing. It stops at the first bit that is clear. */
#include "portable.h"

static ulong avalanche(ulong h) {
  h = (h ^ h >> 33) * 0xff51afd7ed558ccdUL;
  h = (h ^ h >> 33) * 0xc4ceb9fe1a85ec53UL;
  return h ^ h >> 33;
}

KERNEL bloom_probe(__global uchar *present, __global const ulong2 *keys, __global const ulong *filter, uint bits,
                   int probes) {
  size_t i = get_global_id(0);
  ulong hash = avalanche(keys[i].x ^ avalanche(keys[i].y));
  uint place = hash, step = hash >> 32 | 1;
  int k = 0;
  for (; k < probes; k++, place += step) {
    uint bit = place % bits;
    if (!(filter[bit / 64] >> bit % 64 & 1)) break;
  }
  present[i] = k == probes;
}
