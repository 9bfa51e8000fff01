"""An access is right however its addresses are laid out, and inactive lanes may point anywhere."""

import itertools

import numpy as np
import pytest

import hsaref

# Each workgroup, or in scratch each work-item, has CELLS cells. Some work-items write one, and then some read one.
SOURCE = """
#define CELLS 320
#define ITEM (blockIdx.x * 256 + threadIdx.x)
#define OWN (cells + blockIdx.x * CELLS)
#define KERNEL(name) extern "C" __global__ void name(T *out, T *cells, T *values, int *places, int *on)
// Worked out in all lanes, as addresses that come from a work-item's ID are.
#define EARLY(a, b) asm volatile("" : "+v"(a), "+v"(b))

typedef TYPE T __attribute__((ext_vector_type(COUNT)));

KERNEL(in_global) {
  int to = places[2 * ITEM], from = places[2 * ITEM + 1];
  EARLY(to, from);
  if (on[2 * ITEM]) OWN[to] = values[ITEM];
  __syncthreads();
  if (on[2 * ITEM + 1]) out[ITEM] = OWN[from];
}

KERNEL(in_lds) {
  __shared__ T shared[CELLS];
  for (int cell = threadIdx.x; cell < CELLS; cell += 256) shared[cell] = OWN[cell];
  __syncthreads();
  auto base = (__attribute__((address_space(3))) T *)shared;
  auto to = base + places[2 * ITEM], from = base + places[2 * ITEM + 1];
  EARLY(to, from);
  if (on[2 * ITEM]) *to = values[ITEM];
  __syncthreads();
  if (on[2 * ITEM + 1]) out[ITEM] = *from;
  for (int cell = threadIdx.x; cell < CELLS; cell += 256) OWN[cell] = shared[cell];
}

KERNEL(in_scratch) {
  T own[5];
  for (int cell = 0; cell < 5; cell++) own[cell] = OWN[cell];
  int to = places[2 * ITEM], from = places[2 * ITEM + 1];
  if (on[2 * ITEM]) own[blockIdx.x % 5] = values[ITEM];
  if (on[2 * ITEM + 1]) own[to % 5] += values[ITEM];
  out[ITEM] = own[blockIdx.x % 5];
  if (on[2 * ITEM]) out[ITEM] = own[from % 5] + own[(blockIdx.x + 1) % 5];
}
"""
GROUPS, CELLS = 36, 320
ITEM, GROUP = np.arange(256), np.arange(GROUPS)[:, np.newaxis]
TYPES = {"u1": ("unsigned char", 1), "u2": ("unsigned short", 1), "u4": ("unsigned", 1), "u8": ("unsigned long", 1)}
TYPES |= {"4u4": ("unsigned", 4)}


def layouts(random):
    """No two work-items of a group share a cell."""
    tile = ITEM // 16 * 17 + ITEM % 16
    each_its_own = random.permuted(np.tile(np.arange(CELLS), (GROUPS, 1)), axis=1)[:, :256]
    but_for_one = np.where((GROUP == 7) & (ITEM == 100), 300, ITEM)
    by_wave = ITEM // 64 * 70 + ITEM % 64 + GROUP % 3
    return [ITEM, ITEM + 9, 255 - ITEM, tile, tile.reshape(16, 16).T.ravel(), each_its_own, but_for_one, by_wave]


def masks(random):
    in_each_group = [ITEM >= 0, ITEM < 40, ITEM >= 70, ITEM % 2 == 0, ITEM // 64 % 2 == 1, ITEM == 5]
    ragged = [random.random((GROUPS, 256)) < share for share in (0.03, 0.5)]
    one_wave_then_three = np.where(GROUP % 2, ITEM < 192, ITEM < 64)
    return [*in_each_group, *ragged, one_wave_then_three, (GROUP % 3 != 1) & (ITEM < 200), ITEM < 7 * GROUP]


@pytest.fixture(scope="module", params=["gfx942", "gfx90a"])
def gpu(request):
    with hsaref.open("sim", target=request.param) as runtime:
        yield runtime.gpus[0]


def load(gpu, dtype):
    name, count = TYPES[dtype]
    defines, flags = {"TYPE": name, "COUNT": count}, ["-mllvm", "-disable-promote-alloca-to-vector"]
    flags += ["-mllvm", "-disable-promote-alloca-to-lds"]
    return gpu.load(hsaref.compile(SOURCE, language="hip", target=gpu.target, defines=defines, flags=flags))


def side_by_side(first, second):
    return np.stack([np.broadcast_to(each, (GROUPS, 256)) for each in (first, second)], axis=-1).astype("i4")


def accesses(random):
    """Where and whether each work-item writes, and reads. Each layout meets each mask, in writes and in reads."""
    to_write, every_mask = layouts(random), masks(random)
    to_read = [*to_write, ITEM // 16, ITEM % 64, GROUP]
    for (place, source), (number, reads) in itertools.product(enumerate(to_read), enumerate(every_mask)):
        to, writes = to_write[(place + 3) % len(to_write)], every_mask[number - place % len(every_mask)]
        yield side_by_side(to, source), side_by_side(writes, reads)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("space", ["global", "lds", "scratch"])
def test_against_numpy(gpu, space, dtype):
    random, kernel, queue = np.random.default_rng(0), load(gpu, dtype).kernel(f"in_{space}"), gpu.create_queue()
    base, shape = np.dtype(dtype).base, np.dtype(dtype).shape or (1,)
    cells, values = (random.integers(0, 256, (GROUPS, n, *shape)).astype(base) for n in (CELLS, 256))
    groups = np.broadcast_to(GROUP, (GROUPS, 256))
    for places, on in accesses(random):
        (to, source), (writes, reads) = np.moveaxis(places.copy(), -1, 0), np.moveaxis(on == 1, -1, 0)
        if space != "scratch":
            elsewhere = [places, np.roll(places, 1, axis=1), -1, -100_000, CELLS * GROUPS, 1 << 27]
            places = np.where(on, places, elsewhere[random.choice([0, 0, 0, 1, 1, 1, 2, 3, 4, 5])])

        after, expected = cells.copy(), np.zeros_like(values)
        if space == "scratch":
            own = cells[:, np.newaxis, :5].repeat(256, axis=1)
            own[groups, ITEM, groups % 5] = np.where(writes[..., np.newaxis], values, own[groups, ITEM, groups % 5])
            own[groups, ITEM, to % 5] += values * reads[..., np.newaxis]
            expected = own[groups, ITEM, groups % 5]
            expected[writes] = (own[groups, ITEM, source % 5] + own[groups, ITEM, (groups + 1) % 5])[writes]
        else:
            after[groups[writes], to[writes]] = values[writes]
            expected[reads] = after[groups[reads], source[reads]]
        args = [gpu.to_device(array) for array in (np.zeros_like(values), cells, values, places, on)]
        queue.dispatch(kernel, GROUPS * 256, 256, args).wait()
        assert (args[0].numpy() == expected).all()
        assert (args[1].numpy() == after).all()


@pytest.mark.parametrize("space", ["global", "lds"])
@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize("place", [-(1 << 20), 1 << 20])
@pytest.mark.parametrize("first_group", [0, GROUPS - 1])
def test_a_fault_blames_an_active_lane(gpu, space, is_read, place, first_group):
    places, on = side_by_side(ITEM, ITEM), side_by_side(ITEM != 3, ITEM != 3)
    places[:, 3], places[first_group:, 70, int(is_read)] = place, place
    arrays = [np.zeros(GROUPS * CELLS, "u4")] * 3 + [places, on]
    kernel, args = load(gpu, "u4").kernel(f"in_{space}"), [gpu.to_device(array) for array in arrays]
    with pytest.raises(hsaref.KernelFault) as caught:
        gpu.create_queue().dispatch(kernel, GROUPS * 256, 256, args).wait()
    report = caught.value.report
    assert (caught.value.kind, report.workgroup, report.wave, report.lane) == (
        "out-of-bounds",
        (first_group, 0, 0),
        1,
        6,
    )
