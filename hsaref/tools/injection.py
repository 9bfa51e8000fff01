"""Making a runtime fail on purpose, to test the error paths of code that is built on it."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Self

from hsaref.abi.status import Status
from hsaref.core.queue import Queue
from hsaref.core.signal import Signal, as_signal
from hsaref.device.observer import Observer
from hsaref.errors import Error, HsaError
from hsaref.records.events import PacketRun

if TYPE_CHECKING:
    from hsaref.core.runtime import Runtime

RESOURCES = ("memory", "signal", "queue")


class _QueueErrors(Observer):
    def __init__(self, fired: list[str]) -> None:
        self.statuses: dict[tuple[int, int], Status] = {}
        self._fired = fired

    def on_packet_start(self, run: PacketRun) -> None:
        if status := self.statuses.pop((run.queue, run.number), None):
            self._fired.append("queue-error")
            raise HsaError(status, f"an error was injected at packet {run.number} of queue {run.queue}")


class Injector:
    """Failures that are to come. `fired` lists those that have, and closing withdraws the rest."""

    def __init__(self, runtime: Runtime) -> None:
        runtime._check_open()
        if runtime._injector is not None:
            raise Error("this runtime already has an injector: close that one first")
        self.fired: list[str] = []
        # How many allocations of each kind of resource have been asked for.
        self.allocations = dict.fromkeys(RESOURCES, 0)
        self._runtime = runtime
        self._failures: dict[str, list[tuple[range, Status]]] = defaultdict(list)
        self._queue_errors: _QueueErrors | None = None
        self._signals: list[Signal] = []
        runtime._injector = self

    def fail_allocation(
        self,
        resource: str = "memory",
        *,
        after: int = 0,
        times: int = 1,
        status: Status = Status.ERROR_OUT_OF_RESOURCES,
    ) -> None:
        """Let `after` allocations of "memory", a "signal" or a "queue" succeed, and fail the next `times`."""
        self._check(status, after=after, times=times)
        if resource not in RESOURCES:
            raise Error(f"the resources that can fail are {', '.join(RESOURCES)}, not {resource!r}")
        first = self.allocations[resource] + after
        self._failures[resource].append((range(first, first + times), status))

    def fail_queue(self, queue: Queue, *, after: int = 0, status: Status = Status.ERROR_EXCEPTION) -> None:
        """Of the packets submitted from now on, let `after` start, and stop the queue at the next."""
        self._check(status, after=after)
        if not isinstance(queue, Queue) or queue.runtime is not self._runtime or queue.agent is None:
            raise Error(f"{queue!r} is not a GPU's queue of this runtime")
        if self._queue_errors is None:
            self._runtime.add_observer(errors := _QueueErrors(self.fired))
            self._queue_errors = errors
        self._queue_errors.statuses[queue.id, queue.write_index + after] = status

    def wake_early(self, signal: Signal, *, times: int = 1) -> None:
        """The signal's next waits wake at once, whatever its value, as HSA allows."""
        self._check(times=times)
        self._signals.append(as_signal(signal))
        signal._early_wakes += times

    def close(self) -> None:
        if self._runtime._injector is self:
            self._runtime._injector = None
            for signal in self._signals:
                signal._early_wakes = 0
            self._signals.clear()
            if self._queue_errors and not self._runtime.closed:
                self._runtime.remove_observer(self._queue_errors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check(self, status: Status = Status.ERROR, **counts: int) -> None:
        if self._runtime._injector is not self:
            raise Error("the injector is closed")
        if not (isinstance(status, Status) and status.name.startswith("ERROR")):
            raise Error(f"status is one of the errors in hsaref.Status, not {status!r}")
        for name, count in counts.items():
            if not hasattr(count, "__index__") or count < 0:
                raise Error(f"{name} is a count from 0 up, not {count!r}")

    def _allocating(self, resource: str) -> None:
        with self._runtime._lock:
            number = self.allocations[resource]
            self.allocations[resource] += 1
        for numbers, status in self._failures[resource]:
            if number in numbers:
                self.fired.append(resource)
                raise HsaError(status, f"a failure was injected into this {resource} allocation")
