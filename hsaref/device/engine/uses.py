"""Which registers an instruction may read, and which it is sure to overwrite.

A set of registers is an int with a bit for each vector slot, and above those a bit for each scalar slot.
What is not known here counts as read, in all lanes, and not as overwritten.
"""

from typing import NamedTuple

from hsaref.device.engine.waits import VECTOR_MEMORY, result_role
from hsaref.device.instructions.operands import is_vector_register, vector_slot
from hsaref.device.instructions.scalar import SIGNATURES
from hsaref.device.instructions.vector import OPERATIONS, SOURCES
from hsaref.device.instructions.vector_types import Type
from hsaref.device.waves.registers import FIRST_SCALAR_BIT, FLAT_SCRATCH, SCC, VCC
from hsaref.isa import Encoding, Instruction, Kind, Operand

VECTORS = (1 << FIRST_SCALAR_BIT) - 1
_SCC, _VCC = 1 << FIRST_SCALAR_BIT + SCC, 3 << FIRST_SCALAR_BIT + VCC
# The scalar registers that instructions read without naming them, such as M0 and EXEC, always count as live.
ALWAYS_LIVE = -1 << FIRST_SCALAR_BIT + FLAT_SCRATCH & ~(_SCC | _VCC)

_PLAIN_DS = ("ds_read", "ds_write", "ds_add", "ds_min", "ds_max", "ds_and", "ds_or", "ds_cmpst", "ds_bpermute")
# Scalar instructions, beside those of the ALU, that read no register but those they name.
_NOTHING_UNNAMED = ("s_waitcnt", "s_nop", "s_barrier", "s_branch", "s_cbranch_exec", "s_endpgm", "s_load_")


class Uses(NamedTuple):
    reads: int
    # Those of `reads` whose inactive lanes it may read too.
    reads_idle: int
    overwrites: int


def registers(operand: Operand) -> int:
    if is_vector_register(operand):
        return (1 << operand.dwords) - 1 << vector_slot(operand)
    return (1 << operand.dwords) - 1 << FIRST_SCALAR_BIT + operand.index if operand.kind is Kind.SGPR else 0


def _vector_results(instruction: Instruction) -> list[str] | None:
    """The roles that it overwrites. None if it is no plain instruction, in which each lane keeps to itself."""
    name, operands = instruction.name, instruction.operands
    if instruction.encoding in VECTOR_MEMORY or (name.startswith(_PLAIN_DS) and "_tr_" not in name):
        is_whole_load = ("_load_" in name or name.startswith("ds_read")) and "d16" not in name and "format" not in name
        role = result_role(instruction)
        return [role] if role and is_whole_load and not instruction.fields.get("lds") else []
    operation = OPERATIONS.get(name) or OPERATIONS.get(name.replace("v_pk_", "v_"))
    if operation is None:
        return None
    parameters, results = operation.types()
    sources = sum(kind not in ("vcc", "mode", "fields") for kind in parameters)
    accumulates = sources > sum(role in operands for role in SOURCES)
    is_narrow = isinstance(results[0], Type) and results[0].dtype.itemsize == 2 and name in OPERATIONS
    return ["sdst"] if accumulates or is_narrow or instruction.dpp or instruction.sdwa else ["sdst", "vdst"]


def uses(instruction: Instruction) -> Uses:
    name, operands = instruction.name, instruction.operands
    reads, overwrites, is_plain = 0, 0, True
    if name in SIGNATURES:
        parameters, results = SIGNATURES[name]
        reads = _SCC if "scc" in parameters else 0
        overwrites = _SCC if "scc" in results or "tested" in results else 0
        roles = [] if "old" in parameters or instruction.encoding is Encoding.SOPK else ["sdst"]
    elif name.startswith(_NOTHING_UNNAMED):
        roles = ["sdata"]
    elif name.startswith(("s_cbranch_scc", "s_cbranch_vcc")):
        reads, roles = _SCC if "scc" in name else _VCC, []
    elif (results_of_lanes := _vector_results(instruction)) is not None:
        reads, roles = _VCC if name.startswith("v_div_fmas") else 0, results_of_lanes
    else:
        reads, roles, is_plain = _SCC | _VCC, [], False

    for role, operand in operands.items():
        if role in roles:
            overwrites |= registers(operand)
        else:
            reads |= _SCC | _VCC if operand.kind is Kind.SPECIAL else registers(operand)
    return Uses(reads, 0 if is_plain else reads & VECTORS, overwrites)
