"""What observers are told of queues, signals and copies. See docs/observers.md.

The events of running kernels and of memory are views of the device's live state, so they are defined with the device.
"""

from typing import NamedTuple

from hsaref.abi.packets import Packet
from hsaref.errors import HsaError


class Copy(NamedTuple):
    """An asynchronous copy. Signals go by their handles."""

    number: int
    destination: int
    source: int
    size: int
    after: tuple[int, ...]
    completion: int


class Doorbell(NamedTuple):
    """The host announces a queue's packets, up to `last`. `packets` are those that are new, by index."""

    queue: int
    last: int
    packets: dict[int, Packet]


class PacketRun(NamedTuple):
    """A packet that a GPU has taken from the queue with that id."""

    gpu: int
    queue: int
    number: int
    packet: Packet


class QueueStop(NamedTuple):
    """A queue has abandoned its packets. There is no error if the host asked for that."""

    queue: int
    error: HsaError | None


class SignalEvent(NamedTuple):
    """`operation` is "create", "destroy", "load", or one that changes it, such as "store" or "subtract".

    For "read_index", the program has looked at that of a queue, and `handle` is the queue's id.
    A "load" is a value that reached the program, or that let a barrier or a copy go on. `value` is the one that
    the signal has afterwards. `by` is None for the host. What kernels do to a signal is a memory access.
    """

    handle: int
    operation: str
    value: int
    by: PacketRun | Copy | None = None
    # For the host's wait on a Dispatch, whose signal may have been reused: its queue's id and its packet's number.
    awaited: tuple[int, int] | None = None
