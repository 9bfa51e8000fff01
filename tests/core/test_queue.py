import gc
import threading
import weakref

import numpy as np
import pytest

import hsaref
from hsaref import AgentDispatchPacket, BarrierAndPacket
from tests.core.support import code, kernel, raises


def test_dispatches_run_in_order_across_many_laps_of_the_ring(gpu, queue):
    increment, x = kernel(gpu, "increment"), gpu.zeros(3, "i4")
    dispatches = [queue.dispatch(increment, 3, 64, [x]) for _ in range(200)]
    last = dispatches[-1].wait()
    assert x.numpy().tolist() == [200] * 3
    assert all(dispatch.done for dispatch in dispatches)
    assert (last.index, queue.read_index, last.packet.grid) == (199, 200, (3, 1, 1))
    assert last.instructions > 0
    assert last.approximate == frozenset()


def test_each_dispatch_in_flight_has_its_own_arguments(gpu, queue):
    put, x = kernel(gpu, "put"), gpu.zeros(150, "i4")
    for at in range(150):
        queue.dispatch(put, 1, 1, [x[at:], at])
    queue.wait_idle()
    assert x.numpy().tolist() == list(range(150))


def test_many_producers_lose_no_packet(runtime, queue):
    left = runtime.create_signal(8 * 500)
    packet = BarrierAndPacket(completion_signal=left)
    threads = [threading.Thread(target=lambda: [queue.submit(packet) for _ in range(500)]) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    queue.wait_idle()
    assert (left.value, queue.read_index) == (0, 4001)


@pytest.mark.parametrize(
    ("name", "call", "status", "message"),
    [
        ("put", {}, "INVALID_ARGUMENT", "takes 2 arguments"),
        ("nothing", {"workgroup": (64, 32)}, "INVALID_ARGUMENT", "64x32: the GPU's limit is 1024"),
        ("nothing", {"workgroup": 512}, "INVALID_ARGUMENT", "compiled for at most 256"),
        ("nothing", {"workgroup": 0}, "INVALID_ARGUMENT", "at least 1"),
        ("square", {"workgroup": 64}, "INVALID_ARGUMENT", "exactly 8x8"),
        ("nothing", {"grid": 2**32}, "INVALID_ARGUMENT", "not 4294967296"),
        ("nothing", {"grid": (4, 0)}, "INVALID_ARGUMENT", "not 4x0"),
        ("nothing", {"dynamic_lds": 65537}, "INVALID_ALLOCATION", "65537 of dynamic LDS.*65536"),
        ("nothing", {"dynamic_lds": -1}, "INVALID_ARGUMENT", "dynamic_lds"),
        ("nothing", {"stack_size": 1 << 20}, "OUT_OF_RESOURCES", "scratch"),
    ],
)
def test_a_bad_call_is_named_and_leaves_the_queue_usable(gpu, queue, name, call, status, message):
    with raises(status, message):
        queue.dispatch(kernel(gpu, name), **({"grid": 1, "workgroup": 1} | call))
    assert queue.dispatch(kernel(gpu, "nothing"), 1, 1).wait().index == 0


def test_closed_and_foreign_objects_are_refused(runtime, gpu, queue):
    put, x = kernel(gpu, "put"), gpu.zeros(1, "i4")
    with raises("INCOMPATIBLE_ARGUMENTS", "loaded for GPU 0"):
        runtime.gpus[1].create_queue().dispatch(put, 1, 1, [x, 1])
    with hsaref.open("sim") as other, raises("INVALID_ARGUMENT", "another runtime"):
        queue.dispatch(put, 1, 1, [other.gpus[0].zeros(1, "i4"), 1])
    put.executable.close()
    with raises("INVALID_EXECUTABLE", "closed"):
        queue.dispatch(put, 1, 1, [x, 1])
    queue.close()
    with raises("INVALID_QUEUE", "closed"):
        queue.dispatch(kernel(gpu, "nothing"), 1, 1)
    runtime.close()
    with raises("NOT_INITIALIZED", "runtime is closed"):
        x.numpy()


def test_a_full_ring_times_out_without_leaving_a_hole(runtime, queue):
    gate = runtime.create_signal(1)
    queue.submit(*[BarrierAndPacket([gate])] * 64)
    with pytest.raises(TimeoutError, match=r"(?s)full 64-slot ring.*packet 0 is a barrier"):
        queue.submit(BarrierAndPacket(), timeout=0.01)
    gate.store(0)
    queue.wait_idle()
    assert queue.read_index == queue.write_index == 65


@pytest.mark.parametrize("let_go", ["drop", "close"])
def test_what_a_dispatch_uses_outlives_the_user_s_hold(runtime, gpu, let_go):
    gate, queue, increment, x = (
        runtime.create_signal(1),
        gpu.create_queue(),
        kernel(gpu, "increment"),
        gpu.zeros(1, "i4"),
    )
    addresses = x.address, increment.address
    finished = queue.dispatch(increment, 1, 1, [x], after=[gate]).signal
    if let_go == "close":
        x.close()
        increment.executable.close()
    del x, increment, queue
    gc.collect()
    gpu.allocate(1)
    assert all(map(runtime.memory.find, addresses))
    gate.store(0)
    finished.wait()
    gpu.allocate(1)
    assert not any(map(runtime.memory.find, addresses))


def test_so_does_a_dropped_buffer_that_it_knows_only_by_address(runtime, gpu, queue):
    gate, x = runtime.create_signal(1), gpu.zeros(1, "i4")
    dispatch = queue.dispatch(kernel(gpu, "put_through"), 1, 1, [gpu.to_device([x.address]), 5], after=[gate])
    del x
    younger = gpu.allocate(1).address
    gpu.allocate(1)
    assert not runtime.memory.find(younger)
    gate.store(0)
    assert dispatch.wait().done


def test_long_loops_leave_nothing_behind(runtime, gpu):
    def cycle():
        queue = gpu.create_queue(64)
        put = kernel(gpu, "put")
        queue.dispatch(put, 1, 1, [gpu.zeros(1, "i4"), 1])
        done = runtime.create_signal(1)
        queue.submit(queue.dispatch_packet(put, 1, 1, [gpu.zeros(1, "i4"), 1], completion_signal=done))
        done.wait()
        return len(list(runtime.memory))

    gc.disable()
    try:
        counts = [cycle() for _ in range(30)]
    finally:
        gc.enable()
    assert max(counts[5:]) <= max(counts[:5])


def test_a_closed_runtime_is_collected():
    with hsaref.open("sim") as runtime:
        runtime.gpus[0].create_queue().dispatch(kernel(runtime.gpus[0], "nothing"), 1, 1)
    assert not list(runtime.memory)
    reference = weakref.ref(runtime)
    del runtime
    gc.collect()
    assert reference() is None


def test_a_fault_reaches_every_wait_that_it_dooms_and_no_other(runtime, gpu):
    errors = []
    first, second, third = gpu.create_queue(on_error=errors.append), gpu.create_queue(), gpu.create_queue()
    put, x, y = kernel(gpu, "put"), gpu.zeros(4, "i4"), gpu.zeros(4, "i4")
    gate = runtime.create_signal(1)
    faulty = first.dispatch(put, 5, 64, [x, 1], after=[gate])
    behind = first.dispatch(put, 4, 64, [x, 1])
    dependent = second.dispatch(put, 4, 64, [x, 1], after=[behind])
    copied = runtime.copy_async(y, x, after=[dependent.signal])
    gate.store(0)
    for wait in (copied.wait, dependent.wait, behind.wait, faulty.wait, first.wait_idle, lambda: faulty.done):
        with pytest.raises(hsaref.KernelFault):
            wait()
    assert errors == [first.error]
    third.dispatch(put, 4, 64, [y, 7]).wait()
    assert y.numpy().tolist() == [7] * 4
    with pytest.raises(TimeoutError):
        runtime.create_signal(1).wait(timeout=0.01)


def test_reading_results_raises_a_fault_that_no_wait_has(gpu, queue):
    x, unrelated = gpu.zeros(4, "i4"), gpu.zeros(1)
    queue.dispatch(kernel(gpu, "put"), 5, 64, [x, 1])
    while queue.error is None:
        unrelated.numpy()
    with pytest.raises(hsaref.KernelFault):
        x.numpy()
    assert x.numpy().shape == (4,)


def test_a_failing_callback_is_noted_on_the_error(gpu):
    queue = gpu.create_queue(on_error=lambda error: 1 / 0)
    queue.submit(AgentDispatchPacket())
    with raises("INVALID_PACKET_FORMAT") as caught:
        queue.wait_idle()
    assert "ZeroDivisionError" in caught.value.__notes__[0]


@pytest.mark.parametrize("stop", ["inactivate", "close"])
def test_a_stopped_queue_ends_the_wait(runtime, gpu, queue, stop):
    finished = queue.dispatch(kernel(gpu, "nothing"), 1, 1)
    stuck = queue.dispatch(kernel(gpu, "nothing"), 1, 1, after=[runtime.create_signal(1)])
    finished.wait()
    getattr(queue, stop)()
    assert finished.wait().done
    with raises("INVALID_QUEUE"):
        stuck.wait()


def test_timestamps_lie_on_the_runtime_s_clock(runtime, gpu, queue):
    nothing = kernel(gpu, "nothing")
    with pytest.raises(hsaref.Error, match="profiling=True"):
        _ = queue.dispatch(nothing, 1, 1).timestamps
    timed, before = gpu.create_queue(profiling=True), runtime.timestamp()
    first, second = [timed.dispatch(nothing, 1, 1) for _ in range(2)]
    first, second = first.timestamps, second.timestamps
    assert before <= first.start < first.end <= second.start < second.end <= runtime.timestamp()


def test_the_host_serves_a_soft_queue(runtime):
    queue, done, calls = runtime.create_soft_queue(2), runtime.create_signal(3), []
    for number in range(3):
        queue.submit(AgentDispatchPacket(number, [10 + number], completion_signal=done))
        queue.serve(lambda packet: calls.append((packet.function, packet.arg[0])))
    assert (calls, done.value) == ([(0, 10), (1, 11), (2, 12)], 0)
    with pytest.raises(TimeoutError, match="packet 3 to arrive"):
        queue.serve(calls.append, timeout=0.01)


def test_a_dynamic_stack_gets_a_default_size(gpu, queue):
    source = """
    __device__ __attribute__((noinline)) int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    __global__ void run(int *out, int n) { *out = fib(n); }
    """
    run, out = gpu.load(code(source, "hip")).kernel("run"), gpu.zeros(1, "i4")
    dispatch = queue.dispatch(run, 1, 1, [out, 10]).wait()
    assert dispatch.packet.private_segment_size >= 1024
    assert out[0] == 55


def test_packets_refuse_what_does_not_fit():
    for build in (
        lambda: BarrierAndPacket([1] * 6),
        lambda: BarrierAndPacket([-1]),
        lambda: BarrierAndPacket(completion_signal="done"),
        lambda: hsaref.KernelDispatchPacket(workgroup=1 << 16),
        lambda: hsaref.KernelDispatchPacket(grid=(1, 2, 3, 4)),
        lambda: hsaref.KernelDispatchPacket(grid=2.5),
    ):
        with pytest.raises(hsaref.Error):
            build()
    assert hsaref.KernelDispatchPacket(grid=np.array([2, 3])).grid == (2, 3, 1)
