"""Denoising under each kind of noise model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import convolve, gaussian_filter
from skimage import data

from cosparse import Denoiser, NoiseModel, VarianceCurve, denoise
from cosparse.pipeline.apply import process_block
from cosparse.pipeline.fit import fit
from cosparse.pipeline.options import Options
from cosparse.pipeline.source import ArraySource

CLEAN = data.camera()[60:220, 160:320].astype(np.float32)
KERNEL = np.outer([1, 4, 1], [1, 3, 3, 1]) / 19


def normal(shape=CLEAN.shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def rms(values):
    return np.sqrt(np.mean(values**2))


CORRELATED = CLEAN + 20 * convolve(normal(), KERNEL, mode="wrap")
COUNTS = 10.0 * np.random.default_rng(0).poisson(CLEAN / 10)


@pytest.mark.parametrize("method", ["grouped", "finite-difference", "transform-ksvd"])
@pytest.mark.parametrize("noisy", [CORRELATED, COUNTS], ids=["correlated", "counts"])
def test_the_default_beats_assuming_white_noise(method, noisy):
    blind, white = (rms(denoise(noisy, noise=kind, method=method) - CLEAN) for kind in ("auto", "gaussian"))
    assert blind < 0.9 * white


@pytest.mark.parametrize(
    ("noisy", "model"), [(CORRELATED, NoiseModel.correlated(20 * KERNEL)), (COUNTS, NoiseModel.poisson(10))]
)
def test_blind_is_near_the_true_model(noisy, model):
    assert rms(denoise(noisy) - CLEAN) < 10 ** (0.3 / 20) * rms(denoise(noisy, noise=model) - CLEAN)


def test_the_mean_of_a_few_photons_is_kept():
    counts = np.random.default_rng(0).poisson(CLEAN / 128)
    assert denoise(counts).mean() == pytest.approx(counts.mean(), rel=0.002)


def test_stripes_are_removed():
    error = denoise(CLEAN + 5 * normal() + 10 * normal((160, 1), 1), noise="correlated") - CLEAN
    assert np.diff(error.mean(axis=1)).std() < 0.2 * 10 * 2**0.5


def test_a_grey_picture_in_three_channels_stays_grey():
    result = denoise(np.dstack([CORRELATED] * 3))
    assert np.ptp(result, axis=2).max() < 1e-3
    assert rms(result[..., 0] - CLEAN) < 1.03 * rms(denoise(CORRELATED) - CLEAN)


@pytest.mark.parametrize("sigma", [None, 15])
@pytest.mark.parametrize("copies", [(3, 1, 1), (1, 2, 3)])
def test_copies_of_samples_are_denoised_once(copies, sigma):
    noisy = CLEAN[:64, :64] + 15 * normal((64, 64))
    result = denoise(np.kron(noisy, np.ones(copies)), sigma)
    expected = np.kron(denoise(noisy, sigma) - CLEAN[:64, :64], np.ones(copies))
    assert rms(result - np.kron(CLEAN[:64, :64], np.ones(copies))) < 1.05 * rms(expected)


def test_coarsely_rounded_noise_is_not_taken_for_clipping():
    noisy = np.rint(np.maximum(1.2, CLEAN / 30) + 0.25 * normal()).clip(1)
    assert denoise(noisy).mean() == pytest.approx(noisy.mean(), rel=0.003)


def test_hot_pixels_in_correlated_noise_are_not_smeared():
    hot = np.zeros(CLEAN.shape, bool)
    hot[20::40, 20::40] = True
    result = denoise(CORRELATED + 2e4 * hot)
    assert np.abs(result - CLEAN - 2e4 * hot).max() < 100
    assert rms((result - CLEAN)[~hot]) < 0.65 * rms(CORRELATED - CLEAN)


def test_gaps_in_correlated_noise():
    gaps = np.random.default_rng(1).random(CLEAN.shape) < 0.02
    result = denoise(np.where(gaps, np.nan, CORRELATED))
    np.testing.assert_array_equal(np.isnan(result), gaps)
    assert rms((result - CLEAN)[~gaps]) < 1.15 * rms(denoise(CORRELATED) - CLEAN)


@pytest.mark.parametrize("shape", [(2,), (300,), (3, 3), (5, 40), (9, 10, 11), (4, 5, 6, 7)])
def test_a_given_spectrum_on_any_shape(shape):
    noise = convolve(normal(shape), np.full((1,) * (len(shape) - 1) + (2,), 0.5**0.5))
    result = denoise(noise, noise=NoiseModel.correlated([1, 1], 1), channel_axis=None)
    assert result.std() < (0.6 if noise.size > 100 else 1.01) * noise.std()


def test_a_ragged_map_and_its_zeros():
    sigma = np.random.default_rng(1).choice([0, 8, 60], CLEAN.shape, p=[0.01, 0.94, 0.05])
    noisy = CLEAN + sigma * normal()
    result = denoise(noisy, sigma)
    np.testing.assert_array_equal(result[sigma == 0], noisy[sigma == 0])
    assert rms(result - CLEAN) < 1.25 * rms(denoise(CLEAN + 8 * normal(), 8) - CLEAN)


def test_sigma_for_each_channel_or_each_pixel_of_a_colour_image():
    noisy = CLEAN[:48, :40, None] + [5, 10, 20] * normal((48, 40, 3))
    np.testing.assert_array_equal(
        denoise(noisy, [5, 10, 20]), denoise(noisy, np.ones(noisy.shape) * [5, 10, 20])
    )
    np.testing.assert_array_equal(denoise(noisy, np.full((48, 40), 10)), denoise(noisy, 10))


def test_rician_with_a_map():
    sigma = np.linspace(10, 30, 160)
    clean = CLEAN * (CLEAN > 60)
    noisy = np.abs(clean + sigma * (normal() + 1j * normal(seed=1)))
    assert denoise(noisy, sigma, noise="rician")[clean == 0].mean() < 0.4 * noisy[clean == 0].mean()


@pytest.mark.parametrize("blur", [0, 4])
@pytest.mark.parametrize("kind", ["correlated", "counts"])
def test_a_chunk_with_overlap_reproduces_the_whole(kind, blur):
    clean = gaussian_filter(data.camera()[60:220].astype(np.float32), blur)
    if kind == "counts":
        noisy, model = 10.0 * np.random.default_rng(0).poisson(clean / 10), NoiseModel.poisson(10)
    else:
        noisy, model = clean + 20 * convolve(normal(clean.shape), KERNEL), NoiseModel.correlated(20 * KERNEL)
    denoiser = Denoiser(noise=model).fit(noisy)
    options = Options.of(noisy, vars(denoiser))
    fitted = replace(fit(options, ArraySource(noisy), ()), whole=None)
    options = options.for_block(np.s_[0:160, 101:512], 1)
    chunk, _ = process_block(options, noisy[:, 101:], fitted)
    assert rms(chunk[:, 64:] - denoiser.denoise(noisy)[:, 165:]) < 0.03 * rms(noisy - clean)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"noise": "grain"}, ValueError, "noise must be"),
        ({"noise": "poisson", "sigma": 3}, ValueError, "NoiseModel.poisson"),
        ({"noise": NoiseModel(3), "sigma": 3}, ValueError, "sigma goes only with"),
        ({"sigma": NoiseModel(3)}, TypeError, "as noise"),
        ({"sigma": np.ones(7)}, ValueError, "must broadcast"),
        ({"sigma": -np.ones(160)}, ValueError, "at least 0"),
        ({"noise": NoiseModel(3, (VarianceCurve.constant(3),) * 3)}, ValueError, "describes 3 channels"),
        ({"noise": NoiseModel.correlated(np.ones((2, 2, 2)))}, ValueError, "spectrum over 3 axes"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        denoise(COUNTS, **options)
