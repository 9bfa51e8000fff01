/* A product of two thin matrices of doubles, sampled and scaled at the entries of a sparse COO matrix. */
#include "portable.h"

KERNEL sddmm(__global double *out, __global const int *rows, __global const int *columns,
             __global const double *values, __global const double *left, __global const double *right, int rank,
             int entries) {
  int i = get_global_id(0);
  if (i >= entries) return;
  __global const double *a = left + (size_t)rows[i] * rank, *b = right + (size_t)columns[i] * rank;
  double sum = 0;
  for (int k = 0; k < rank; k++) sum += a[k] * b[k];
  out[i] = values[i] * sum;
}
