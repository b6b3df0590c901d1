import defect_scenes
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from cosparse import denoise
from cosparse.defects.stripes import _residual_of_smoothing, remove_stripes

CLEAN = defect_scenes.sinogram(np.random.default_rng(0), 180, 300)
NOISY = CLEAN + np.random.default_rng(1).normal(0, 0.004, CLEAN.shape)


def stripes(kind, seed=2):
    return defect_scenes.stripes(np.random.default_rng(seed), CLEAN, kind)


def left_of(added, result, axis=0):
    """The share of the stripes' amplitude that a result still has."""
    return np.nanstd(gaussian_filter1d(result - CLEAN, 5, axis)) / np.std(added)


@pytest.mark.parametrize(
    ("kind", "most"),
    [("offsets", 0.1), ("gains", 0.1), ("wide", 0.2), ("dead", 0.1), ("partial", 0.1), ("dense", 0.45)],
)
def test_they_go(kind, most):
    """Some of the wide ones lie on the edge of the body, where part of them stays."""
    added = [stripes(kind, seed) for seed in range(6)]
    assert np.mean([left_of(each, denoise(NOISY + each, stripes=0, quality="fast")) for each in added]) < most


@pytest.mark.parametrize("is_centred", [False, True])
def test_a_sinogram_without_any_is_hardly_changed(is_centred):
    clean = defect_scenes.sinogram(np.random.default_rng(0), 180, 300, is_centred)
    plane = (noisy := clean + NOISY - CLEAN).copy()
    remove_stripes(plane, 0, 1)
    assert np.std(plane - noisy) < 0.3 * 0.004


def test_the_axis_may_be_any_or_a_name():
    striped = NOISY + stripes("offsets")
    result = denoise(xr.DataArray(striped.T, dims=("pixel", "angle")), stripes="angle", quality="fast")
    assert left_of(striped - NOISY, result.values.T) < 0.1


def test_each_slice_of_projections_has_its_own():
    added = np.stack([np.roll(stripes("offsets"), 17 * row, 1) for row in range(6)], axis=1)
    projections = CLEAN[:, None] + added + np.random.default_rng(1).normal(0, 0.004, added.shape)
    assert left_of(added, denoise(projections, stripes=0, quality="fast")[:, 3]) < 0.1


def test_blocks_and_gaps():
    striped = NOISY + (added := stripes("offsets"))
    striped[50:60, 100:130] = np.nan
    result = denoise(striped, stripes=0, memory="2.5MB", quality="fast")
    assert np.array_equal(np.isnan(result), np.isnan(striped))
    assert left_of(added, result) < 0.12


def test_intensities_stay_positive():
    speckle = (CLEAN + stripes("gains")) * np.random.default_rng(0).gamma(1, 1, CLEAN.shape)
    remove_stripes(speckle, 0, 1)
    assert speckle.min() >= 0


def test_the_smoother_matches_its_formula():
    rng = np.random.default_rng(0)
    profile, variances, bends = rng.uniform(0.1, 1, (3, 1, 1, 20))
    second, noise = np.diff(np.eye(20), 2, axis=0), np.diag(variances.ravel())
    system = np.diag(bends.ravel()[1:-1]) + second @ noise @ second.T
    expected = noise @ second.T @ np.linalg.solve(system, second @ profile.ravel())
    np.testing.assert_allclose(_residual_of_smoothing(profile, variances, bends).ravel(), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::cosparse.ResultWarning")
@settings(max_examples=25)
@given(st.integers(2, 40), st.integers(2, 40), st.sampled_from([0, 1e-18, 1, 1e18]), st.booleans())
def test_any_shape_and_scale(length, lines, scale, is_positive):
    values = (scale * (NOISY - 0.9 * (not is_positive))[:length, :lines]).astype(np.float32)
    result = denoise(values, stripes=0, quality="fast")
    assert np.abs(result - values).max() <= 0.05 * scale


@pytest.mark.parametrize(("shape", "axis"), [((100,), 0), ((30, 30, 3), 2), ((30, 30), 2)])
def test_a_bad_axis(shape, axis):
    with pytest.raises(ValueError, match="stripes"):
        denoise(np.zeros(shape), stripes=axis)
