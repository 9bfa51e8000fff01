"""The least, the greatest and the middle one of some floats. -0 counts as less than +0."""

from hsaref.device.instructions.float_bits import is_nan, is_signalling, quieted, sign_bit
from hsaref.device.instructions.packed import packed, packed_only
from hsaref.device.instructions.types import F16, F32, F64, T, WaveMode
from hsaref.device.instructions.vector import vector
from hsaref.device.vocabulary.mode import Mode
from hsaref.device.vocabulary.values import Value, select, signed


def is_less(a: Value, b: Value) -> Value:
    """Of two floats that are no NaNs. With the magnitudes of negative ones inverted, floats compare as integers do."""
    a, b = (signed(each) ^ ((signed(each) >> (8 * each.itemsize - 1)) & (sign_bit(each) - 1)) for each in (a, b))
    return a < b


def _number_over_nan(mode: Mode, a: Value, b: Value, takes_b: Value) -> Value:
    """A NaN gives way to the other source, except a signalling one in IEEE mode."""
    result = select(is_nan(a) | (takes_b & ~is_nan(b)), b, a)
    if not mode & Mode.IEEE:
        return result
    return select(is_signalling(a), quieted(a), select(is_signalling(b), quieted(b), result))


@vector(over=(F16, F32, F64), chooses_nans=True)
def v_min(a: T, b: T, mode: WaveMode) -> T:
    return _number_over_nan(mode, a, b, is_less(b, a))


@vector(over=(F16, F32, F64), chooses_nans=True)
def v_max(a: T, b: T, mode: WaveMode) -> T:
    return _number_over_nan(mode, a, b, is_less(a, b))


@vector(over=(F16, F32), chooses_nans=True)
def v_min3(a: T, b: T, c: T, mode: WaveMode) -> T:
    return v_min(v_min(a, b, mode), c, mode)


@vector(over=(F16, F32), chooses_nans=True)
def v_max3(a: T, b: T, c: T, mode: WaveMode) -> T:
    return v_max(v_max(a, b, mode), c, mode)


def _lesser(a: Value, b: Value) -> Value:
    return select(is_less(b, a), b, a)


def _greater(a: Value, b: Value) -> Value:
    return select(is_less(a, b), b, a)


@vector(over=(F16, F32), chooses_nans=True)
def v_med3(a: T, b: T, c: T, mode: WaveMode) -> T:
    middle = _greater(_lesser(a, b), _lesser(_greater(a, b), c))
    return select(is_nan(a) | is_nan(b) | is_nan(c), v_min3(a, b, c, mode), middle)


def _unless_nan(result: Value, *sources: Value) -> Value:
    for source in reversed(sources):
        result = select(is_nan(source), quieted(source), result)
    return result


@vector(over=(F32,), chooses_nans=True)
@packed_only("v_pk_minimum3_f16", F16, chooses_nans=True)
def v_minimum3(a: T, b: T, c: T) -> T:
    """IEEE 754-2019's minimum: any NaN is passed on."""
    return _unless_nan(_lesser(_lesser(a, b), c), a, b, c)


@vector(over=(F32,), chooses_nans=True)
@packed_only("v_pk_maximum3_f16", F16, chooses_nans=True)
def v_maximum3(a: T, b: T, c: T) -> T:
    return _unless_nan(_greater(_greater(a, b), c), a, b, c)


packed("v_min_f16", "v_max_f16")
