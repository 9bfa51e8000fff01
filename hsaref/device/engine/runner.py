"""What a dispatch asks of an engine: to run some of its workgroups, a turn at a time."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from hsaref.device.engine.cohort import Cohort


class Outcome(enum.Enum):
    FINISHED = enum.auto()
    OUT_OF_TIME = enum.auto()
    # An observer keeps the kernel from going on.
    HELD = enum.auto()
    # Every wave has had a turn: some just ran long, some polled memory, or they went to sleep.
    RAN_LONG = enum.auto()
    POLLED = enum.auto()
    SLEPT = enum.auto()


class Gathering(NamedTuple):
    """So many waves are at one place. Those at a barrier have the PC that follows it."""

    pc: int
    waves: int
    is_at_barrier: bool


class Runner(ABC):
    # The waves that have not ended.
    live: int

    @property
    @abstractmethod
    def cohort(self) -> Cohort: ...

    @abstractmethod
    def run(self, until: float) -> Outcome:
        """Until the waves have ended or have each had a turn, or until the monotonic clock passes `until`."""

    @abstractmethod
    def gatherings(self) -> Iterator[Gathering]: ...
