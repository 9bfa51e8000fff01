"""Waves part, meet again and wait for each other, and none is starved."""

import numpy as np
import pytest

import hsaref

SOURCE = """
#define KERNEL extern "C" __global__ void
#define ITEM (blockIdx.x * blockDim.x + threadIdx.x)
#define LOAD(p) __hip_atomic_load(p, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)
#define STORE(p, x) __hip_atomic_store(p, x, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT)

KERNEL first_waits_for_last(int *flag, int *out) {
  if (threadIdx.x) return;
  if (blockIdx.x == 0) {
    while (!LOAD(flag)) {}
    *out = LOAD(flag);
  } else if (blockIdx.x == gridDim.x - 1) STORE(flag, blockIdx.x);
}

KERNEL all_wait_for_all(int *arrived, int *out) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (LOAD(arrived) < gridDim.x) __builtin_amdgcn_s_sleep(1);
  }
  __syncthreads();
  out[ITEM] = LOAD(arrived);
}

KERNEL relay_backwards(int *turn, int *order) {
  int wave = ITEM / 64, waves = gridDim.x * blockDim.x / 64;
  if (ITEM % 64) return;
  while (LOAD(turn) != waves - 1 - wave) {}
  order[waves - 1 - wave] = wave;
  STORE(turn, waves - wave);
}

KERNEL uneven_rounds(int *out) {
  __shared__ int s[192];
  int value = threadIdx.x;
  for (int round = 0; round < blockIdx.x % 5; round++) {
    s[threadIdx.x] = value;
    __syncthreads();
    value = s[(threadIdx.x + 70) % 192] + 1;
    __syncthreads();
  }
  out[ITEM] = value;
}

KERNEL slow_wave_before_barrier(unsigned *out, int steps) {
  __shared__ unsigned s;
  if (threadIdx.x == 64) {
    unsigned x = 1;
#pragma nounroll
    for (int k = 0; k < (blockIdx.x % 2 ? steps : 1); k++) x = x * 3 + 1;
    s = x;
  }
  __syncthreads();
  out[ITEM] = s;
}

KERNEL count_by_swapping(unsigned *counts, unsigned *tickets, int cells) {
  unsigned guess = 0, seen;
  while ((seen = atomicCAS(counts + ITEM % cells, guess, guess + 1)) != guess) guess = seen;
  __syncthreads();
  tickets[ITEM] = seen;
}

KERNEL number(unsigned *out) { out[ITEM] = ITEM; }
"""


@pytest.fixture
def run(gpu, queue, build):
    executable = build(SOURCE, "hip")

    def run(name, groups, size, *args):
        args = [gpu.to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        queue.dispatch(executable.kernel(name), groups * size, size, args).wait()
        return [arg.numpy() for arg in args if isinstance(arg, hsaref.Buffer)]

    return run


def zeros(count):
    return np.zeros(count, "u4")


@pytest.mark.parametrize("groups", [2, 20_000])
def test_a_spinning_workgroup_lets_later_ones_start(run, groups):
    assert run("first_waits_for_last", groups, 64, zeros(1), zeros(1))[1] == groups - 1


def test_a_barrier_across_more_waves_than_run_as_one_batch(run):
    assert (run("all_wait_for_all", 700, 128, zeros(1), zeros(700 * 128))[1] == 700).all()


def test_each_wave_spins_on_the_one_after_it(run):
    assert run("relay_backwards", 5, 256, zeros(1), zeros(20))[1].tolist() == list(range(19, -1, -1))


def test_workgroups_pass_different_numbers_of_barriers(run):
    rounds = np.arange(23)[:, np.newaxis] % 5
    (out,) = run("uneven_rounds", 23, 192, zeros((23, 192)))
    assert (out == (np.arange(192) + 70 * rounds) % 192 + rounds).all()


def test_a_barrier_holds_while_a_wave_takes_many_turns(run):
    (out,) = run("slow_wave_before_barrier", 4, 128, zeros((4, 128)), 10_000)
    assert (out.T == [4, (3**10_001 - 1) // 2 % 2**32] * 2).all()


@pytest.mark.parametrize(("items", "size"), [(1, 1), (70_001, 1), (200_003, 100), (300_000, 1024), (131_073, 256)])
def test_each_work_item_runs_once_whatever_the_shape(gpu, queue, build, items, size):
    out = gpu.to_device(zeros(items))
    queue.dispatch(build(SOURCE, "hip").kernel("number"), items, size, [out]).wait()
    assert (out.numpy() == np.arange(items)).all()


@pytest.mark.parametrize("cells", [1, 40])
def test_no_update_is_lost_when_a_crowded_swap_loop_is_thinned_out(run, cells):
    out, after = run("count_by_swapping", 20, 128, zeros(cells), zeros(2560), cells)
    assert (out == 2560 // cells).all()
    assert (np.arange(2560 // cells) == np.sort(after.reshape(-1, cells), axis=0).T).all()


REUSED_CELL = """
extern "C" __global__ void reuse(const int *in, int *out) {
  __shared__ volatile int cell;
  if (threadIdx.x == 0) cell = 7;
  __syncthreads();
  int first = *(__attribute__((address_space(3))) volatile int *)&cell;
  if (threadIdx.x == 0) *(__attribute__((address_space(3))) volatile int *)&cell = in[first];
  out[threadIdx.x] = first;
}
"""


@pytest.mark.parametrize("engine", ["native", "reference"])
def test_all_waves_read_lds_after_a_barrier_before_a_slower_path_writes_it(engine):
    """It is a race, but one that a GPU's waves win by a whole load from global memory. rocPRIM has it."""
    with hsaref.open("sim", engine=engine) as runtime:
        gpu = runtime.gpus[0]
        kernel = gpu.load(hsaref.compile(REUSED_CELL, "hip", gpu.target)).kernel("reuse")
        out = gpu.zeros(256, "i4")
        gpu.create_queue().dispatch(kernel, 256, 256, [gpu.zeros(8, "i4"), out]).wait()
        assert (out.numpy() == 7).all()
