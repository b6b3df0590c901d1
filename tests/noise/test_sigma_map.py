import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import cosparse
from cosparse import SigmaMap, denoise, estimate_noise

CLEAN = data.camera()[:256, 100:420].astype(np.float32)
SIGMA = np.linspace(6, 24, 320, dtype=np.float32) * np.ones((256, 1), np.float32)
NOISY = CLEAN + SIGMA * np.random.default_rng(0).standard_normal(CLEAN.shape, np.float32)


def centres(shape):
    return [(np.arange(length) + 0.5) / length for length in shape]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_a_map_passes_through_its_factors_on_a_grid_and_at_points(cells):
    sigma_map = SigmaMap(np.random.default_rng(0).uniform(0.5, 2, cells), [50] * len(cells))
    places = np.stack(np.meshgrid(*centres(cells), indexing="ij"), axis=-1).reshape(-1, len(cells))
    assert sigma_map.on_grid(centres(cells)) == pytest.approx(sigma_map.factors, rel=1e-4)
    assert sigma_map.at(places) == pytest.approx(sigma_map.factors.ravel(), rel=1e-4)


def test_a_map_is_found_used_in_blocks_and_stored(tmp_path):
    model = estimate_noise(NOISY)
    found = np.sqrt(model.curves[0](CLEAN)) * model.sigma_map.on_grid(centres(CLEAN.shape))
    assert np.quantile(np.abs(np.log(found / SIGMA)), 0.9) < 0.15
    assert "varying with position" in str(model)
    result = denoise(NOISY, quality="fast")
    assert np.std(result - CLEAN) < 1.03 * np.std(denoise(NOISY, SIGMA, quality="fast") - CLEAN)
    assert np.std(denoise(NOISY, quality="fast", memory="2MB") - result) < 0.03 * 15
    cosparse.save(model, tmp_path / "noise.npz")
    np.testing.assert_array_equal(
        denoise(NOISY, noise=cosparse.load(tmp_path / "noise.npz"), quality="fast"), result
    )


def test_a_map_for_another_shape_does_no_harm():
    quiet = np.s_[:, :60]
    result = denoise(NOISY[quiet], noise=estimate_noise(NOISY), quality="fast")
    known = denoise(NOISY[quiet], SIGMA[quiet], quality="fast")
    assert np.std(result - CLEAN[quiet]) < 1.2 * np.std(known - CLEAN[quiet])


@pytest.mark.parametrize(("factors", "extent"), [([1, 0], (9,)), ([1, np.nan], (9,)), ([[1, 2]], (9,))])
def test_bad_factors(factors, extent):
    with pytest.raises(ValueError, match="factors must be positive"):
        SigmaMap(factors, extent)
