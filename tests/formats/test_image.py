import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from cosparse.files.reading import require_room
from cosparse.formats import Image


def image(stored, **more):
    return Image(stored.shape, stored.dtype, "X", lambda: stored, **more)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_overshoot_is_clipped_never_wrapped(dtype):
    stored = image(np.zeros(4, dtype)).holding(np.array([-1e30, 2.4, 2.6, 1e30], np.float32)).decode()
    assert stored[:3].tolist() == [np.iinfo(dtype).min, 2, 3]
    assert stored[3] >= np.iinfo(dtype).max * (1 - 1e-15)


@given(
    arrays.arrays(st.sampled_from(["u1", "i2", "u2", "i4"]), 9),
    st.sampled_from([1, 45, -0.075, 1e-9]),
    st.sampled_from([0, -1024, 3e7]),
)
def test_unchanged_values_are_stored_as_they_were(stored, slope, steps):
    scaled = image(stored, scale=(slope, steps * slope), nodata=int(stored[0]))
    assert_array_equal(scaled.holding(scaled.read()).decode(), stored)


@pytest.mark.parametrize(("nodata", "expected"), [(0, [0, 1, 1, 255]), (255, [255, 0, 0, 254])])
def test_a_sample_never_becomes_missing(nodata, expected):
    values = np.ma.MaskedArray([7, -3, 0.2, 300], [1, 0, 0, 0])
    assert image(np.zeros(4, "u1"), nodata=nodata).holding(values).decode().tolist() == expected


@pytest.mark.parametrize("values", [[0, 4000], [0.1, 0.9], [-5, 100], [np.nan, 50]])
def test_a_ruinous_dtype_is_refused(values):
    with pytest.raises(ValueError, match="uint8 cannot hold"):
        image(np.zeros(2, "u1")).check_holds(np.array(values))


def test_a_huge_header_is_refused_without_decoding():
    with pytest.raises(ValueError, match=r"declares 1000000 × 1000000 × 1000 samples.*GB is free"):
        require_room([Image((10**6, 10**6, 1000), np.dtype("u2"), "ZYX", pytest.fail)])
