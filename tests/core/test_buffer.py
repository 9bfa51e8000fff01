import gc
import operator
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hsaref
from tests.core.support import kernel, raises

RECORD = np.dtype([("a", "u1"), ("b", "f8")], align=True)
ARRAYS = {
    "matrix": np.arange(12, dtype="f4").reshape(3, 4),
    "transposed": np.arange(12, dtype="i2").reshape(3, 4).T,
    "strided": np.arange(20)[::-3],
    "broadcast": np.broadcast_to(np.float16(2), (2, 5)),
    "scalar": np.array(7, "u8"),
    "empty": np.empty((0, 3), "f8"),
    "bool": np.array([True, False]),
    "complex": np.array([1 + 2j], "c8"),
    "bfloat16": np.array([1.5, -2], ml_dtypes.bfloat16),
    "fp8": np.array([0.5, 3], ml_dtypes.float8_e4m3fnuz),
    "records": np.array([(1, 2.5), (3, 4.5)], RECORD),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_an_array_comes_back_as_it_went(runtime, gpu, array):
    shared = runtime.fine_grained_pool.array(array)
    for back in (gpu.to_device(array).numpy(), np.asarray(shared), shared.view()):
        assert (back.dtype, back.shape) == (array.dtype, array.shape)
        assert (back == array).all()


def test_big_endian_data_is_swapped_for_the_gpu(gpu):
    assert bytes(gpu.to_device(np.array([1], ">u4"))) == b"\1\0\0\0"


def test_another_dtype_reinterprets_the_last_axis(gpu):
    buffer = gpu.to_device(np.ones((2, 2), "f4"))
    assert buffer.numpy("u4").tolist() == [[0x3F800000] * 2] * 2
    assert buffer.numpy("bfloat16").tolist() == [[0, 1, 0, 1]] * 2
    assert buffer.reshape(-1, 1).shape == (4, 1)
    with raises("INVALID_ARGUMENT", "16 bytes"):
        buffer.reshape(3)
    with raises("INVALID_ARGUMENT", "3 bytes"):
        gpu.allocate(3).numpy("u2")


def test_slices_share_memory(gpu):
    buffer = gpu.zeros((4, 2), "i4")
    buffer[1:3] = [5, 6]
    buffer[-1][0] = 9
    assert buffer.numpy().tolist() == [[0, 0], [5, 6], [5, 6], [9, 0]]
    assert buffer[2:].address == buffer.address + 16
    assert buffer[1][1] == 6
    assert buffer[7:].shape == (0, 2)
    assert [row.shape for row in buffer] == [(2,)] * 4


CUBE = np.arange(60, dtype="i2").reshape(3, 4, 5)
CONTIGUOUS = np.s_[..., -1, (1, -2), (1, slice(1, 3)), (slice(-2, None), slice(None)), (2, ...), 2:1]
SCATTERED = np.s_[::2, ::-1, (slice(None), 1), (..., -1), [2, 0, 2], CUBE % 7 == 0, CUBE < 0, None, True]


@pytest.mark.parametrize("key", [*CONTIGUOUS, *SCATTERED, (1, 2, 3), (1, ..., 2, 3)])
def test_indices_read_and_write_as_numpys_do(gpu, key):
    buffer, expected = gpu.to_device(CUBE), CUBE.copy()
    np.testing.assert_array_equal(np.asarray(buffer[key]), CUBE[key], strict=True)
    for values in (-np.arange(CUBE[key].size).reshape(CUBE[key].shape), 99):
        buffer[key] = expected[key] = values
        np.testing.assert_array_equal(buffer.numpy(), expected)


def test_only_a_contiguous_part_can_be_written_through(gpu):
    buffer = gpu.to_device(CUBE)
    assert all(isinstance(buffer[key], hsaref.Buffer) for key in CONTIGUOUS)
    assert not any(buffer[key].flags.writeable for key in SCATTERED)


BOUND = st.none() | st.integers(-6, 6)
INDEX = st.one_of(
    st.integers(-4, 3),
    st.builds(slice, BOUND, BOUND, st.sampled_from([None, 2, -1, -3, 10**30])),
    st.sampled_from([None, ..., True, False, [], np.array(1), np.array([2, 0], "u1"), [[0], [-1]], [1, -2], [2]]),
    st.sampled_from([(3,), (4,), (5,), (3, 4), (4, 5), (3, 4, 5)]).map(lambda shape: np.resize(CUBE % 7 < 2, shape)),
)


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.lists(INDEX, max_size=4).map(tuple), st.sampled_from([(7, 0), (1000, 64)]))
def test_any_mix_of_indices_agrees_with_numpy(key, limits):
    with hsaref.open("sim") as runtime, pytest.MonkeyPatch.context() as patch:
        for name, value in zip(("CHUNK", "FEW_RUNS", "WINDOW"), (*limits, 32), strict=True):
            patch.setattr(f"hsaref.core.selection.{name}", value)
        buffer, expected = runtime.gpus[0].to_device(CUBE), CUBE.copy()
        try:
            chosen = CUBE[key]
        except IndexError:
            with pytest.raises(IndexError):
                buffer[key]
            return
        np.testing.assert_array_equal(np.asarray(buffer[key]), chosen, strict=True)
        buffer[key] = expected[key] = -chosen - 1
        np.testing.assert_array_equal(buffer.numpy(), expected)


def peak_of(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_few_elements_of_a_huge_buffer_cost_little(gpu):
    buffer = gpu.empty(1 << 34, "u1")
    assert peak_of(lambda: operator.setitem(buffer, [0, -1], [7, 9])) < 1 << 20
    assert peak_of(lambda: buffer[:: 1 << 32]) < 1 << 20
    assert buffer[[-1, 0]].tolist() == [9, 7]


def test_an_index_that_takes_all_costs_little_more_than_its_result(gpu):
    size = 1 << 25
    buffer, mask = gpu.zeros(size, "u1"), np.ones(size, bool)
    for action in (lambda: buffer[::-1], lambda: buffer[mask], lambda: operator.setitem(buffer, mask, 1)):
        assert peak_of(action) < 2 * size


def test_reading_around_a_running_kernels_part_is_no_race():
    with hsaref.open("sim", checks="all") as runtime:
        gpu = runtime.gpus[0]
        buffer = gpu.to_device(np.arange(8, dtype="i4"))
        dispatch = gpu.create_queue().dispatch(kernel(gpu, "put"), 4, 4, [buffer[2:6], -1])
        assert buffer[[0, 7]].tolist() == [0, 7]
        dispatch.wait()
        assert buffer[[1, 2]].tolist() == [1, -1]


@pytest.mark.parametrize("name", "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split())  # noqa: SIM905
def test_operators_in_place_change_the_buffer(gpu, name):
    expected, other = np.array([[12, 7], [5, 9]], "f4" if name == "truediv" else "i4"), np.array([[2, 1], [3, 2]], "i2")
    buffer, apply = gpu.to_device(expected), getattr(operator, f"i{name}")
    for operand in (other, gpu.to_device(other)):
        assert apply(buffer, operand) is buffer
        np.testing.assert_array_equal(buffer.numpy(), apply(expected, other), strict=True)


def test_a_slice_changes_in_place_once(gpu):
    buffer = gpu.zeros(4, "i4")
    buffer[1:3] += 5
    buffer[3] -= 1
    with pytest.raises(TypeError):
        buffer += 0.5
    assert buffer.numpy().tolist() == [0, 5, 5, -1]


def test_a_write_to_a_copy_that_could_pass_for_the_buffer_is_refused(gpu):
    buffer = gpu.zeros(2, [("id", "i4"), ("place", "f4", 3), ("inner", [("x", "u1")])])
    copies = [
        (buffer[0], "id"),
        (buffer[0]["place"], 1),
        (buffer[0]["inner"], "x"),
        (next(iter(buffer)), "id"),
        (buffer[[0]][0], "id"),
        (buffer["id"], 0),
        (np.asarray(buffer), "id"),
        (np.ravel(buffer), "id"),
    ]
    for copy, key in copies:
        with pytest.raises(ValueError, match="read-only"):
            copy[key] = 5
    for name in ("id", "flat", "real"):
        with pytest.raises(AttributeError):
            setattr(buffer, name, 5)
    for own in (buffer.numpy(), np.array(buffer), buffer[0].copy()):
        own["id"] = 5


def test_a_field_is_written_alone(gpu):
    expected = np.zeros(3, [("tag", "u1"), ("id", "i4"), ("place", "f4", 2)])
    buffer = gpu.to_device(expected)
    for each in (buffer, expected):
        each["tag"], each["place"], each[1:2]["id"] = [1, 2, 3], [0.5, 4], 77
    assert bytes(buffer) == expected.tobytes()
    np.testing.assert_array_equal(buffer["place"], expected["place"], strict=True)
    with pytest.raises(IndexError, match="its fields are tag, id, place"):
        buffer["mass"]


@pytest.mark.parametrize("key", [4, -5, slice(None, None, 0), slice(0.5, 2), [0, 4], (0, 1), 1.0, "x"])
def test_other_indices_are_refused(gpu, key):
    with pytest.raises(IndexError) as caught:
        gpu.zeros(4)[key]
    assert isinstance(caught.value, hsaref.Error)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8", "S3"])
@pytest.mark.parametrize(("start", "stop"), [(0, 16), (1, 14), (3, 4), (5, 5)])
def test_fill_sets_just_the_slice(gpu, dtype, start, stop):
    expected = np.zeros(16, dtype)
    buffer = gpu.to_device(expected)
    buffer[start:stop].fill(123)
    expected[start:stop] = 123
    assert (buffer.numpy() == expected).all()


def test_bad_data_changes_nothing(gpu):
    buffer = gpu.to_device(np.arange(4, dtype="u1"))
    for data in ([1, 2], b"a", [256] * 4, "text", None):
        with raises("INVALID_ARGUMENT"):
            buffer.write(data)
    assert buffer.numpy().tolist() == [0, 1, 2, 3]
    with raises("INVALID_ARGUMENT", "object"):
        gpu.to_device([object()])
    with raises("INVALID_ARGUMENT"):
        gpu.empty(-1)


def test_a_view_is_in_place_and_keeps_its_memory(runtime, gpu):
    buffer = runtime.fine_grained_pool.zeros(4, "i4")
    view, address = buffer.view(), buffer.address
    view[2] = 3
    assert buffer[2] == 3
    assert view.ctypes.data == address
    del buffer
    gc.collect()
    gpu.allocate(1)
    assert runtime.memory.find(address)
    runtime.close()
    assert view.tolist() == [0, 0, 3, 0]


def test_on_real_memory_a_view_puts_off_the_free(runtime, gpu, monkeypatch):
    monkeypatch.setattr(type(runtime), "_host_memory_outlives_free", False)
    buffer = runtime.fine_grained_pool.zeros(4, "i4")
    view, address = buffer.view()[1:], buffer.address
    buffer.close()
    assert runtime.memory.find(address)
    del view
    gpu.allocate(1)
    assert not runtime.memory.find(address)


def test_device_memory_has_no_view(gpu):
    with pytest.raises(hsaref.Error, match="host cannot see"):
        gpu.zeros(1).view()


def test_a_closed_buffer_says_so(gpu):
    buffer = gpu.zeros(4)
    part = buffer[1:]
    with raises("INVALID_ALLOCATION", "slice"):
        part.close()
    buffer.close()
    buffer.close()
    with raises("INVALID_ALLOCATION", "closed"):
        part.numpy()
    assert repr(buffer).startswith("<Buffer float64[4] at 0x")
    assert repr(buffer).endswith("on GPU 0, closed>")


def test_copies_may_overlap(runtime, gpu):
    buffer = gpu.to_device(np.arange(5))
    runtime.copy(buffer[1:], buffer[:4])
    assert buffer.numpy().tolist() == [0, 0, 1, 2, 3]
    with raises("INVALID_ARGUMENT", "40 bytes to a buffer of 8"):
        runtime.copy(buffer[:1], buffer)


def test_an_asynchronous_copy_waits_and_keeps_its_source(runtime, gpu):
    gate, target = runtime.create_signal(1), runtime.gpus[1].zeros(3, "i8")
    copied = runtime.copy_async(target, gpu.to_device([1, 2, 3]), after=[gate])
    gpu.allocate(1)
    with pytest.raises(TimeoutError):
        copied.wait(timeout=0.01)
    assert not target.numpy().any()
    gate.store(0)
    copied.wait()
    assert target.numpy().tolist() == [1, 2, 3]


def test_big_endian_data_keeps_its_values(gpu):
    records = np.array([([2, 3],)], [("position", ">f4", 2)])
    assert bytes(gpu.to_device(records)) == np.array([2, 3], "<f4").tobytes()
    assert bytes(gpu.to_device(b"\0\0\0\7", ">u4")) == b"\7\0\0\0"


def test_a_buffer_is_not_read_as_big_endian(gpu):
    """It could mean the values that went in, or the bytes the other way round."""
    buffer = gpu.to_device(np.array([1], ">u4"))
    for read in (buffer.numpy, buffer.reinterpret):
        with pytest.raises(hsaref.HsaError, match="little-endian"):
            read(">u4")
    assert buffer.numpy().view(">u4")[0] == 1 << 24
