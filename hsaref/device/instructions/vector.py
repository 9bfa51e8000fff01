"""Plumbing for the vector ALU.

An instruction is a function of vector values, annotated with the types in `vector_types.py`. Its parameters take
the sources in order; one more takes the old destination, to accumulate. It must not change its arguments, and
sees garbage in the inactive lanes. A float result may be wider than its type, and is then rounded as MODE says.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from hsaref.device.instructions import modifiers
from hsaref.device.instructions.compose import compose, constant
from hsaref.device.instructions.dpp import Dpp
from hsaref.device.instructions.modifiers import DWORD, UNUSED_PAD, UNUSED_PRESERVE, WORD_0, WORD_1, Change
from hsaref.device.instructions.operands import (
    Reader,
    Writer,
    as_vector,
    before,
    flags_reader,
    is_constant,
    is_vector_register,
    linear_reader,
    scalar_reader,
    then,
    vector_reader,
    vector_slot,
    vgpr_reader,
    vgpr_writer,
)
from hsaref.device.instructions.scalar import Function, signature
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.instructions.vector_types import Type
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import UNSIGNED, WAVE_SIZE, Vector, unpack
from hsaref.device.waves.linear import LinearPair
from hsaref.device.waves.masks import LaneMask
from hsaref.device.waves.registers import EXEC, VCC, Pair
from hsaref.isa import Encoding, Kind, Operand
from hsaref.isa.operands import constant_bits

SOURCES = ("src0", "src1", "src2")
_DESTINATION = 3  # its bit in op_sel
_FEW_WAVES, _MANY_LANES = 16, 0.65


class Operation(NamedTuple):
    function: Callable[..., Any]
    # What `T` stands for.
    each: Type | None = None
    # True: it flushes denormals whatever MODE says. False: it never does. None: as MODE says.
    flushes: bool | None = None
    # Its sources keep their denormals, whatever becomes of the result's.
    reads_denormals: bool = False
    # Whether a 16-bit result leaves the other half of its register alone. None: only if it takes op_sel.
    keeps_half: bool | None = None
    # It takes so much longer than an add that it pays to leave out the inactive lanes. All its sources are vectors.
    is_costly: bool = False
    # It saturates parts of its result, which the plumbing's clamp cannot.
    clamps_itself: bool = False
    # A compare that also writes its mask to EXEC.
    sets_exec: bool = False
    # Takes the function's place, with the direction as a first argument, where MODE doesn't round to nearest.
    directed: Callable[..., Any] | None = None

    def types(self) -> tuple[list[Any], list[Any]]:
        return _types(self.function, self.each)

    def flushes_inputs(self, site: Site, kind: Type) -> bool:
        by_mode = site.mode.flushes_inputs(kind.dtype.itemsize) and not self.reads_denormals
        return kind.is_float and (by_mode if self.flushes is None else self.flushes)

    def flushes_results(self, site: Site, kind: Type) -> bool:
        by_mode = site.mode.flushes_results(kind.dtype.itemsize)
        return kind.is_float and (by_mode if self.flushes is None else self.flushes)


OPERATIONS: dict[str, Operation] = {}


def _shift_type(result: Any) -> Type:
    dtype = result.dtype
    return Type("shift", UNSIGNED[min(dtype.itemsize, 4)], lambda count: (count & 8 * dtype.itemsize - 1).astype(dtype))


@lru_cache(maxsize=2048)
def _types(function: Callable[..., Any], each: Type | None) -> tuple[list[Any], list[Any]]:
    parameters, results = ([each if kind == "each" else kind for kind in part] for part in signature(function))
    return [_shift_type(results[0]) if kind == "shift" else kind for kind in parameters], results


def changed_reader(operand: Operand, dtype: np.dtype[Any], changes: list[Change], dpp: Dpp | None = None) -> Reader:
    """An operand's bits, as `dtype`, after some changes. For a constant they are made once."""
    if is_constant(operand):
        raw = operand.value
        if operand.kind is Kind.CONSTANT and operand.type[1:] == "16":  # a select can reach its high half
            raw = constant_bits(operand.index, operand.type + "x2")
        return constant(np.asarray(modifiers.chain(changes)(as_vector(raw, dtype))))
    read = vector_reader(operand, dtype)
    if dpp:
        read = dpp.reader(read)
    return then(read, modifiers.chain(changes)) if changes else read


def _address_reader(operand: Operand) -> Reader:
    slot, as_linear, as_array = vector_slot(operand), linear_reader(operand), vector_reader(operand, UNSIGNED[8])

    def read(batch: Batch) -> Any:
        """What is the same in all lanes of a wave is quickly worked out."""
        low = batch.v[slot]
        shape = (WAVE_SIZE,) if type(low) is LinearPair else low.value.shape if isinstance(low, Pair) else low.shape
        return as_linear(batch) if shape[-1:] == (WAVE_SIZE,) else as_array(batch)

    return read


def _source(site: Site, operation: Operation, role: str, kind: Type, dpp: Dpp | None) -> Reader:
    operand, fields = site.operands[role], site.fields
    if kind.is_linear and is_vector_register(operand):
        return _address_reader(operand)
    select = fields.get(f"{role}_sel", DWORD)
    if select == DWORD and kind.dtype.itemsize == 2:
        position = SOURCES.index(role) if role in SOURCES else _DESTINATION
        select = WORD_1 if fields.get("op_sel", 0) >> position & 1 else WORD_0
    changes: list[Change] = [] if select == DWORD else [modifiers.extract(select, operand.sext, kind.dtype)]
    if operand.abs:
        changes.append(modifiers.absolute)
    if operand.neg:
        changes.append(modifiers.negated)
    if operation.flushes_inputs(site, kind):
        changes.append(modifiers.flushed)
    if kind.prepare:
        changes.append(kind.prepare)
    dtype = kind.dtype if select == DWORD else UNSIGNED[4]
    return changed_reader(operand, dtype, changes, dpp if role == "src0" else None)


def implicit_reader(site: Site, kind: object) -> Reader | None:
    """For the parameters that take no source."""
    if kind == "vcc":
        return flags_reader(VCC)
    if kind in ("mode", "fields"):
        return constant(site.mode if kind == "mode" else site.fields)
    return None


def _mask_reader(operand: Operand) -> Reader:
    is_plain = operand.kind is Kind.SGPR and operand.index != EXEC
    return flags_reader(operand.index) if is_plain else then(scalar_reader(operand), unpack)


def _readers(site: Site, operation: Operation, parameters: list[Any], dpp: Dpp | None) -> list[Reader]:
    roles = iter([role for role in (*SOURCES, "vdst") if role in site.operands])
    readers = []
    for kind in parameters:
        if isinstance(kind, Type):
            readers.append(_source(site, operation, next(roles), kind, dpp))
        else:
            readers.append(implicit_reader(site, kind) or _mask_reader(site.operands[next(roles)]))
    return readers


def _mask_writer(site: Site, operation: Operation, dpp: Dpp | None) -> Writer:
    slot = site.operands["sdst"].index

    def write_mask(batch: Batch, flags: Any) -> None:
        mask = LaneMask(slot, flags, batch.exec)
        if dpp:
            mask = LaneMask(slot, mask.flags & dpp.enabled(batch), batch.exec)
        if slot != EXEC:
            batch.s[slot] = batch.s[slot + 1] = mask
        if slot == EXEC or operation.sets_exec:
            batch.set_exec(mask.value)

    return write_mask


def _placement(site: Site, operation: Operation, kind: Type) -> tuple[int, int]:
    """Which part of the register takes the result, and what becomes of the rest."""
    fields = site.fields
    if fields.get("dst_sel", DWORD) != DWORD:
        return fields["dst_sel"], fields["dst_unused"]
    if kind.dtype.itemsize != 2:
        return DWORD, UNUSED_PAD
    if fields.get("op_sel", 0) >> _DESTINATION & 1:
        return WORD_1, UNUSED_PRESERVE
    keeps_half = operation.keeps_half
    if keeps_half is None:
        keeps_half = site.instruction.opcode.encoding is Encoding.VOP3 and "legacy" not in site.instruction.name
    return WORD_0, UNUSED_PRESERVE if keeps_half else UNUSED_PAD


def _result_writer(site: Site, operation: Operation, kind: Type, dpp: Dpp | None) -> Writer:
    slot = vector_slot(site.operands["vdst"])
    select, unused = _placement(site, operation, kind)
    held_as = kind.dtype if select == DWORD else UNSIGNED[4]
    write_register, read_old = vgpr_writer(slot, held_as), vgpr_reader(slot, held_as)
    if dpp:
        write_register = dpp.writer(write_register, read_old)

    def write_part(batch: Batch, value: Vector) -> None:
        value = value.astype(kind.dtype, copy=False)
        write_register(batch, modifiers.insert(value, select, unused, lambda: read_old(batch)))

    write = write_register if select == DWORD else write_part
    if kind.is_float:
        changes = modifiers.float_result_changes(site, kind.dtype, operation.flushes_results(site, kind))
        if changes:
            write = before(modifiers.chain(changes), write)
    return write


def clamped_function(site: Site, operation: Operation, parameters: list[Any], result: Any) -> Callable[..., Any]:
    """The operation's function, made to round as MODE says, or to saturate if it is integer arithmetic with clamp."""
    if operation.directed and (rounding := site.mode.rounding(result.dtype.itemsize)):
        return partial(operation.directed, rounding)
    # SDWA has the bit for every opcode, but only those that take it in their other encodings can saturate.
    can_saturate = "clamp" in site.instruction.opcode.modifiers[site.processor.name] and not operation.clamps_itself
    is_clamped = site.fields.get("clamp") and can_saturate
    if not is_clamped or any(isinstance(kind, Type) and kind.is_float for kind in (result, *parameters)):
        return operation.function
    return modifiers.saturating(operation.function, result.dtype) if isinstance(result, Type) else operation.function


def _in_active_lanes(function: Callable[..., Any], batch: Batch, *sources: Vector) -> Vector:
    """Where many lanes are off, compute only the others, packed into as few waves as they fill."""
    if batch.size < _FEW_WAVES or batch.active_share > _MANY_LANES:
        return function(*sources)
    if batch.is_idle:  # no lane keeps the result, and `function` takes no empty arrays
        return sources[0]
    lanes = batch.numbers(batch.active_lanes)
    lanes = np.concatenate([lanes, lanes[-1:].repeat(-len(lanes) % WAVE_SIZE)]).reshape(-1, WAVE_SIZE)
    values = function(*(batch.pick(source, lanes) for source in sources))
    result = np.zeros(batch.shape, values.dtype)
    result.reshape(-1)[lanes] = values
    return result


def bind(operation: Operation, site: Site) -> Step:
    parameters, results = operation.types()
    dpp = Dpp(site.fields) if site.instruction.dpp else None
    writers = [
        _mask_writer(site, operation, dpp) if kind == "mask" else _result_writer(site, operation, kind, dpp)
        for kind in results
    ]
    function = clamped_function(site, operation, parameters, results[0])
    readers = _readers(site, operation, parameters, dpp)
    if operation.is_costly:
        return compose(partial(_in_active_lanes, function), [lambda batch: batch, *readers], writers)
    return compose(function, readers, writers)


def vector(
    *names: str, over: Sequence[Any] = (), approximate: bool = False, **options: Any
) -> Callable[[Function], Function]:
    """Define vector instructions, by default under the function's name. `options` are those of `Operation`.

    With `over`, there is one for each type, whose name goes where a name has `{}`, by default at the end.
    """

    def decorate(function: Function) -> Function:
        for each in [hint.__metadata__[0] for hint in over] or [None]:
            operation = Operation(function, each, **options)
            for pattern in names or (function.__name__ + ("_{}" if each else ""),):
                name = pattern.format(each.name) if each else pattern
                OPERATIONS[name] = operation
                define(name, partial(bind, operation), approximate=approximate)
        return function

    return decorate
