"""What each instruction does, written once under its name in the manual.

Importing a module of instructions enters them in the table. Operands, modifiers and EXEC are plumbing, which
`scalar.py`, `vector.py` and `packed.py` put around an instruction's few lines.
"""

from hsaref.device.instructions import (  # noqa: F401
    buffer,
    buffer_formats,
    compare,
    control,
    conversions,
    cross_lane,
    cube,
    division,
    dot_products,
    extremes,
    flat,
    floating,
    hardware_registers,
    indexing,
    integer,
    lds,
    lds_atomics,
    matrix,
    mixed,
    scalar_alu,
    scalar_memory,
    small_float_conversions,
    transcendental,
    video,
    wave_sync,
)
from hsaref.device.instructions.table import SEMANTICS, Site, Step

__all__ = ["SEMANTICS", "Site", "Step"]
