import pytest

import hsaref
from conformance.instructions.harness import Bench
from hsaref.device.engine_choice import ENGINES


@pytest.fixture(params=ENGINES)
def either(request):
    """A bench for assembly on gfx942, once on each engine."""
    with hsaref.open("sim", target="gfx942", engine=request.param, timeout=60) as runtime:
        gpu = runtime.gpus[0]
        yield Bench(
            gpu, gpu.create_queue(), lambda text, language: gpu.load(hsaref.compile(text, language, gpu.target))
        )
