"""AMD's GPUs are little-endian."""

from __future__ import annotations

from typing import Any

import numpy as np


def little_endian(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in the GPU's byte order: the very same object, if it is in that order already."""
    # isnative doesn't look into a field that is an array.
    if dtype.isnative and not dtype.names and not dtype.subdtype:
        return dtype
    swapped = dtype.newbyteorder("<")
    return dtype if swapped == dtype else swapped
