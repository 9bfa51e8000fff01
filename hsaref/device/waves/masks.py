"""The results of compares and carries, packed into bits only if something wants them so."""

from collections.abc import Callable

from hsaref.device.waves.lanes import ALL_LANES, Scalar, Vector, agreed, collapsed, pack, unpack
from hsaref.device.waves.registers import Pair, scalar_pair


class LaneMask(Pair):
    """A select reads the flags as they are, and most carries are overwritten unread."""

    __slots__ = ("_flags", "_value", "exec")

    def __init__(self, first: int, flags: Vector | Callable[[], Vector], exec: Scalar) -> None:
        self.first = first
        self.exec = exec
        self._flags = flags
        self._value: Scalar = None

    @property
    def flags(self) -> Vector:
        """With garbage in the lanes that were inactive."""
        if callable(self._flags):
            self._flags = self._flags()
        return self._flags

    @property
    def value(self) -> Scalar:
        if self._value is None:
            value = collapsed(pack(self.flags))
            self._value = value if type(self.exec) is int and self.exec == ALL_LANES else value & self.exec
        return self._value


def flags_in(low: Scalar | Pair, high: Scalar | Pair, slot: int, exec: Scalar) -> Vector:
    """A pair of scalar registers, as a flag for each active lane."""
    if type(low) is LaneMask and low is high and low.exec is exec:
        return agreed(low.flags)
    return agreed(unpack(scalar_pair(low, high, slot)))
