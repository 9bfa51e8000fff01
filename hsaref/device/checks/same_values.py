"""Two writes of the same value are no race, since either order leaves the same in memory."""

import numpy as np

from hsaref.device.checks.wave_order import Numbers


def left_by_each_wave(values: Numbers, places: Numbers, waves: Numbers) -> Numbers:
    """For each lane's store to some place: the value that its wave leaves there, which is that of its last such lane.

    Lanes of one wave don't race with each other. Triton has many store one sum, which each has rounded in its own way.
    """
    order = np.lexsort((places, waves))
    is_last = np.append((np.diff(places[order]) != 0) | (np.diff(waves[order]) != 0), True)
    last = np.empty_like(order)
    last[order] = order[is_last][np.cumsum(is_last) - is_last]
    return values[last]
