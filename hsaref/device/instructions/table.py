"""The table from an instruction's name to its definition."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hsaref.device.vocabulary.values import Function


class Definition(NamedTuple):
    function: Callable[..., None] | None
    # What the function takes after the wave, where one function defines several instructions.
    arguments: tuple[Any, ...] = ()
    # Whether it wants the encoding's numbers as `fields`, because they choose what it does, and not as `immediate`s.
    decodes_immediates: bool = False


DEFINITIONS: dict[str, Definition] = {}


def define(name: str, function: Callable[..., None] | None, *arguments: Any, decodes_immediates: bool = False) -> None:
    """Without a function, the instruction leaves the model's state as it is."""
    if name in DEFINITIONS:
        raise ValueError(f"{name} is defined twice")
    DEFINITIONS[name] = Definition(function, arguments, decodes_immediates)


def instruction(
    *names: str, each: Mapping[Any, Any] | None = None, decodes_immediates: bool = False
) -> Callable[[Function], Function]:
    """Define instructions by a function of the wave, by default under its own name.

    With `each`, there is one for each key, which goes where a name has `{}`. The function then takes the key's value.
    """

    def decorate(function: Function) -> Function:
        for name in names or (function.__name__,):
            if each is None:
                define(name, function, decodes_immediates=decodes_immediates)
            for key, value in (each or {}).items():
                define(name.format(key), function, value, decodes_immediates=decodes_immediates)
        return function

    return decorate
