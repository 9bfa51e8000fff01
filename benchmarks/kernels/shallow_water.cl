/* One Lax-Friedrichs step of the shallow water equations in a square basin with reflecting walls. */
#define GROUP_X 32
#define GROUP_Y 4
#include "portable.h"

#define GRAVITY 9.81f

typedef struct {
  float h, hu, hv;
} Cell;

static Cell load(__global const float *state, int x, int y, int n) {
  int inside_x = clamp(x, 0, n - 1), inside_y = clamp(y, 0, n - 1), i = inside_y * n + inside_x;
  Cell cell = {state[i], state[n * n + i], state[2 * n * n + i]};
  if (x != inside_x) cell.hu = -cell.hu;
  if (y != inside_y) cell.hv = -cell.hv;
  return cell;
}

static float along(float momentum, float h) { return momentum * momentum / h + 0.5f * GRAVITY * h * h; }

static float across(Cell cell) { return cell.hu * cell.hv / cell.h; }

KERNEL shallow_water(__global float *next, __global const float *state, int size, float dt_over_dx) {
  int x = get_global_id(0), y = get_global_id(1), i = y * size + x, plane = size * size;
  Cell w = load(state, x - 1, y, size), e = load(state, x + 1, y, size);
  Cell s = load(state, x, y - 1, size), n = load(state, x, y + 1, size);
  float c = 0.5f * dt_over_dx;
  next[i] = 0.25f * (w.h + e.h + s.h + n.h) - c * (e.hu - w.hu + n.hv - s.hv);
  next[plane + i] =
      0.25f * (w.hu + e.hu + s.hu + n.hu) - c * (along(e.hu, e.h) - along(w.hu, w.h) + across(n) - across(s));
  next[2 * plane + i] =
      0.25f * (w.hv + e.hv + s.hv + n.hv) - c * (across(e) - across(w) + along(n.hv, n.h) - along(s.hv, s.h));
}
