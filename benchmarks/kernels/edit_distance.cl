/* Levenshtein's distance from a query to each word of a dictionary, with one row of the table in a private array. */
#define GROUP_X 64
#include "portable.h"

#define LONGEST 32

KERNEL edit_distance(__global int *distances, __global const uchar *words, __global const uchar *lengths,
                     __constant uchar *query, int query_length) {
  size_t i = get_global_id(0);
  int length = lengths[i], row[LONGEST + 1];
  for (int j = 0; j <= query_length; j++) row[j] = j;
  for (int k = 0; k < length; k++) {
    uchar letter = words[i * LONGEST + k];
    int diagonal = row[0];
    row[0] = k + 1;
    for (int j = 1; j <= query_length; j++) {
      int above = row[j];
      row[j] = min(min(above, row[j - 1]) + 1, diagonal + (letter != query[j - 1]));
      diagonal = above;
    }
  }
  distances[i] = row[query_length];
}
