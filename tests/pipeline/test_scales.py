"""Scales and channels are chosen by their risk."""

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage import data

import cosparse
from cosparse import Denoiser, NoiseModel, denoise, estimate_noise
from cosparse.arrays.binning import Binning
from cosparse.denoising.linear import best_widths
from cosparse.denoising.risk import MirroredSplit
from cosparse.noise.stabilise import curve_stabiliser
from cosparse.pipeline.axes import recognised_options
from cosparse.pipeline.fit import fit
from cosparse.pipeline.source import ArraySource

CAMERA = data.camera()[::2, ::2] + 5.0
SMOOTH = gaussian_filter(CAMERA, 4)


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def error(estimate, clean):
    return 10 * np.log10(np.mean((estimate - clean) ** 2))


def blur_error(noisy, clean):
    return min(error(gaussian_filter(noisy, width), clean) for width in (1, 1.5, 2, 3, 4, 6, 8, 11))


def blend_of(noisy, **options):
    source = ArraySource(noisy)
    return fit(recognised_options(source, options), source, ()).blend


@pytest.mark.parametrize(("photons", "lead"), [(0.02, 0), (0.1, 0.7), (0.5, 1.2)])
def test_few_photons_beat_a_tuned_blur_and_leave_no_dots(photons, lead):
    clean = CAMERA * photons / CAMERA.mean()
    counts = np.random.default_rng(0).poisson(clean).astype(np.uint16)
    result = denoise(counts)
    assert error(result, clean) < blur_error(counts * 1.0, clean) - lead
    assert result.mean() == pytest.approx(counts.mean(), rel=0.01)
    assert np.abs(result - gaussian_filter(result, 1)).max() < 0.25


def test_oversampled_data_gains_from_coarser_scales(monkeypatch, tmp_path):
    noisy = SMOOTH + 25 * normal(SMOOTH.shape)
    denoiser = Denoiser(25).fit(noisy)
    result = denoiser.denoise(noisy)
    denoiser.save(tmp_path / "denoiser.npz")
    np.testing.assert_array_equal(cosparse.load(tmp_path / "denoiser.npz").denoise(noisy), result)
    monkeypatch.setattr("cosparse.denoising.blend._LEAST_SPAN", np.inf)
    assert error(result, SMOOTH) < error(denoiser.denoise(noisy), SMOOTH) - 0.5


def test_sharp_data_is_denoised_at_its_own_scale():
    assert not blend_of(CAMERA + 10 * normal(CAMERA.shape)).together.shares


def test_sharp_detail_stays_where_the_trial_did_not_look():
    clean = np.kron(SMOOTH, np.ones((2, 2)))
    clean[400:440, 30] += 150
    clean[20, 490] += 400
    noisy = clean + 25 * normal(clean.shape)
    assert sum(blend_of(noisy).together.shares) > 0.9
    result = denoise(noisy)
    assert np.abs(np.mean(result[402:438, 30] - clean[402:438, 30])) < 25
    assert result[20, 490] == pytest.approx(noisy[20, 490], abs=60)


def test_unrelated_channels_go_apart_and_colours_together():
    rng = np.random.default_rng(0)
    stains = np.stack([draw(rng, 128) for draw in (scenes.leaves, scenes.strokes, scenes.filaments)])
    noisy = stains + 20 * normal(stains.shape)
    assert len(blend_of(noisy).apart) >= 2
    assert error(denoise(noisy), stains) < error(denoise(noisy, batch_axes=0), stains) + 0.1
    colours = data.astronaut()[50:178, 160:288] * 1.0
    assert not blend_of(colours + 20 * normal(colours.shape)).apart


@pytest.mark.parametrize("shape", [(20_000,), (40, 40, 40), (12, 900)])
def test_other_dimensions_beat_a_tuned_blur(shape):
    clean = gaussian_filter(normal(shape, 1), 5)
    noisy = (clean := 10 * clean / clean.std()) + 25 * normal(shape)
    assert error(denoise(noisy, 25, series_axis=None), clean) < blur_error(noisy, clean) + 0.3


def test_blocks_are_as_good_as_the_whole():
    clean = np.kron(SMOOTH, np.ones((2, 2))) / 300
    counts = np.random.default_rng(0).poisson(clean).astype(np.float32)
    assert error(denoise(counts, memory="8MB"), clean) < error(denoise(counts), clean) + 0.1


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 20), st.integers(0, 20))
def test_bins_are_means_anchored_to_the_whole_array(tall, wide, top, left):
    whole = normal((2, 60, 60))
    means = Binning((60, 60), (tall, wide), (0, 0)).means(whole)
    np.testing.assert_allclose(means, whole.reshape(2, -1, tall, 60 // wide, wide).mean(axis=(2, 4)))
    binning = Binning((60 - top, 60 - left), (tall, wide), (top, left))
    part = binning.means(whole[:, top:, left:])
    np.testing.assert_allclose(part[:, 1:, 1:], means[:, top // tall + 1 :, left // wide + 1 :])
    np.testing.assert_allclose(binning.interpolated(np.full_like(part, 3)), 3)
    slope = np.add.outer(np.arange(top, 60.0), np.arange(left, 60.0))[None]
    assert np.abs(binning.interpolated(binning.means(slope)) - slope)[:, 15:-15, 15:-15].max() < 0.8


def test_the_best_widths_are_those_of_the_best_blur():
    clean = 12 * gaussian_filter(normal((8, 128, 128), 1), (0, 2, 6))
    noisy = clean + normal(clean.shape)
    found = error(gaussian_filter(noisy, (0, *best_widths(noisy, 1))), clean)
    tried = (gaussian_filter(noisy, (0, y, x)) for y in (1, 1.4, 2, 2.8) for x in (2, 2.8, 4, 5.6))
    assert found < min(error(each, clean) for each in tried) + 0.1


def test_the_risk_finds_the_weights_that_the_truth_would():
    clean = 8 * gaussian_filter(normal((1, 300, 300), 1), (0, 2, 2))
    noisy, ones, widths = clean + normal(clean.shape), np.ones(clean.shape), (1, 3, 30)
    split = MirroredSplit.of(noisy, ones, ones)
    results = np.array([[gaussian_filter(each, (0, w, w)) for each in split.inputs] for w in widths])
    narrow, wide = (gaussian_filter(noisy, (0, w, w)) for w in widths[:2])
    best = np.vdot(clean - narrow, wide - narrow) / np.sum((wide - narrow) ** 2)
    np.testing.assert_allclose(split.best_weights(results, [0, 0, 0]), [1 - best, best, 0], atol=0.06)
    assert split.best_weights(results, [0, 100, 100]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(("size", "rate"), [(16, 0.15), (4, 0.6), (9, 30)])
def test_binned_counts_are_stabilised_without_bias(size, rate):
    table = curve_stabiliser(NoiseModel.poisson().curves[0])
    counts = np.random.default_rng(0).poisson(rate, (40_000, size)) * 1.0
    stabilised = (binned := table.for_bins(size)).forward(table.forward(counts).mean(axis=1))
    assert stabilised.var() == pytest.approx(1, abs=0.1)
    assert table.inverse(binned.inverse(stabilised.mean(keepdims=True))) == pytest.approx(rate, rel=0.015)


def test_sparse_counts_are_recognised_exactly_in_any_units():
    (curve,) = estimate_noise(100 + 7 * np.random.default_rng(0).poisson(CAMERA / 4000)).curves
    assert (curve.gain, curve(100)) == pytest.approx((7, 0))


@pytest.mark.parametrize("name", ["dither", "spikes", "mask", "clipped"])
def test_other_sparse_data_is_not_taken_for_counts(name):
    rng, is_object = np.random.default_rng(0), gaussian_filter(normal(CAMERA.shape), 12) > 0.025
    values = {
        "dither": rng.random(CAMERA.shape) < CAMERA / 1000,
        "spikes": (rng.random(CAMERA.shape) < 0.02) * rng.integers(1, 4, CAMERA.shape),
        "mask": is_object * CAMERA.round(),
        "clipped": (100 * is_object + normal(CAMERA.shape)).round().clip(0),
    }[name] * 1.0
    assert estimate_noise(values).curves[0].gain < 0.5
