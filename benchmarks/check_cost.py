"""What the checks cost on each benchmark kernel, in the reference engine.

The checks that are always on cannot be switched off, so their share is the CPU time spent in the functions that make
them. That is an upper bound: the engine also needs each access's lowest address and its allocation to carry it out.
"""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import click

from benchmarks.cases import BENCHMARKS
from benchmarks.run import simulate
from hsaref.device.engine import waits
from hsaref.device.engine.grid import Grid
from hsaref.device.engine.program import Program
from hsaref.device.reference import bounds
from hsaref.device.reference.spans import Span

ALWAYS_ON = (
    (Span, "__init__"),
    (bounds, "locate"),
    (Program, "waits_after"),
    (waits, "needs_lds_waits"),
)
RUNS = 3


def seconds_in(functions: tuple[tuple[Any, str], ...], name: str, target: str) -> float:
    total = 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            nonlocal total
            start = time.thread_time()
            result = function(*arguments, **options)
            total += time.thread_time() - start
            return result

        return call

    with ExitStack() as patches:
        for owner, attribute in functions:
            patches.enter_context(mock.patch.object(owner, attribute, timed(getattr(owner, attribute))))
        simulate(name, BENCHMARKS[name].full_size, RUNS, target)
    return total


@click.command(help=__doc__)
@click.argument("kernels", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--target", default="gfx942", show_default=True)
def main(kernels: tuple[str, ...], target: str) -> None:
    click.echo(f"{'kernel':16}{'always on':>12}{'checks=all':>12}")
    always, costly = [], []
    for name in kernels or BENCHMARKS:
        checking, whole = (seconds_in(functions, name, target) for functions in (ALWAYS_ON, ((Grid, "run"),)))
        always.append(whole / (whole - checking))
        default, full = (simulate(name, BENCHMARKS[name].full_size, RUNS, target, checks=c) for c in ("default", "all"))
        costly.append(full.seconds / default.seconds)
        click.echo(f"{name:16}{always[-1] - 1:>+12.1%}{costly[-1]:>11.1f}x")
    share, factor = statistics.geometric_mean(always) - 1, statistics.geometric_mean(costly)
    click.echo(f"{'geometric mean':16}{share:>+12.1%}{factor:>11.1f}x")


if __name__ == "__main__":
    main()
