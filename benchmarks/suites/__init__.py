"""Other people's test suites, run under `hsaref exec`. Start with `python -m benchmarks.suites --help`."""
