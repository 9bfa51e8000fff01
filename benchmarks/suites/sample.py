"""A sample of tests: drawing one, and the file that records it with its results."""

import itertools
import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.suites.suite import Suite

VERSION = 1
FAILURES = ("wrong", "finding", "refused", "crashed")
OUTCOMES = ("passed", *FAILURES, "timed out", "skipped", "not run")


@dataclass
class Result:
    outcome: str = "not run"
    # Of CPU time.
    seconds: float = 0
    # What the test printed, if it failed.
    output: str = ""


@dataclass
class Batch:
    """Tests that one process can run."""

    suite: str
    target: str
    program: str
    results: dict[str, Result] = field(default_factory=dict)


def draw(suites: Sequence[Suite], targets: Sequence[str], count: int, seed: int) -> list[Batch]:
    """About `count` tests. The suites take turns, so that a run which is cut short is still a fair sample."""
    placed = []
    for suite in suites:
        chance = random.Random(f"{seed} {suite.name}")
        wanted = max(1, round(count * suite.share / sum(each.share for each in suites)))
        # Every target gets a batch, however small the sample.
        size = min(suite.batch_size, -(-wanted // len(targets)))
        parts = [
            (program, tests[start : start + size])
            for program, tests in _pick(suite, wanted, chance).items()
            for start in range(0, len(tests), size)
        ]
        chance.shuffle(parts)
        turns = itertools.cycle(chance.sample(targets, len(targets)))
        for position, (program, tests) in enumerate(parts):
            batch = Batch(suite.name, next(turns), program, {test: Result() for test in suite.in_order(tests)})
            placed.append((position / len(parts), batch))
    return [batch for _, batch in sorted(placed, key=lambda each: each[0])]


def _pick(suite: Suite, wanted: int, chance: random.Random) -> dict[str, list[str]]:
    """By program, in no order."""
    left = [(group, list(group.tests)) for group in suite.groups() if group.tests]
    picked = defaultdict(list)
    for _ in range(wanted):
        if left := [(group, tests) for group, tests in left if tests]:
            [(group, tests)] = chance.choices(left, [group.weight for group, _ in left])
            picked[group.program].append(tests.pop(chance.randrange(len(tests))))
    return picked


def write(path: Path, batches: Sequence[Batch], packages: dict[str, str]) -> None:
    record = {"version": VERSION, "packages": packages, "batches": [asdict(batch) for batch in batches]}
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps(record, indent=1) + "\n")
    draft.replace(path)


def read(path: Path) -> tuple[list[Batch], dict[str, str]]:
    """The batches with their results, and the versions of the packages that they came from."""
    record = json.loads(path.read_text())
    if record.get("version") != VERSION:
        raise SystemExit(f"{path} is not a record of version {VERSION}")
    batches = [Batch(**batch) for batch in record["batches"]]
    for batch in batches:
        batch.results = {test: Result(**result) for test, result in batch.results.items()}
    return batches, record["packages"]


def tally(batches: Sequence[Batch]) -> dict[str, Counter[str]]:
    """How many tests of each suite had each outcome."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for batch in batches:
        counts[batch.suite].update(result.outcome for result in batch.results.values())
    return counts
