"""An ALU instruction's step is its function between readers and writers. Steps that run often are fused.

A lone wave spends more time on Python's calls than in numpy. Fusing turns a run of steps into one Python function
that calls the same instruction functions, and skips a reader or a writer where it would only pass a value through.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hsaref.device.instructions.table import Step
from hsaref.device.waves.batch import Batch

Reader = Callable[[Batch], Any]
Writer = Callable[[Batch, Any], None]
Plumbing = TypeVar("Plumbing", Reader, Writer)


class Register(NamedTuple):
    """Of a reader or writer: a value of this dtype, or for a scalar register a 32-bit int, passes through as it is."""

    slot: int
    dtype: np.dtype[Any] | None = None


class _Constant(NamedTuple):
    value: Any


class _Changed(NamedTuple):
    read: Reader
    change: Callable[[Any], Any]


def direct(plumbing: Plumbing, register: Register) -> Plumbing:
    vars(plumbing)["direct"] = register
    return plumbing


def constant(value: Any) -> Reader:
    def read(batch: Batch) -> Any:
        return value

    vars(read)["direct"] = _Constant(value)
    return read


def then(read: Reader, change: Callable[[Any], Any]) -> Reader:
    def read_changed(batch: Batch) -> Any:
        return change(read(batch))

    vars(read_changed)["direct"] = _Changed(read, change)
    return read_changed


def _in_turn(first: Writer, *others: Writer) -> Writer:
    """A writer of as many results as there are writers."""
    if not others:
        return first
    rest, is_pair = _in_turn(*others), len(others) == 1

    def write(batch: Batch, results: tuple[Any, ...]) -> None:
        first(batch, results[0])
        rest(batch, results[1] if is_pair else results[1:])

    return write


def _step(function: Callable[..., Any], readers: list[Reader], write: Writer) -> Step:
    match readers:
        case [a]:
            return lambda batch: write(batch, function(a(batch)))
        case [a, b]:
            return lambda batch: write(batch, function(a(batch), b(batch)))
        case [a, b, c]:
            return lambda batch: write(batch, function(a(batch), b(batch), c(batch)))
    return lambda batch: write(batch, function(*[read(batch) for read in readers]))


def compose(function: Callable[..., Any], readers: list[Reader], writers: list[Writer]) -> Step:
    """Read, compute, write. None of the three may raise a Fault."""
    step = _step(function, readers, _in_turn(*writers))
    vars(step)["parts"] = function, readers, writers
    return step


class _Fusion:
    """The source of one function, and the objects that it refers to."""

    def __init__(self) -> None:
        self.lines = ["def fused(batch):", "v, s = batch.v, batch.s"]
        self.objects: dict[str, Any] = {}
        # The registers whose values are also in local variables.
        self._at_hand: set[Register] = set()
        # For each place, the variable whose value has yet to be put there. Most are overwritten first.
        self._unsaved: dict[str, str] = {}

    def _refer(self, thing: object) -> str:
        self.objects[name := f"o{len(self.objects)}"] = thing
        return name

    def _names(self, register: Register) -> tuple[str, str]:
        """A register's place, and its local variable."""
        if register.dtype is None:
            return f"s[{register.slot}]", f"s{register.slot}"
        return f"v[{register.slot}]", f"v{register.slot}_{register.dtype.kind}"

    def _passes(self, register: Register, value: str) -> str:
        if register.dtype is None:
            return f"isinstance({value}, int)"
        return f"{value}.dtype is {self._refer(register.dtype)}"

    def _save(self, *places: str) -> None:
        self.lines += [f"{place} = {self._unsaved.pop(place)}" for place in places if place in self._unsaved]

    def _read(self, read: Reader) -> str:
        source, call = vars(read).get("direct"), f"{self._refer(read)}(batch)"
        if isinstance(source, _Changed):
            if isinstance(known := vars(source.read).get("direct"), _Constant):
                return self._refer(source.change(known.value))
            return f"{self._refer(source.change)}({self._read(source.read)})"
        if source is None:  # it may read any register
            self._save(*self._unsaved)
            return call
        if isinstance(source, _Constant):
            return self._refer(source.value)
        place, local = self._names(source)
        if source not in self._at_hand:
            self._save(place)
            self.lines += [f"{local} = {place}", f"if not {self._passes(source, local)}: {local} = {call}"]
            self._at_hand.add(source)
        return local

    def _write(self, write: Writer, result: str) -> None:
        target, call = vars(write).get("direct"), f"{self._refer(write)}(batch, {result})"
        if target is None:  # it may read or change any register
            self._save(*self._unsaved)
            self.lines.append(call)
            self._at_hand.clear()
            return
        place, local = self._names(target)
        value = f"{result} & 0xFFFF_FFFF" if target.dtype is None else result
        self.lines.append(f"if {self._passes(target, result)}: {local} = {value}")
        self.lines.append(f"else: {call}; {local} = {place}")
        self._unsaved[place] = local
        self._at_hand = {register for register in self._at_hand if self._names(register)[0] != place} | {target}

    def add(self, function: Callable[..., Any], readers: list[Reader], writers: list[Writer]) -> None:
        arguments, results = [self._read(read) for read in readers], [f"r{n}" for n in range(len(writers))]
        self.lines.append(f"{', '.join(results)} = {self._refer(function)}({', '.join(arguments)})")
        for write, result in zip(writers, results, strict=True):
            self._write(write, result)

    def step(self) -> Step:
        self._save(*self._unsaved)
        exec("\n    ".join(self.lines), self.objects)
        step: Step = self.objects.pop("fused")
        return step


def fused(steps: Iterable[Step]) -> Iterator[Step]:
    """The same work in fewer steps."""
    for is_composed, run in groupby(steps, lambda step: hasattr(step, "parts")):
        if not is_composed:
            yield from run
            continue
        fusion = _Fusion()
        for step in run:
            fusion.add(*vars(step)["parts"])
        yield fusion.step()
