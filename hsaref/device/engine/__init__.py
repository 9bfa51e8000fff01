"""Runs a dispatch: what the two engines share, and the choice between them."""

from hsaref.device.engine.grid import Grid
from hsaref.device.gpu import Gpu

__all__ = ["Gpu", "Grid"]
