"""Times kernels on the simulator and on its peers, in one run, and checks every result."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import click
from rich.console import Console
from rich.table import Column, Table

import hsaref
from benchmarks import cases, peers
from benchmarks.cases import BENCHMARKS, GROUPS, SUITES, Case


class Timing(NamedTuple):
    seconds: float
    right: bool
    instructions: int | None = None


def best(timings: list[Timing], skip: int = 0) -> Timing:
    """The least time but for the first `skip`. It is right only if every run was."""
    return min(timings[skip:])._replace(right=all(timing.right for timing in timings))


def time_dispatch(
    queue: hsaref.Queue, kernel: hsaref.Kernel, case: Case, clock: Callable[[], float] = time.process_time
) -> Timing:
    """A dispatch and its wait, on fresh copies of the case's arrays."""
    args = [kernel.agent.to_device(arg) if arg.ndim else arg for arg in case.args]
    start = clock()
    dispatch = queue.dispatch(kernel, case.grid, case.workgroup, args).wait()
    seconds = clock() - start
    return Timing(seconds, bool(case.check(args[0].numpy())), dispatch.instructions)


def dispatches(
    name: str,
    size: int,
    runs: int,
    target: str,
    optimization: str = "2",
    clock: Callable[[], float] = time.process_time,
    **options: Any,
) -> list[Timing]:
    """Each of a kernel's runs in one new runtime, which is opened with the options."""
    case = cases.make(name, size)
    code = hsaref.compile(cases.KERNELS / f"{name}.cl", target=target, optimization=optimization)
    with hsaref.open("sim", target=target, **options) as runtime:
        gpu = runtime.gpus[0]
        kernel, queue = gpu.load(code).kernel(name), gpu.create_queue()
        return [time_dispatch(queue, kernel, case, clock) for _ in range(runs)]


def simulate(name: str, size: int, runs: int, target: str, optimization: str = "2", **options: Any) -> Timing:
    """The least CPU time of a dispatch and its wait. The result of every run is checked."""
    return best(dispatches(name, size, runs, target, optimization, **options))


def on_peer(peer: str, name: str, size: int, runs: int = 1) -> Timing:
    # Oclgrind is slow and needs no warming up. PoCL compiles during its first run, and the rest cost little.
    return Timing(*peers.measure(peer, "kernel_time", name, size, 7 if peer == "pocl" else runs))


def report(name: str, timing: Timing, remark: str = "") -> None:
    rate = (timing.instructions or 0) / timing.seconds / 1e6
    verdict = remark if timing.right else "WRONG"
    click.echo(f"{name:28} {timing.seconds * 1e3:8.1f} ms {rate:6.2f} M wave-instr./s  {verdict}".rstrip())


def measure(
    name: str, size: int, peer_names: list[str], runs: int, target: str, optimization: str
) -> dict[str, Timing]:
    timings = {"hsaref": simulate(name, size, runs, target, optimization)}
    if "oclgrind-races" in peer_names:
        timings["hsaref-checks"] = simulate(name, size, runs, target, optimization, checks="all")
    for peer in peer_names:
        timings[peer] = on_peer(peer, name, size)
    return timings


def speedup(timings: dict[str, Timing], peer: str) -> float:
    """How many times faster than the peer we are, with race checks on both sides or on neither."""
    return timings[peer].seconds / timings["hsaref-checks" if peer == "oclgrind-races" else "hsaref"].seconds


def table(title: str, results: dict[str, dict[str, Timing]], peer_names: list[str]) -> Table:
    runners = list(next(iter(results.values())))
    headings = ["M wave-instr./s", *(f"{runner}, ms" for runner in runners), *(f"x {peer}" for peer in peer_names)]
    rows = Table("kernel", *(Column(heading, justify="right") for heading in headings), title=title)
    for name, timings in results.items():
        ours = timings["hsaref"]
        rows.add_row(
            name,
            f"{(ours.instructions or 0) / ours.seconds / 1e6:.1f}",
            *(f"{timing.seconds * 1e3:.1f}" if timing.right else "WRONG" for timing in timings.values()),
            *(f"{speedup(timings, peer):.3g}" for peer in peer_names),
        )
    if peer_names:
        means = [statistics.geometric_mean(speedup(each, peer) for each in results.values()) for peer in peer_names]
        rows.add_section()
        rows.add_row("geometric mean", *[""] * (1 + len(runners)), *(f"{mean:.3g}" for mean in means))
    return rows


def _choose(selection: str, small: bool) -> dict[str, int]:
    """The size of each kernel that a word of the command line picks."""
    word, _, size = selection.partition("=")
    chosen = {word: BENCHMARKS[word]} if word in BENCHMARKS else (GROUPS | SUITES).get(word)
    if not chosen:
        raise click.BadParameter(f"{word!r} is none of {', '.join([*GROUPS, *SUITES, *BENCHMARKS])}")
    if not size:
        return {name: each.small_size if small else each.full_size for name, each in chosen.items()}
    if word not in chosen or not size.isdecimal() or not int(size) or int(size) % chosen[word].small_size:
        unit = next(iter(chosen.values())).small_size
        raise click.BadParameter(f"in {selection!r}, a size goes with one kernel, and is a multiple of {unit}")
    return {word: int(size)}


@click.command(epilog=f"The sets: {', '.join(SUITES)}.")
@click.argument("kernels", nargs=-1)
@click.option("--small", is_flag=True, help="Use tiny sizes, to check the results quickly.")
@click.option("--oclgrind/--no-oclgrind", default=True, help="Time Oclgrind on one thread (the default).")
@click.option("--pocl", is_flag=True, help="Also time PoCL, which compiles for the host.")
@click.option("--races", is_flag=True, help='Also time `oclgrind --data-races` against checks="all".')
@click.option("--runs", default=3, type=click.IntRange(1), show_default=True, help="Our time is the best of these.")
@click.option("--target", default="gfx942", show_default=True)
@click.option("-O", "optimization", default="2", show_default=True, help="The optimisation level of our code.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def main(
    kernels: tuple[str, ...],
    small: bool,
    oclgrind: bool,
    pocl: bool,
    races: bool,
    runs: int,
    target: str,
    optimization: str,
    as_json: bool,
) -> None:
    """Time KERNELS in CPU time: `tuned`, `untuned` (both by default), a set, a kernel's name, or NAME=SIZE."""
    sizes = {name: size for word in kernels or SUITES for name, size in _choose(word, small).items()}
    peer_names = [
        peer for peer, wanted in (("oclgrind", oclgrind), ("oclgrind-races", races), ("pocl", pocl)) if wanted
    ]
    results = {}
    try:
        for name, size in sizes.items():
            click.echo(f"{name}={size}", err=True)
            results[name] = measure(name, size, peer_names, runs, target, optimization)
    except peers.PeerError as error:
        raise click.ClickException(f"{error}\nPeers need pyopencl too. --no-oclgrind runs without any.") from error
    except hsaref.Error as error:
        raise click.ClickException(str(error)) from error

    if as_json:
        click.echo(
            json.dumps({name: {key: each._asdict() for key, each in row.items()} for name, row in results.items()})
        )
    else:
        for group, members in GROUPS.items():
            if part := {name: row for name, row in results.items() if name in members}:
                Console(width=120).print(table(f"{group.capitalize()} kernels on {target}, CPU time", part, peer_names))
    sys.exit(any(not timing.right for row in results.values() for timing in row.values()))


if __name__ == "__main__":
    main()
