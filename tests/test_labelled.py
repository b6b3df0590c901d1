import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import cosparse

RNG = np.random.default_rng(0)
SIGMA = xr.DataArray(np.linspace(1, 9, 40)[:, None] * np.ones(48), {"y": range(40), "x": range(48)})
DATA = SIGMA * RNG.standard_normal(SIGMA.shape)


def turned(array):
    return array[::-1].T


def test_another_array_is_matched_by_its_coordinates():
    clean = cosparse.denoise(DATA, SIGMA, quality="fast")
    assert_array_equal(cosparse.denoise(DATA, turned(SIGMA), quality="fast"), clean)
    assert cosparse.psnr(clean, turned(clean), peak=1) == np.inf
    assert cosparse.diagnose(DATA, turned(DATA)).variance_removed == 0
    missing = DATA > 12
    assert_array_equal(
        cosparse.inpaint(DATA, missing=turned(missing), sigma=0, quality="fast") != DATA, missing
    )


def test_other_coordinates_are_refused():
    with pytest.raises(ValueError, match=r"sigma must have one value at each .* along 'y'"):
        cosparse.denoise(DATA, SIGMA.assign_coords(y=SIGMA.y + 1))


def test_the_projection_is_kept_and_the_packing_is_not():
    data = DATA.copy()
    data.encoding = {"grid_mapping": "crs", "dtype": "int16", "scale_factor": 0.1}
    assert cosparse.denoise(data, 0).encoding == {"grid_mapping": "crs"}
