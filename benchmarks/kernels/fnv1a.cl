/* The 64-bit FNV-1a hash of each string in a packed column of strings. */
#include "portable.h"

KERNEL fnv1a(__global ulong *out, __global const uint *starts, __global const uchar *text) {
  uint i = get_global_id(0), end = starts[i + 1];
  ulong hash = 0xcbf29ce484222325ul;
  for (uint at = starts[i]; at < end; at++) hash = (hash ^ text[at]) * 0x100000001b3ul;
  out[i] = hash;
}
