"""The annotations of vector instructions: as what each source is read, and each result written."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from hsaref.device.waves.mode import Mode


class Type(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    # Applied to a source after its modifiers; for a constant, only once.
    prepare: Callable[[Any], Any] | None = None
    # A source may arrive as a `Linear`, which has only `+` and `<<`.
    is_linear: bool = False

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"


F16 = Annotated[Any, Type("f16", np.dtype("f2"))]
F32 = Annotated[Any, Type("f32", np.dtype("f4"))]
F64 = Annotated[Any, Type("f64", np.dtype("f8"))]
U16 = Annotated[Any, Type("u16", np.dtype("u2"))]
U32 = Annotated[Any, Type("u32", np.dtype("u4"))]
U64 = Annotated[Any, Type("u64", np.dtype("u8"))]
I16 = Annotated[Any, Type("i16", np.dtype("i2"))]
I32 = Annotated[Any, Type("i32", np.dtype("i4"))]
I64 = Annotated[Any, Type("i64", np.dtype("i8"))]
B16 = Annotated[Any, Type("b16", np.dtype("u2"))]
B32 = Annotated[Any, Type("b32", np.dtype("u4"))]
B64 = Annotated[Any, Type("b64", np.dtype("u8"))]
Address = Annotated[Any, Type("b64", np.dtype("u8"), is_linear=True)]
U24 = Annotated[Any, Type("u24", np.dtype("u4"), lambda value: value & 0xFF_FFFF)]
I24 = Annotated[Any, Type("i24", np.dtype("i4"), lambda value: value << 8 >> 8)]

# Each of the types that the instruction is defined `over`.
T = Annotated[Any, "each"]
# A shift count: as many low bits of the source as the result's width needs, in the result's type.
Shift = Annotated[Any, "shift"]
# A flag for each lane, kept in a pair of scalar registers. As a result, its inactive lanes are 0.
Mask = Annotated[Any, "mask"]
# A Mask that is seldom read, and so is given as a function that works it out.
Carry = Mask
# These take no source: VCC where the instruction has no operand for it, MODE, and the encoding's fields.
Vcc = Annotated[Any, "vcc"]
WaveMode = Annotated[Mode, "mode"]
Fields = Annotated[dict[str, int], "fields"]
