"""Ways for work to be cut short. Each gives the seconds from the event until the program has control again."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random
from typing import Any

import hsaref
from benchmarks.stress.common import Broken, code, open_runtime

# Long enough for a wait or a kernel to be well under way.
HEAD_START = 0.15
EXITS = {"return": 0, "exception": 1, "interrupt": -signal.SIGINT}


class Scene:
    """A queue that is busy with a kernel, and a copy that waits."""

    def __init__(self, backend: str, kernel: str, waves: int = 1) -> None:
        self.runtime = runtime = open_runtime(backend, timeout=60)
        self.gpu = runtime.gpus[0]
        self.program = self.gpu.load(code())
        self.flag = runtime.fine_grained_pool.zeros(1, "i4")
        self.gate = runtime.create_signal(1)
        self.queue = self.gpu.create_queue(64)
        self.copy = runtime.copy_async(self.gpu.zeros(64, "u1"), self.gpu.zeros(64, "u1"), after=[self.gate])
        self.dispatch = self.queue.dispatch(self.program.kernel(kernel), 64 * waves, 64, [self.flag])

    def fill_ring(self) -> None:
        while True:
            self.queue.submit(hsaref.BarrierAndPacket())

    def check_usable(self) -> None:
        x = self.gpu.zeros(64, "i4")
        self.gpu.create_queue().dispatch(self.program.kernel("increment"), 64, 64, [x]).wait()
        if not (x.numpy() == 1).all():
            raise Broken("a new queue does not work")


WAITS: dict[str, Callable[[Scene], object]] = {
    "a dispatch": lambda scene: scene.dispatch.wait(),
    "a signal": lambda scene: scene.gate.wait(),
    "any signal": lambda scene: scene.runtime.wait_any([(scene.gate, "==", 0), (scene.copy, "==", 0)]),
    "room in the ring": Scene.fill_ring,
}


@contextmanager
def _expecting(kind: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise Broken(f"no {kind.__name__} was raised")


def _timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def interrupt(backend: str, wait: Callable[[Scene], object]) -> float:
    """The work must still be able to finish."""
    scene, sent = Scene(backend, "spin", waves=256), []

    def press() -> None:
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    with scene.runtime:
        with _expecting(KeyboardInterrupt):
            threading.Timer(HEAD_START, press).start()
            wait(scene)
        seconds = time.monotonic() - sent[0]
        scene.flag.view()[0] = 1
        scene.gate.store(0)
        scene.queue.wait_idle()
        scene.copy.wait()
    return seconds


def interrupt_anywhere(backend: str, times: int = 150) -> float:
    """In a loop of dispatches and waits, at any point. The queue must go on working. Gives the slowest."""
    random, slowest = Random(0), 0.0
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    with open_runtime(backend, timeout=60) as runtime:
        gpu = runtime.gpus[0]
        increment, x, queue = gpu.load(code()).kernel("increment"), gpu.zeros(64, "i4"), gpu.create_queue(64)
        queue.dispatch(increment, 64, 64, [x]).wait()
        for _ in range(times):
            delay = random.uniform(0.0001, 0.002)
            due = time.monotonic() + delay
            with _expecting(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while time.monotonic() < due + 30:
                    queue.submit(hsaref.BarrierAndPacket())
                    queue.dispatch(increment, 64, 64, [x]).wait()
            slowest = max(slowest, time.monotonic() - due)
            queue.dispatch(increment, 64, 64, [x]).wait()
    return slowest


def close(backend: str, what: str) -> float:
    """Another thread is waiting for the work, and must be told."""
    scene = Scene(backend, "endless", waves=256)
    with closing(scene.runtime), ThreadPoolExecutor() as pool:
        waiting = pool.submit(scene.dispatch.wait)
        time.sleep(HEAD_START)
        with _expecting(hsaref.HsaError):
            start = time.monotonic()
            getattr(scene, what).close()
            waiting.result()
        seconds = time.monotonic() - start
        if what == "queue":
            scene.check_usable()
    return seconds


def _fail(*arguments: object) -> None:
    raise ZeroDivisionError


def failing_callback(backend: str) -> float:
    scene = Scene(backend, "spin")
    with closing(scene.runtime):
        queue = scene.gpu.create_queue(on_error=_fail)
        start = time.monotonic()
        with _expecting(hsaref.KernelFault):
            queue.dispatch(scene.program.kernel("trap"), 1, 1).wait()
        seconds = time.monotonic() - start
        scene.check_usable()
    return seconds


def failing_observer(backend: str, hook: str) -> float:
    with open_runtime(backend, timeout=60) as runtime:
        gpu = runtime.gpus[0]
        increment, x = gpu.load(code()).kernel("increment"), gpu.zeros(64, "i4")
        queue, observer = gpu.create_queue(), type("Failing", (hsaref.Observer,), {hook: _fail})()
        runtime.add_observer(observer)
        start = time.monotonic()
        with _expecting(ZeroDivisionError):
            queue.dispatch(increment, 64, 64, [x]).wait()
        seconds = time.monotonic() - start
        runtime.remove_observer(observer)
        gpu.create_queue().dispatch(increment, 64, 64, [x]).wait()
    return seconds


def leave(backend: str, how: str) -> None:
    """The whole of a program that closes nothing."""
    scene = Scene(backend, "endless", waves=256)
    while not scene.flag.view()[0]:
        time.sleep(0.01)
    print("leaving", flush=True)
    if how == "exception":
        _fail()
    if how == "interrupt":
        scene.dispatch.wait()


def exit_without_closing(backend: str, how: str) -> float:
    command = [sys.executable, "-c", f"from {__name__} import leave; leave({backend!r}, {how!r})"]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            if how == "interrupt":
                time.sleep(HEAD_START)
                process.send_signal(signal.SIGINT)
            seconds = _timed(lambda: process.wait(30))
        finally:
            process.kill()
        errors = process.communicate()[1]
    last_words = {"return": [], "exception": ["ZeroDivisionError"], "interrupt": ["KeyboardInterrupt"]}[how]
    if process.returncode != EXITS[how] or errors.splitlines()[-1:] != last_words or errors.count("Traceback") > 1:
        raise Broken(f"the program ended with status {process.returncode}, and said: {errors}")
    return seconds


def every_ending(backend: str) -> Iterator[tuple[str, float]]:
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, wait in WAITS.items():
        yield f"Ctrl-C in a wait for {name}", interrupt(backend, wait)
    yield "Ctrl-C anywhere in a loop of dispatches", interrupt_anywhere(backend)
    for what in ("queue", "runtime"):
        yield f"closing the {what} under an endless kernel", close(backend, what)
    yield "an exception in on_error", failing_callback(backend)
    for hook in ("on_packet_start", "on_instruction", "on_access", "on_dispatch_end", "on_packet_end"):
        yield f"an exception in {hook}", failing_observer(backend, hook)
    for how in EXITS:
        yield f"exit by {how}, closing nothing", exit_without_closing(backend, how)
