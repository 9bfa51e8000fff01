"""Speed beside other ways to run a kernel without a GPU. Start with `python -m benchmarks.run --help`."""

import os

# After numpy has worked out an expected result, its idle BLAS threads spin for a while, which would count as our time.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
