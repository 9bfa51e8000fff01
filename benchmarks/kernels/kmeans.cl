/* The assignment step of k-means: each point's nearest centroid, with the centroids staged in LDS. */
#include "portable.h"

#define FEATURES 8
#define MAX_CLUSTERS 64

KERNEL kmeans(__global int *labels, __global const float *points, __global const float *centroids, int clusters,
              int n) {
  __local float staged[MAX_CLUSTERS * FEATURES];
  for (int k = get_local_id(0); k < clusters * FEATURES; k += GROUP_X) staged[k] = centroids[k];
  barrier(CLK_LOCAL_MEM_FENCE);
  int i = get_global_id(0), nearest = 0;
  if (i >= n) return;
  float point[FEATURES], least = FLT_MAX;
  for (int f = 0; f < FEATURES; f++) point[f] = points[f * n + i];
  for (int c = 0; c < clusters; c++) {
    float distance = 0;
    for (int f = 0; f < FEATURES; f++) {
      float d = point[f] - staged[c * FEATURES + f];
      distance += d * d;
    }
    if (distance < least) {
      least = distance;
      nearest = c;
    }
  }
  labels[i] = nearest;
}
