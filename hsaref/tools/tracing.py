"""A timeline of a runtime's work, on either backend."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hsaref.core.values import Capability
from hsaref.tools import trace_file
from hsaref.tools.recorder import SignalTimes
from hsaref.tools.timeline import Timeline

if TYPE_CHECKING:
    from hsaref.core.runtime import Runtime


@contextmanager
def trace(runtime: Runtime, path: trace_file.Path, *, from_signals: bool = False) -> Iterator[None]:
    """Write what the block's queues do to a file that Perfetto opens, even if the block raises.

    A physical GPU can't be observed, so its times are those that it leaves in completion signals. `from_signals`
    asks for the same on a simulated one.
    """
    runtime._check_open()
    trace_file.create(path)
    file = trace_file.TraceFile(path)
    if from_signals or Capability.SIMULATED_GPU not in runtime.capabilities:
        recorder = SignalTimes(runtime)
        try:
            yield
        finally:
            recorder.stop()
            recorder.draw(file)
    else:
        runtime.add_observer(timeline := Timeline(file))
        try:
            yield
        finally:
            if not runtime.closed:
                runtime.remove_observer(timeline)
                timeline.on_close()
