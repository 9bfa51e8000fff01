/* The subset of k items out of n with each 64-bit rank, as a bit mask, by a walk down the binomial coefficients. */
#include "portable.h"

KERNEL unrank(__global ulong *subsets, __global const ulong *ranks, ulong total, uint n, uint k) {
  size_t i = get_global_id(0);
  ulong rank = ranks[i], ways = total, mask = 0;
  while (rank > 0) {
    ulong without = ways * (n - k) / n;
    n--;
    if (rank >= without) {
      mask |= 1UL << n;
      rank -= without;
      ways -= without;
      k--;
    } else {
      ways = without;
    }
  }
  subsets[i] = mask | ((1UL << k) - 1);
}
