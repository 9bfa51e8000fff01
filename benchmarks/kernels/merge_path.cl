/* Merges two sorted columns of 64-bit keys. Each work-item bisects for where its eight outputs start. */
#define GROUP_X 128
#include "portable.h"

#define EACH 8

KERNEL merge_path(__global long *merged, __global const long *a, __global const long *b, int a_count, int b_count) {
  int first = get_global_id(0) * EACH, low = max(0, first - b_count), high = min(first, a_count);
  while (low < high) {
    int middle = (low + high) / 2;
    if (a[middle] <= b[first - 1 - middle]) low = middle + 1;
    else high = middle;
  }
  int i = low, j = first - low, end = min(first + EACH, a_count + b_count);
  for (int k = first; k < end; k++) merged[k] = j >= b_count || (i < a_count && a[i] <= b[j]) ? a[i++] : b[j++];
}
