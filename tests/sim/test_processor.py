"""The packet processor, through raw packets. The statuses are those that ROCr passes to a queue's callback."""

import pytest

import hsaref
from hsaref import BarrierAndPacket, BarrierOrPacket, BarrierValuePacket, Condition, PacketType
from hsaref.device.processor import Reason
from tests.core.conftest import gpu, queue, runtime
from tests.core.support import kernel, raises

__all__ = ["gpu", "queue", "runtime"]


def stuck(signal, match=None):
    with pytest.raises(TimeoutError, match=match):
        signal.wait(timeout=0.02)


def test_barrier_and_remembers_each_dependency(runtime, queue):
    first, second, done = (runtime.create_signal(value) for value in (0, 1, 1))
    queue.submit(BarrierAndPacket([first, None, second], completion_signal=done))
    stuck(done)
    assert queue.processor.stall().dependencies == [(second.handle, 1)]
    first.store(1)
    second.store(0)
    assert done.wait() == 0


def test_barrier_or_ignores_null_dependencies(runtime, queue):
    first, second, done = (runtime.create_signal(1) for _ in range(3))
    queue.submit(BarrierOrPacket([None, first, second], completion_signal=done))
    stuck(done, r"\(it is 1\) or signal")
    second.store(0)
    assert done.wait() == 0


def test_barrier_value_masks_before_it_compares(runtime, queue):
    value, done = runtime.create_signal(0x104), runtime.create_signal(1)
    queue.submit(BarrierValuePacket(value, Condition.GTE, 5, mask=0xFF, completion_signal=done))
    stuck(done, ">= 5 under mask 0xff")
    value.add(1)
    assert done.wait() == 0


def test_packets_wait_for_their_doorbell(runtime, queue):
    done = runtime.create_signal(3)
    for index in range(queue.reserve(3), 3):
        queue.write_packet(index, BarrierAndPacket(completion_signal=done))
    queue.ring(0)
    stuck(done, "packet 1 is published, but the doorbell.*up to 2")
    queue.ring(2)
    assert done.wait() == 0


def test_nothing_passes_an_unpublished_slot_even_on_a_later_lap(runtime, queue):
    queue.submit(*[BarrierAndPacket()] * 62)
    queue.wait_idle()
    done = runtime.create_signal(1)
    assert queue.reserve(2) == 63
    queue.write_packet(64, BarrierAndPacket(completion_signal=done))
    queue.ring(64)
    stuck(done, "packet 63 was reserved")
    assert queue.processor.stall().reason is Reason.UNPUBLISHED
    queue.write_packet(63, BarrierAndPacket())
    queue.ring(63)
    done.wait()
    assert queue.packet_at(64).type == PacketType.INVALID
    assert queue.processor.stall() is None


def test_without_the_barrier_bit_a_kernel_overtakes_one_that_spins(gpu, queue):
    flag, out = gpu.zeros(1, "i4"), gpu.zeros(1, "i4")
    spinner = queue.dispatch(kernel(gpu, "spin"), 1, 1, [flag, out])
    queue.dispatch(kernel(gpu, "nothing"), 1, 1, barrier=False).wait()
    assert queue.read_index == 0
    queue.dispatch(kernel(gpu, "put"), 1, 1, [flag, 1], barrier=False)
    spinner.wait()
    queue.wait_idle()
    assert (out[0], queue.read_index) == (1, 4)


def test_with_it_the_kernel_waits(gpu, queue):
    flag = gpu.zeros(1, "i4")
    queue.dispatch(kernel(gpu, "spin"), 1, 1, [flag, flag])
    setter = queue.dispatch(kernel(gpu, "put"), 1, 1, [flag, 1])
    with pytest.raises(TimeoutError, match=r"(?s)packet 0 is running: .*spin.*packet 1 has the barrier bit"):
        setter.wait(timeout=0.1)


@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        ("setup", 0, "INCOMPATIBLE_ARGUMENTS"),
        ("workgroup_size_x", 1025, "INVALID_ARGUMENT"),
        ("workgroup_size_z", 0, "INVALID_ARGUMENT"),
        ("group_segment_size", 65537, "INVALID_ALLOCATION"),
        ("kernel_object", 0, "INVALID_CODE_OBJECT"),
        ("private_segment_size", 300000, "OUT_OF_RESOURCES"),
        ("header", 6, "INVALID_PACKET_FORMAT"),
        ("header", PacketType.VENDOR_SPECIFIC, "INVALID_PACKET_FORMAT"),
        ("header", PacketType.AGENT_DISPATCH, "INVALID_PACKET_FORMAT"),
        ("completion_signal", 64, "INVALID_SIGNAL"),
    ],
)
def test_a_bad_packet_stops_its_queue_only(runtime, gpu, queue, field, value, status):
    packet, done = queue.dispatch_packet(kernel(gpu, "nothing"), 1, 1), runtime.create_signal(1)
    setattr(packet, field, value)
    queue.submit(packet, BarrierAndPacket(completion_signal=done))
    with raises(status):
        done.wait()
    assert (done.value, queue.read_index) == (1, 0)
    gpu.create_queue().wait_idle()


def test_a_kernel_can_ring_a_doorbell(runtime, gpu, queue):
    child, done = gpu.create_queue(), runtime.create_signal(1)
    child.write_packet(child.reserve(), BarrierAndPacket(completion_signal=done))
    queue.dispatch(kernel(gpu, "ring"), 1, 1, [child.doorbell_signal, 0])
    assert done.wait() == 0


@pytest.mark.parametrize(
    ("size", "status"),
    [(0, "INVALID_ARGUMENT"), (32, "INVALID_ARGUMENT"), (100, "INVALID_ARGUMENT"), (1 << 18, "OUT_OF_RESOURCES")],
)
def test_queue_sizes(gpu, size, status):
    with raises(status):
        gpu.create_queue(size)


def test_a_cpu_has_no_queue_and_a_single_producer_queue_reads_multi(runtime, gpu):
    with raises(None):
        runtime.cpus[0].create_queue()
    assert gpu.create_queue(type=hsaref.QueueType.SINGLE).type == hsaref.QueueType.MULTI
