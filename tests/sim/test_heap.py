import itertools
import sys

import pytest

import hsaref
from hsaref import PoolFlag
from hsaref.sim import heap
from tests.core.conftest import gpu, queue, runtime
from tests.core.support import code, kernel, raises

__all__ = ["gpu", "queue", "runtime"]


def test_regions_are_exact_and_know_their_lines(runtime, gpu):
    buffer, line = gpu.allocate(801), sys._getframe().f_lineno
    address = buffer.address
    region = runtime.memory.find(address + 800)
    assert (region.size, region.origin, region.gpus) == (801, f"{__file__}:{line}", {0})
    assert region.data.ctypes.data % 256 == address % 256 == 0
    buffer.allow_access(runtime.gpus[1])
    assert region.gpus == {0, 1}
    buffer.close()
    assert runtime.memory.find_freed(address).freed_at == f"{__file__}:{line + 7}"


def test_device_addresses_are_far_apart_and_not_reused(gpu):
    addresses = [gpu.allocate(1 << 20).address for _ in range(50)]
    assert all(second - first >= 257 << 20 for first, second in itertools.pairwise(addresses))


def test_after_a_wrap_live_buffers_are_stepped_over(gpu, monkeypatch):
    monkeypatch.setattr(heap, "DEVICE_END", heap.DEVICE_START + 6 * heap.DEVICE_GAP)
    buffers = [gpu.allocate(8) for _ in range(5)]
    with raises("OUT_OF_RESOURCES", "address space"):
        gpu.allocate(8)
    free = buffers.pop(2).address
    assert gpu.allocate(8).address == free


def test_freed_host_memory_is_quarantined(runtime):
    addresses = [runtime.fine_grained_pool.allocate(100).address for _ in range(200)]
    assert len(set(addresses)) == 200
    assert all(address % runtime.fine_grained_pool.info.alignment == 0 for address in addresses)


def test_a_kernarg_block_is_as_large_as_its_kernel_s_segment(runtime, gpu, queue):
    put = kernel(gpu, "put")
    block = runtime.memory.find(queue.dispatch(put, 1, 1, [gpu.zeros(1, "i4"), 1]).packet.kernarg_address)
    assert (block.label, block.size) == ("kernarg block", put.info.kernarg_size)
    assert block.scalar_slack >= 64


def test_each_segment_is_a_region_with_its_rights(runtime, gpu):
    executable = gpu.load(code())
    (loaded,) = executable.loaded_code_objects
    for segment in code().segments:
        region = runtime.memory.find(loaded.load_delta + segment.address)
        assert (region.size, region.writable, region.executable) == segment[2:]
        assert (region.code_object, region.load_base) == (code(), loaded.load_delta)


def test_pools_are_those_of_rocr(runtime, gpu):
    assert [pool.flags for pool in runtime.cpus[0].pools] == [2, 8, 3, 4]
    assert [pool.flags for pool in gpu.pools] == [4, 8, 0]
    with raises("INVALID_ARGUMENT"):
        gpu.allocate(0)
    for pool, size in ((gpu.pools[2], 8), (gpu.pool(), 1 << 50), (gpu.pool(), 1 << 70)):
        with raises("INVALID_ALLOCATION"):
            pool.allocate(size)
    with raises("INVALID_MEMORY_POOL"):
        gpu.pool(PoolFlag.KERNARG_INIT)


def test_a_full_gpu_takes_back_dropped_buffers():
    with hsaref.open("sim", gpu_memory=1000) as small:
        cycle = [small.gpus[0].allocate(600)]
        with raises("OUT_OF_RESOURCES", "400 free"):
            small.gpus[0].allocate(600)
        cycle.append(cycle)
        del cycle
        assert small.gpus[0].allocate(600).nbytes == 600


def test_an_untouched_buffer_costs_no_memory(gpu):
    resource = pytest.importorskip("resource")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    buffer = gpu.zeros(1 << 31, "u4")
    buffer[-1] = 5
    assert (buffer[0], buffer[-1]) == (0, 5)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    assert grown * (1 if sys.platform == "darwin" else 1024) < 100 << 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "cuda"}, "no backend"),
        ({"target": "gfx1100"}, "not simulated"),
        ({"target": "mi300"}, "gfx942"),
        ({"gpus": 0}, "gpus"),
        ({"target": ["gfx90a", "gfx942"], "gpus": 3}, "2 targets"),
        ({"checks": "every"}, "'all'"),
        ({"targets": "gfx942"}, "it takes target"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(hsaref.Error, match=message):
        hsaref.open(**options)
