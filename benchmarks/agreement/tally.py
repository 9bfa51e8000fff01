"""What a run has tried, and what it has found."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import attrs

from hsaref.device.engine.program import Decoded
from hsaref.device.reference.batch import Batch


@attrs.define
class Tally:
    outcomes: Counter[str] = attrs.Factory(Counter)
    disagreements: list[str] = attrs.Factory(list)
    # Instructions by name, once for each wave: all that the native engine was given, and those that it left undone.
    executed: Counter[str] = attrs.Factory(Counter)
    fallbacks: Counter[str] = attrs.Factory(Counter)

    @property
    def native_share(self) -> float:
        return 1 - self.fallbacks.total() / self.executed.total()


@contextmanager
def counting_fallbacks() -> Iterator[Counter[str]]:
    """Count what the reference engine runs. An engine that left everything to it would agree with it for nothing."""
    counts: Counter[str] = Counter()
    run = Batch.run

    def counted(batch: Batch, decoded: Decoded) -> None:
        if decoded.instruction:
            counts[decoded.instruction.name] += len(batch.waves)
        run(batch, decoded)

    with mock.patch.object(Batch, "run", counted):
        yield counts
