"""What is particular to the hw backend. The conformance suite has what it shares with the simulator."""

import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from hsaref.abi.packets import AgentDispatchPacket, BarrierAndPacket
from hsaref.hw import copies, queue
from hsaref.rocr import library
from tests.hw.support import code, failure, on_each_rocr, run_python, virtual


def test_the_virtual_gpus_memory_is_unreadable_by_the_host():
    """So every other test here shows that the backend never reads it."""
    script = """
import ctypes
from tests.hw.support import virtual
buffer = virtual(host_visible_memory={}).gpus[0].to_device([7], "i4")
print(ctypes.c_int.from_address(buffer.address).value)
"""
    assert run_python(script.format(False), "rocm6").returncode == -signal.SIGSEGV
    assert run_python(script.format(True), "rocm6").stdout == "7\n"


@on_each_rocr
def test_copies_between_every_kind_of_memory():
    copies.STAGING_SIZE = 4096
    data = np.random.default_rng(1).integers(0, 256, 3 * 4096 + 13, "u1")
    data.flags.writeable = False
    with virtual(gpus=2) as runtime:
        first, second = runtime.gpus
        places = [
            lambda: first.allocate(len(data)),
            lambda: second.allocate(len(data)),
            lambda: first.pool().allocate(len(data), access=[second]),
            lambda: runtime.fine_grained_pool.allocate(len(data)),
            lambda: runtime.fine_grained_pool.allocate(len(data), access=[]),
        ]
        for make_source in places:
            source = make_source()
            source.write(data)
            for make_destination in places:
                for copy in (runtime.copy, lambda *buffers: runtime.copy_async(*buffers).wait()):
                    destination = make_destination()
                    copy(destination, source)
                    assert (destination.numpy() == data).all()
            source[1:].fill(9)
            assert source.numpy().tolist() == [data[0]] + [9] * (len(data) - 1)


@on_each_rocr
def test_a_copy_that_waits_holds_up_no_other_copy_nor_the_close():
    with virtual() as runtime:
        gpu, go = runtime.gpus[0], runtime.create_signal(1)
        source, destination = gpu.to_device([1, 2]), gpu.to_device([0, 0])
        runtime.copy_async(source, destination, after=[runtime.create_signal(1)])
        done = runtime.copy_async(destination, source, after=[go])
        assert destination.numpy().tolist() == [0, 0]
        go.store(0)
        done.wait()
        assert destination.numpy().tolist() == [1, 2]
        runtime.close()


@on_each_rocr
def test_a_full_ring_with_several_producers_and_a_release_store():
    with virtual() as runtime:
        gpu = runtime.gpus[0]
        increment, total, ring = gpu.load(code()).kernel("increment"), gpu.zeros(1, "i4"), gpu.create_queue(64)
        ring.__class__ = queue.WeaklyOrderedQueue
        gate = runtime.create_signal(1)
        ring.submit(BarrierAndPacket([gate]))

        def produce():
            for _ in range(50):
                ring.dispatch(increment, 1, 1, [total])

        producers = [threading.Thread(target=produce) for _ in range(3)]
        for producer in producers:
            producer.start()
        while ring.write_index < 64:
            time.sleep(0.001)
        with pytest.raises(TimeoutError, match="full 64-slot ring"):
            ring.dispatch(increment, 1, 1, [total], timeout=0.01)
        gate.store(0)
        for producer in producers:
            producer.join()
        ring.wait_idle()
        assert total[0] == 150


@on_each_rocr
def test_readers_from_memory_a_file_and_a_range():
    data = bytes(code())
    with virtual() as runtime, tempfile.TemporaryDirectory(suffix=" a+b") as folder:
        whole, part = Path(folder, "whole"), Path(folder, "part")
        whole.write_bytes(data)
        part.write_bytes(bytes(4096) + data + b"end")
        readers = runtime.create_reader(whole), runtime.create_reader(part, offset=4096, size=len(data))
        uris = [runtime.create_executable().load(runtime.gpus[0], each).uri for each in (data, *readers)]
        assert uris[0].startswith(f"memory://{os.getpid()}#offset=0x")
        assert uris[1:] == [whole.as_uri(), f"{part.as_uri()}#offset=4096&size={len(data)}"]


@on_each_rocr
def test_an_error_callback_may_close_its_queue():
    with virtual() as runtime:
        closed = threading.Event()
        ring = runtime.gpus[0].create_queue(on_error=lambda error: (ring.close(), closed.set()))
        ring.submit(AgentDispatchPacket())
        assert closed.wait(30)


@on_each_rocr
def test_faults_as_a_real_driver_tells_of_them():
    with virtual(gpus=2) as runtime:
        driver, library.simulator = library.simulator, None
        driver.announce = lambda error: None
        gpu, other = runtime.gpus
        executable, table = gpu.load(code()), gpu.to_device([0x1234_5678], "u8")

        trap = failure("EXCEPTION", gpu.create_queue().dispatch(executable.kernel("trap"), 1, 1).wait)
        assert (trap.kind, trap.report) == ("trap", None)

        bystander, culprit = gpu.create_queue(), gpu.create_queue()
        bystander.submit(BarrierAndPacket([runtime.create_signal(1)]))
        fault = failure("MEMORY_FAULT", culprit.dispatch(executable.kernel("put_through"), 1, 1, [table]).wait)
        assert (fault.kind, fault.report) == ("out-of-bounds", None)
        assert "in the page at 0x12345000" in str(fault)
        # The real driver stops all of the process's queues on that GPU, so nothing may wait for one.
        for use in (bystander.wait_idle, gpu.create_queue, table.numpy, lambda: gpu.load(code())):
            failure("MEMORY_FAULT", use)
        assert other.to_device([5]).numpy() == 5


@on_each_rocr
def test_an_array_outlives_its_runtime():
    with virtual() as runtime:
        array = runtime.fine_grained_pool.array([1, 2, 3]).view()
    assert array.sum() == 6


@on_each_rocr
def test_times_are_on_the_systems_clock():
    with virtual() as runtime:
        gpu = runtime.gpus[0]
        kernel, ring = gpu.load(code()).kernel("increment"), gpu.create_queue(profiling=True)
        before = runtime.timestamp()
        times = ring.dispatch(kernel, 1, 1, [gpu.zeros(1, "i4")]).timestamps
        slack = runtime.timestamp_frequency // 1000
        assert before - slack <= times.start < times.end <= runtime.timestamp() + slack
