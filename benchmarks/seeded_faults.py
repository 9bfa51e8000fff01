"""Can the conformance suite fail? Seeds plausible faults into a copy of the simulator, one at a time.

python -m benchmarks.seeded_faults [WORD ...]     # all faults, or those with one of the words in their names
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
TESTS_FAILED = 1


class Fault(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str
    # The tests to try first. That only saves time: if they pass, the rest of the suite is run.
    first: str


PROCESSOR, LOADER, PACKETS = "device/processor.py", "sim/executable.py", "abi/packets.py"
FAULTS = [
    Fault("barrier bit ignored", PROCESSOR, "return Reason.BARRIER_BIT", "pass", "ordering"),
    Fault("signal decremented twice", "sim/queue.py", "signal.value -= 1", "signal.value -= 2", "dispatch"),
    Fault("completion stores zero", "sim/queue.py", "signal.value -= 1", "signal.value = 0", "dispatch"),
    Fault(
        "ring wraps a slot early",
        PROCESSOR,
        "packet = read_packet(self._slots, offset)",
        "packet = read_packet(self._slots, index % (self._size - 1) * PACKET_SIZE)",
        "ring",
    ),
    Fault("slot not reset", PROCESSOR, "* PACKET_SIZE] = PacketType.INVALID", "* PACKET_SIZE] += 0", "ring"),
    Fault(
        "unpublished slot is run",
        PROCESSOR,
        "self._slots[offset] == PacketType.INVALID or index",
        "index",
        "ring",
    ),
    Fault("doorbell taken back", "sim/queue.py", "if index > self._doorbell.value:", "if True:", "ring"),
    Fault("full ring overwritten", "core/ring.py", "_read_at_least > self.size:", "_read_at_least > 1e9:", "ring"),
    Fault("OR waits for all", PROCESSOR, "len(unmet) < len(barrier.unmet) if", "not unmet if", "barriers"),
    Fault("fifth dependency ignored", PACKETS, "in self.dep_signal if", "in self.dep_signal[:4] if", "barriers"),
    Fault("dependency compared in 32 bits", PACKETS, "return value == 0", "return value % 2**32 == 0", "barriers"),
    Fault("barrier-value mask ignored", PACKETS, "value & self.mask", "value", "barriers"),
    Fault("less-than includes equal", "abi/signal.py", "value < compare", "value <= compare", "signals"),
    Fault("failed CAS stores", "sim/signal.py", "value if old == expected else old", "value", "signals"),
    Fault("inactive queue runs on", "sim/queue.py", "exclusively(self.processor.stop)", "exclusively(int)", "queues"),
    Fault("queue ids reused", "sim/queue.py", "next(runtime.queue_ids)", "0", "queues"),
    Fault("copy ignores dependencies", "sim/copier.py", "if after:", "if False:", "copies"),
    Fault("fill one word short", "sim/runtime.py", "words.fill(word)", "words[:-1].fill(word)", "copies"),
    Fault("relocation not rebased", LOADER, "value += delta\n", "pass\n", "linking"),
    Fault("external's addend dropped", LOADER, "value += external.address", "value = external.address", "linking"),
    Fault("frozen executable accepts more", LOADER, "if self._frozen:", "if False:", "executables"),
    Fault(
        "target features not matched",
        "codeobject/targets.py",
        "if getattr(agent, feature) != setting",
        "if False",
        "targets",
    ),
    Fault(
        "block count includes a partial workgroup",
        "codeobject/hidden.py",
        "= whole_groups",
        "= whole_groups + bool(remainder)",
        "hidden_arguments",
    ),
    Fault(
        "partial workgroup dropped",
        "device/engine/layout.py",
        "-(-items // size) for",
        "max(1, items // size) for",
        "grids",
    ),
    Fault("workgroup y not wrapped", "device/engine/layout.py", "// size[0] % size[1]", "// size[0]", "grids"),
    Fault(
        "end time is the start time", PROCESSOR, "started.start, self.host.clock()", "(started.start,) * 2", "profiling"
    ),
    Fault("peer access never revoked", "sim/agent.py", ").gpus = gpus", ").gpus |= gpus", "two_gpus"),
]


def first_failure(copy: Path, *paths: str) -> str | None:
    command = [sys.executable, "-m", "pytest", *paths, "-x", "-q", "--tb=no", "--hsaref-timeout=10"]
    # The copy comes before any installed hsaref. Stale bytecode must not hide a change made within a second.
    environment = os.environ | {"PYTHONPATH": str(copy), "PYTHONDONTWRITEBYTECODE": "1", "PYTEST_ADDOPTS": ""}
    result = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    if not result.returncode:
        return None
    failed = re.search(r"^(?:FAILED|ERROR) conformance/(\S+)", result.stdout, re.MULTILINE)
    if result.returncode != TESTS_FAILED or not failed:
        sys.exit(f"pytest itself failed:\n{result.stdout}{result.stderr}")
    return failed[1]


def catch(copy: Path, fault: Fault) -> str | None:
    """The first test that fails with this fault in place."""
    path = copy / "hsaref" / fault.file
    source = path.read_text(encoding="utf-8")
    if fault.right not in source:
        sys.exit(f"{fault.name}: {fault.file} no longer has {fault.right!r}; bring this script up to date")
    path.write_text(source.replace(fault.right, fault.wrong), encoding="utf-8")
    try:
        return first_failure(copy, f"conformance/test_{fault.first}.py") or first_failure(copy, "conformance")
    finally:
        path.write_text(source, encoding="utf-8")


def main(words: list[str]) -> None:
    faults = [fault for fault in FAULTS if not words or any(word in fault.name for word in words)]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("hsaref", "conformance"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        if test := first_failure(copy, "conformance"):
            sys.exit(f"{test} fails with no fault seeded")
        caught = 0
        for fault in faults:
            test = catch(copy, fault)
            caught += test is not None
            print(f"{fault.name:42} {test or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(faults)} faults were caught")
    sys.exit(caught < len(faults))


if __name__ == "__main__":
    main(sys.argv[1:])
