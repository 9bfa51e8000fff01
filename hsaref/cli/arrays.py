"""Reading and writing .npy files.

The format has no names for the types of ml_dtypes, such as bfloat16. An array of one is stored as records whose only
field has the type's name and holds its bits. Any numpy can read that, and `array.view(dtype)` gives the numbers back.
"""

import io
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from hsaref.abi.byte_order import little_endian
from hsaref.codeobject import files

_EXTRA_TYPES = {
    name: np.dtype(kind)
    for name, kind in vars(ml_dtypes).items()
    if isinstance(kind, type) and issubclass(kind, np.generic)
}
_STORED = {name: np.dtype([(name, f"<u{dtype.itemsize}")]) for name, dtype in _EXTRA_TYPES.items()}


def read_array(path: str) -> NDArray[Any]:
    # Mapping refuses pickles, and a header that promises more than the file holds.
    mapped = np.lib.format.open_memmap(path, mode="r")
    array = np.array(mapped, little_endian(mapped.dtype), order="C")
    name = array.dtype.names[0] if array.dtype.names else ""
    return array.view(_EXTRA_TYPES[name]) if name in _STORED and array.dtype == _STORED[name] else array


def save_array(path: Path, array: NDArray[Any]) -> None:
    contents = io.BytesIO()
    np.save(contents, array.view(_STORED.get(array.dtype.name, array.dtype)), allow_pickle=False)
    files.write(path, contents.getbuffer())
