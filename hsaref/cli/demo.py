"""`hsaref demo`: a first look, which needs no compiler and no GPU."""

import textwrap

import click
import numpy as np

import hsaref
from hsaref import demo
from hsaref.cli.options import engine as engine_option
from hsaref.codeobject.targets import DEFAULT_TARGET

_COUNT = 1000
_WORKGROUP = 256
_GRID = 1024
_IN_HEX = ("header", "kernel_object", "kernarg_address", "completion_signal")


@click.command("demo")
@click.option("--target", default=DEFAULT_TARGET, show_default=True, help="The GPU to simulate.")
@engine_option
def command(target: str, engine: str | None) -> None:
    """Run a kernel on a simulated GPU, then catch a bug in another."""
    _, right_source, wrong_source = demo.SOURCE.read_text(encoding="utf-8").split("\n\n")
    with hsaref.open("sim", target=target, engine=engine) as runtime:
        gpu = runtime.gpus[0]
        executable = gpu.load(demo.prebuilt(gpu.name))
        _show(f"1. This kernel's machine code runs on a simulated {gpu.target}:", right_source)
        _run_saxpy(gpu, executable.kernel("saxpy"))
        _show("2. This one writes past the end of its buffer, which a real GPU seldom notices:", wrong_source)
        _run_overrun(gpu, executable.kernel("fill"))


def _run_saxpy(gpu: hsaref.Agent, saxpy: hsaref.Kernel) -> None:
    x, y = np.arange(_COUNT, dtype="f4"), np.ones(_COUNT, "f4")
    result = gpu.to_device(y)
    dispatch = gpu.create_queue().dispatch(saxpy, _GRID, _WORKGROUP, [result, gpu.to_device(x), 2.0, _COUNT]).wait()
    fields = [f"{name:22}{value:{'#x' if name in _IN_HEX else ''}}" for name, value in dispatch.packet.fields().items()]
    _show("Its AQL packet:", "\n".join(fields))
    if not np.array_equal(result.numpy(), 2 * x + y):
        raise hsaref.Error("the simulator gave a wrong result for saxpy, which is a bug in hsaref")
    summary = np.array2string(result.numpy(), threshold=6, formatter={"float": "{:g}".format})
    _show(f"After {dispatch.instructions} wave-instructions, all {_COUNT} results equal numpy's:", summary)


def _run_overrun(gpu: hsaref.Agent, fill: hsaref.Kernel) -> None:
    try:
        gpu.create_queue().dispatch(fill, _GRID, _WORKGROUP, [gpu.zeros(_COUNT, "f4"), 1.0, _COUNT]).wait()
    except hsaref.KernelFault as fault:
        _show("The wait raises hsaref.KernelFault, as it should:", str(fault))
    else:
        raise hsaref.Error("the simulator missed a write past the end of a buffer, which is a bug in hsaref")


def _show(heading: str, text: str) -> None:
    click.secho(heading, bold=True)
    click.echo(f"\n{textwrap.indent(text.rstrip(), '    ')}\n")
