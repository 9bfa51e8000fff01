"""A virtual amdkfd driver, which puts the simulated GPU beneath AMD's real ROCr. See docs/hardware.md."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hsaref.codeobject.targets import Target


def install(target: str | Target | None = None, gpus: int = 1, **options: Any) -> None:
    """From now on, this process's ROCr finds simulated GPUs, and no real ones. Call it before ROCr starts.

    The target is by default gfx942, or gfx90a for a ROCr that is too old for that. The options are those of the
    sim backend; `compute_units`; and `host_visible_memory`, whether the host can address a GPU's memory. All can be
    changed while ROCr is shut down.
    """
    # `hsaref exec` imports this package only to start another program, and should not wait for numpy.
    from hsaref.rocr import library

    library.require_linux()
    from hsaref.kfd import installation, machine, settings

    api = library.load()
    installation.attach(api, machine.describe(machine.target_for(api.path, target), gpus, **options))
    os.environ.update(settings.for_rocr(os.environ))
