"""Runs a dispatch: each instruction across as many waves as are at it."""

from hsaref.device.engine.grid import Grid
from hsaref.device.gpu import Gpu

__all__ = ["Gpu", "Grid"]
