import signal

import pytest

_PASSED = "hsaref/passed"


def pytest_addoption(parser):
    parser.addoption(
        "--not-passed",
        action="store_true",
        help="leave out the tests that passed in the last run, to run those that lacked an outside tool",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--not-passed", False):
        passed = set(config.cache.get(_PASSED, []))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if hasattr(config, "cache") and not hasattr(config, "workerinput"):
        config.cache.set(_PASSED, [report.nodeid for report in terminalreporter.stats.get("passed", [])])


@pytest.fixture(scope="session", autouse=True)
def _usual_ctrl_c():
    """A shell's background jobs ignore Ctrl-C, and so would the tests of it and the processes that they start."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
