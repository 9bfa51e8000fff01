import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import hsaref
from tests import tools
from tests.exec.support import run
from tests.tools_api.support import kernel, on_each_backend, sim


def read(path):
    """The slices, and the arrows as pairs of names, found as a viewer does: by row and time."""
    events = json.loads(Path(path).read_text())
    names = {(each["pid"], each.get("tid")): each["args"].get("name") for each in events if each["ph"] == "M"}
    slices, rows, ends = [], {}, {}
    for event in sorted((each for each in events if "ts" in each), key=lambda each: each["ts"]):
        row = event["pid"], event["tid"]
        if event["ph"] == "B":
            assert row not in rows, "two slices overlap"
            rows[row] = SimpleNamespace(**event, group=names[row[0], None], row=names[row], end=None)
            slices.append(rows[row])
        elif event["ph"] == "E":
            rows[row].end = event["ts"]
            rows.pop(row).args.update(event["args"])
        elif event["ph"] != "X":
            assert (event["ph"] == "f") == (event["id"] in ends), "an arrow points back in time"
            ends.setdefault(event["id"], []).append(rows[row].name)
    return slices, [tuple(pair) for pair in ends.values()]


def named(slices, name):
    return [each for each in slices if each.name == name]


def two_gpus(runtime, **options):
    first, second = runtime.gpus
    x = runtime.fine_grained_pool.zeros(64, "i4")
    increment, twice = kernel(first, "increment"), kernel(second, "twice")
    producer, consumer = first.create_queue(), second.create_queue()
    gate = runtime.create_signal(1)
    with hsaref.trace(runtime, "a b.json", **options):
        made = producer.dispatch(increment, 64, 64, [x], after=[gate])
        used = consumer.dispatch(twice, 64, 32, [x], after=[made])
        gate.store(0)
        used.wait()
    slices, arrows = read("a b.json")
    (one,), (two,) = named(slices, "increment"), named(slices, "twice")
    assert (one.group, one.row) == ("GPU 0", f"queue {producer.id}")
    assert (two.group, two.row) == ("GPU 1", f"queue {consumer.id}")
    assert one.ts < one.end <= two.ts < two.end
    assert (two.args["packet"], two.args["grid"], two.args["workgroup"]) == (1, [64, 1, 1], [32, 1, 1])
    assert len(named(slices, "BarrierAndPacket")) >= 2
    return arrows


@on_each_backend
def test_observed(runtime):
    assert ("increment", "BarrierAndPacket") in two_gpus(runtime)


@on_each_backend
def test_from_signals_as_on_a_physical_gpu(runtime):
    assert two_gpus(runtime, from_signals=True) == [("increment", "twice")]


@on_each_backend
def test_a_reused_signal_times_each_packet_and_a_shared_one_none(runtime):
    gpu = runtime.gpus[0]
    queue, x, done, gate = gpu.create_queue(), gpu.zeros(64, "i4"), runtime.create_signal(), runtime.create_signal(1)
    packet = queue.dispatch_packet(kernel(gpu, "increment"), 64, 64, [x], completion_signal=done)
    with hsaref.trace(runtime, "t.json", from_signals=True):
        for _ in range(3):
            done.store(1)
            queue.submit(packet)
            done.wait()
        done.store(2)
        queue.submit(hsaref.BarrierAndPacket([gate]), packet, packet)
        gate.store(0)
        done.wait()
        runtime.close()
    assert [each.args["timed"] for each in named(read("t.json")[0], "increment")] == [True] * 3 + [False] * 2


def test_copies_and_the_host_have_arrows(tmp_path):
    with sim() as runtime, hsaref.trace(runtime, tmp_path / "t.json"):
        gpu, gate = runtime.gpus[0], runtime.create_signal(1)
        x, y = gpu.zeros(64, "i4"), gpu.zeros(64, "i4")
        made = gpu.create_queue().dispatch(kernel(gpu, "increment"), 64, 64, [x], after=[gate])
        copied = runtime.copy_async(y, x, after=[made.signal])
        gate.store(0)
        copied.wait()
    assert sorted(read(tmp_path / "t.json")[1]) == [
        ("copy 256 bytes", "sees signal"),
        ("increment", "copy 256 bytes"),
        ("signal store", "BarrierAndPacket"),
    ]


def test_overlapping_unfinished_and_faulting_kernels(tmp_path):
    with sim() as runtime:
        gpu = runtime.gpus[0]
        queue, flag = gpu.create_queue(), runtime.fine_grained_pool.zeros(1, "i4")
        for_ever = kernel(gpu, "spin")

        def work():
            with hsaref.trace(runtime, tmp_path / "t.json"):
                queue.dispatch(for_ever, 1, 1, [flag])
                queue.dispatch(kernel(gpu, "increment"), 1, 1, [gpu.zeros(1, "i4")], barrier=False).wait(10)
                gpu.create_queue().dispatch(kernel(gpu, "trap"), 1, 1).wait(10)

        with pytest.raises(hsaref.KernelFault):
            work()
        queue.close()
    slices, _ = read(tmp_path / "t.json")
    assert named(slices, "spin")[0].args["unfinished"]
    assert named(slices, "increment")[0].row == "queue 0 (2)"
    assert "trap in kernel trap" in named(slices, "trap")[0].args["error"]


def test_a_name_stays_text(tmp_path):
    source = r'define amdgpu_kernel void @"a\22}],<b>\C3\A9"() { ret void }'
    with sim() as runtime, hsaref.trace(runtime, tmp_path / "t.json"):
        gpu = runtime.gpus[0]
        gpu.create_queue().dispatch(kernel(gpu, 'a"}],<b>é', source, "llvm"), 1, 1).wait()
    assert named(read(tmp_path / "t.json")[0], 'a"}],<b>é')


def test_only_a_timeline_is_overwritten(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with sim() as runtime:
        for _ in range(2):
            with hsaref.trace(runtime, tmp_path / "t.json"):
                runtime.gpus[0].create_queue().wait_idle()
        for name, words in ("notes", "is not a timeline"), (".", "not a regular file"), ("no/t.json", "cannot write"):
            with pytest.raises(hsaref.Error, match=words), hsaref.trace(runtime, tmp_path / name):
                pass
    assert (tmp_path / "notes").read_text() == "mine"
    assert len(named(read(tmp_path / "t.json")[0], "BarrierAndPacket")) == 1


def test_exec_traces_each_process_of_a_program_even_if_it_dies(tmp_path):
    script = (
        "import os, hsaref; from tests.tools_api.support import kernel\n"
        "gpu = hsaref.open('hw').gpus[0]\n"
        "gpu.create_queue().dispatch(kernel(gpu, 'twice'), 64, 64, [gpu.zeros(64, 'i4')]).wait(30); os._exit(3)"
    )
    both = 'for _ in 1 2; do "$0" -c "$1" & done; wait'
    options = {"env": {"HSAREF_ROCR": tools.rocr("rocm5")}, "cwd": Path(__file__).parents[2]}
    path = tmp_path / "t.json"
    result = run("--target", "gfx90a", "--trace", path, "--", "sh", "-c", both, sys.executable, script, **options)
    assert result.stderr == ""
    assert len({each.pid for each in named(read(path)[0], "twice") if each.end}) == 2
