/* One level of a Merkle tree: the BLAKE2s digest of each pair of 32-byte children. */
#define GROUP_X 128
#include "portable.h"

__constant uint IV[8] = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                         0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
__constant uchar SIGMA[10][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
    {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4}, {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
    {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13}, {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
    {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11}, {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
    {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5}, {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0}};

#define MIX(i, a, b, c, d)                     \
  do {                                         \
    v[a] += v[b] + m[SIGMA[round][2 * i]];     \
    v[d] = rotate(v[d] ^ v[a], 16u);           \
    v[c] += v[d];                              \
    v[b] = rotate(v[b] ^ v[c], 20u);           \
    v[a] += v[b] + m[SIGMA[round][2 * i + 1]]; \
    v[d] = rotate(v[d] ^ v[a], 24u);           \
    v[c] += v[d];                              \
    v[b] = rotate(v[b] ^ v[c], 25u);           \
  } while (0)

KERNEL blake2s(__global uint *parents, __global const uint *children) {
  size_t id = get_global_id(0);
  uint h[8], m[16], v[16];
  for (int k = 0; k < 16; k++) m[k] = children[16 * id + k];
  for (int k = 0; k < 8; k++) h[k] = v[k] = v[k + 8] = IV[k];
  v[0] = h[0] ^= 0x01010020; /* no key, and a digest of 32 bytes */
  v[12] ^= 64;               /* the message's length */
  v[14] = ~v[14];            /* the last block */
#pragma unroll
  for (int round = 0; round < 10; round++) {
    MIX(0, 0, 4, 8, 12);
    MIX(1, 1, 5, 9, 13);
    MIX(2, 2, 6, 10, 14);
    MIX(3, 3, 7, 11, 15);
    MIX(4, 0, 5, 10, 15);
    MIX(5, 1, 6, 11, 12);
    MIX(6, 2, 7, 8, 13);
    MIX(7, 3, 4, 9, 14);
  }
  for (int k = 0; k < 8; k++) parents[8 * id + k] = h[k] ^ v[k] ^ v[k + 8];
}
