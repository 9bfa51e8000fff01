"""Cube maps: the face that a direction (x, y, z) points at, and where on it."""

import numpy as np

from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import F32
from hsaref.device.waves.lanes import Vector, select


def _by_major_axis(x: Vector, y: Vector, z: Vector, *, if_x: Vector, if_y: Vector, if_z: Vector) -> Vector:
    x, y, z = np.abs(x), np.abs(y), np.abs(z)
    return select((z >= x) & (z >= y), if_z, select(y >= x, if_y, if_x))


@vector()
def v_cubeid_f32(x: F32, y: F32, z: F32) -> F32:
    x_side, y_side, z_side = ((axis < 0).astype(np.float32) for axis in (x, y, z))
    return _by_major_axis(x, y, z, if_x=x_side, if_y=2 + y_side, if_z=4 + z_side)


@vector()
def v_cubesc_f32(x: F32, y: F32, z: F32) -> F32:
    return _by_major_axis(x, y, z, if_x=select(x < 0, z, -z), if_y=x, if_z=select(z < 0, -x, x))


@vector()
def v_cubetc_f32(x: F32, y: F32, z: F32) -> F32:
    return _by_major_axis(x, y, z, if_x=-y, if_y=select(y < 0, -z, z), if_z=-y)


@vector()
def v_cubema_f32(x: F32, y: F32, z: F32) -> F32:
    return _by_major_axis(x, y, z, if_x=x, if_y=y, if_z=z).astype(np.float64) * 2
