/* Each key's shard by Lamping and Veach's jump consistent hash: a 64-bit loop of random length. */
#include "portable.h"

KERNEL jump_shard(__global int *out, __global const ulong *keys, int shards) {
  ulong key = keys[get_global_id(0)];
  long shard = -1, next = 0;
  while (next < shards) {
    shard = next;
    key = key * 2862933555777941757ul + 1;
    next = (long)((shard + 1) * (2147483648.0 / (double)((key >> 33) + 1)));
  }
  out[get_global_id(0)] = (int)shard;
}
