"""Plumbing for the scalar ALU.

An instruction is a function of scalar values, so it runs on plain ints while all waves agree. Its annotations
say where each argument comes from, and where each result goes. Results are cut to the register's width.
"""

import typing
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

import numpy as np

from hsaref.device.instructions.compose import Register, compose, constant, direct
from hsaref.device.instructions.operands import Reader, Writer, scalar_reader, sgpr_reader, sgpr_writer, then
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import Scalar, signed
from hsaref.device.waves.lanes import scalar as as_scalar
from hsaref.device.waves.registers import EXEC, SCC

# The next source, or as a result the destination: plain bits, a signed number, or an unsigned 64-bit one.
Bits = Annotated[Any, "bits"]
Signed = Annotated[Any, "signed"]
Unsigned64 = Annotated[Any, "unsigned"]
# What the destination held before.
Old = Annotated[Any, "old"]
# The width of the first source, in bits.
Width = Annotated[int, "width"]
Scc = Annotated[Any, "scc"]
Exec = Annotated[Any, "exec"]
# A result that also sets SCC to whether it is non-zero.
Tested = Annotated[Any, "tested"]

Function = TypeVar("Function", bound=Callable[..., Any])

# For each instruction, the kinds of its parameters and of its results.
SIGNATURES: dict[str, tuple[list[str], list[str]]] = {}


def choose(condition: Scalar, chosen: Scalar, other: Scalar) -> Scalar:
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, other)
    return chosen if condition else other


def _unsigned64(value: Scalar) -> Any:
    return np.uint64(value % (1 << 64)) if type(value) is int else value.view(np.uint64)


def _sign_extended(word: Scalar) -> Scalar:
    return (word ^ 0x8000_0000) - 0x8000_0000


def _readers(site: Site, parameters: list[str]) -> list[Reader]:
    operands = site.operands
    sources = [operands[role] for role in ("src0", "src1") if role in operands]
    width = 32 * (sources or [operands["sdst"]])[0].dwords
    remaining = [(scalar_reader(operand), 32 * operand.dwords) for operand in sources]
    if "simm16" in site.fields:  # SOPK: the register, where it is an input, then the immediate
        immediate = site.fields["simm16"]
        if not site.instruction.name.endswith("_u32"):
            immediate = signed(immediate, 16) & 0xFFFF_FFFF
        remaining = [(scalar_reader(operands["sdst"]), 32), (constant(immediate), 32)]
        remaining = remaining[-sum(kind in ("bits", "signed") for kind in parameters) :]

    readers: list[Reader] = []
    for kind in parameters:
        if kind == "scc":
            readers.append(sgpr_reader(SCC))
        elif kind == "exec":
            readers.append(sgpr_reader(EXEC, 2))
        elif kind == "old":
            readers.append(scalar_reader(operands["sdst"]))
        elif kind == "width":
            readers.append(constant(width))
        else:
            read, bits = remaining.pop(0)
            if kind == "signed" and bits == 32:
                read = then(read, _sign_extended)
            readers.append(then(read, _unsigned64) if kind == "unsigned" else read)
    return readers


def _write_scc(batch: Batch, value: Any) -> None:
    batch.s[SCC] = 1 if value is True else 0 if value is False else as_scalar(value)


def _writer(site: Site, kind: str) -> Writer:
    if kind == "scc":
        return direct(_write_scc, Register(SCC))
    slot, dwords = (EXEC, 2) if kind == "exec" else (site.operands["sdst"].index, site.operands["sdst"].dwords)
    write = sgpr_writer(slot, dwords)
    mask = (1 << 32 * dwords) - 1

    def write_tested(batch: Batch, value: Any) -> None:
        if type(value) is not int:
            value = as_scalar(value)
        write(batch, value)
        if type(value) is int:
            batch.s[SCC] = 1 if value & mask else 0
        else:
            batch.s[SCC] = (value & mask if dwords == 1 else value).astype(bool).astype(np.int64)

    return write_tested if kind == "tested" else write


def signature(function: Callable[..., Any]) -> tuple[list[Any], list[Any]]:
    """What the annotations of a function's parameters, and of its results, carry."""
    *parameters, result = function.__annotations__.values()
    results = [result] if hasattr(result, "__metadata__") else typing.get_args(result)
    return [hint.__metadata__[0] for hint in parameters], [hint.__metadata__[0] for hint in results]


def _bind(function: Callable[..., Any], site: Site) -> Step:
    parameters, results = SIGNATURES[site.instruction.name]
    return compose(function, _readers(site, parameters), [_writer(site, kind) for kind in results])


def scalar(*names: str) -> Callable[[Function], Function]:
    """Define scalar instructions. A name that starts with `_` is a suffix to the function's own."""

    def decorate(function: Function) -> Function:
        for name in names or (function.__name__,):
            whole_name = function.__name__ + name if name.startswith("_") else name
            SIGNATURES[whole_name] = signature(function)
            define(whole_name, partial(_bind, function))
        return function

    return decorate
