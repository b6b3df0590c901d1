import numpy as np
import pytest
import series_scenes
from scipy.signal import lfilter

from cosparse.denoising.risk import Split, best_share
from cosparse.denoising.series.components import leading_components, noise_edge
from cosparse.denoising.series.courses import denoise_courses
from cosparse.denoising.series.mixture import denoise_jointly
from cosparse.noise.slices import slice_factors


@pytest.mark.parametrize("shape", [(300, 400), (400, 300), (20, 500), (500, 20)])
@pytest.mark.parametrize("rank", [0, 3, 14])
def test_leading_components_are_those_of_the_svd(shape, rank):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal(shape) + 2 * rng.normal(size=(shape[0], rank)) @ rng.normal(
        size=(rank, shape[1])
    )
    found, expected = leading_components(matrix, noise_edge(shape), 4), np.linalg.svd(matrix)[0][:, :rank]
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=2e-3)


def test_the_best_share_is_found_without_the_truth():
    rng = np.random.default_rng(0)
    truth = 2 * rng.standard_normal(200_000)
    noisy, judge = Split.of(truth + rng.standard_normal(truth.shape))
    assert best_share([judge], [0 * noisy], [noisy]) == pytest.approx(
        4 / (4 + 1.25), abs=0.01
    )  # Wiener's gain.


def test_a_course_keeps_its_onsets_and_its_mean():
    spikes = np.zeros((400, 64))
    spikes[30::60] = 5
    clean = lfilter([1], [1, -0.88], spikes, axis=0)
    noisy = clean + np.random.default_rng(0).standard_normal(clean.shape)
    result = denoise_courses(noisy, 1)
    assert np.mean((result - clean) ** 2) < 0.1
    assert result[30::60].mean() > 0.93 * 5 and abs(result[29::60].mean()) < 0.04 * 5
    np.testing.assert_allclose(result.mean(axis=0), noisy.mean(axis=0), atol=1e-9)


def test_the_mixture_nears_the_wiener_filter_on_white_images():
    rng = np.random.default_rng(0)
    clean = np.array([2, 1])[:, None, None] * rng.standard_normal((2, 150, 150))
    errors = (denoise_jointly(clean + rng.standard_normal(clean.shape), 1) - clean).var(axis=(1, 2))
    np.testing.assert_allclose(errors, [4 / 5, 1 / 2], rtol=0.05)


def test_the_mixture_leaves_an_outlier_and_does_not_overshoot_beside_padding():
    rng = np.random.default_rng(0)
    noisy = rng.standard_normal((3, 100, 100))
    noisy[:, :50] = 0.01 * rng.standard_normal((3, 50, 100))
    noisy[1, 75, 50] = 200
    result = denoise_jointly(noisy, 1)
    assert result[1, 75, 50] > 197 and np.abs(result[:, :50]).max() < 0.5


def test_each_band_has_its_sigma_unless_the_level_explains_it():
    rng = np.random.default_rng(0)
    cube, sigmas = series_scenes.cube(rng, 64, 60), rng.uniform(1, 10, 60)
    found = slice_factors((cube + sigmas[:, None, None] * rng.standard_normal(cube.shape))[None])
    capped = np.minimum(sigmas, np.quantile(sigmas, 0.95))
    np.testing.assert_allclose(found, capped / np.median(capped), rtol=0.15)
    levels = np.linspace(0.2, 2, 60)[:, None, None]
    assert slice_factors(rng.poisson(levels * cube)[None]) is None
    assert (slice_factors((levels * cube + 5 * rng.standard_normal(cube.shape))[None]) == 1).all()
