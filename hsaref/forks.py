"""What the layers share to deal with `fork`, whose child has the parent's memory but only one of its threads."""

import os
from collections.abc import Callable

SPAWN_ADVICE = 'start the child with multiprocessing.get_context("spawn")'
FORKED = (
    "the runtime was opened before this process was made by fork, and only the parent can use it: "
    f"open a runtime in the child, or {SPAWN_ADVICE}"
)

# Windows has no fork.
on_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)
