"""With no options, the result is not worse than the input, keeps its levels, and finds the noise there is."""

import warnings

import harm
import numpy as np
import pytest
import scenes
from scipy import ndimage
from skimage import data

from cosparse import ResultWarning, denoise, diagnose, estimate_noise

pytestmark = pytest.mark.filterwarnings("ignore::cosparse.ResultWarning")

CAMERA = data.camera()[60:252, 150:342] * 1.0
COFFEE = data.coffee()[104:296, 204:396] * 1.0
ROWS, COLUMNS = np.indices(CAMERA.shape)


def rms(values):
    return np.sqrt(np.mean(values**2))


def shifted_crops(rng):
    return np.stack([CAMERA[y : y + 128, x : x + 128] for y, x in rng.integers(0, 41, (24, 2))])


def unrelated_pictures(rng):
    names = "camera", "brick", "grass", "gravel", "moon", "coins", "text", "page", "cell", "clock"
    return np.stack([getattr(data, name)()[40:168, 100:228] * 1.0 for name in names])


def traces(rng):
    frequencies, phases, baselines = rng.uniform([0.02, 0, 0], [0.3, 6, 100], (64, 3)).T[..., None]
    return 10 * np.sin(frequencies * np.arange(500) + phases) + baselines


def tones(rng):
    return 3 * np.sin(np.outer(np.arange(4000), rng.uniform(0.05, 3, 12)) + rng.uniform(0, 6, 12)).sum(axis=1)


#: A scene, the σ of the white noise on it, and the most dB that may be lost against giving that σ.
WHITE = {
    "colours first": (lambda rng: COFFEE.transpose(2, 0, 1), 5, 0.2),
    "histology": (lambda rng: data.immunohistochemistry() * 1.0, 2, 0.2),
    "a Bayer mosaic": (lambda rng: COFFEE[ROWS, COLUMNS, ROWS % 2 + COLUMNS % 2], 3, 0.3),
    "a shaking video": (shifted_crops, 5, 0.2),
    "unrelated pictures": (unrelated_pictures, 10, 0.5),
    "traces in rows": (traces, 1, 0.2),
    "spectra in rows": (lambda rng: np.stack([scenes.emission(rng, 400) for _ in range(50)]), 1, 0.2),
    "a barcode": (lambda rng: np.tile(200.0 * rng.integers(0, 2, 160), (160, 1)), 2, 0.5),
    "a field on a slope": (lambda rng: 20 * scenes.field(rng, CAMERA.shape, 2) + ROWS, 1, 0.2),
    "a fine field on a slope": (lambda rng: 20 * scenes.field(rng, CAMERA.shape, 1) + ROWS, 1, None),
    "thick slices": (
        lambda rng: scenes.stretched(scenes.points(rng, (96, 48, 48), 0.004, 0.4, 2))[::6],
        15,
        0.2,
    ),
    "print": (lambda rng: scenes.small_print(rng, 192), 3, None),
    "aliased grass": (lambda rng: data.grass()[::4, ::4] * 1.0, 5, None),
    "tones": (tones, 1, 0.3),
    "seasons": (lambda rng: np.tile(15 * rng.standard_normal(12), 10), 1, None),
    "a short sine": (lambda rng: 10 * np.sin(np.arange(20) / 1.5), 1, None),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", WHITE)
def test_signal_is_not_taken_for_noise(name, seed):
    rng, (draw, sigma, loss) = np.random.default_rng(seed), WHITE[name]
    noisy = (clean := draw(rng)) + sigma * rng.standard_normal(clean.shape)
    error = rms(denoise(noisy, quality="fast") - clean)
    assert error < 1.01 * rms(noisy - clean)
    if loss:
        assert error < 10 ** (loss / 20) * rms(denoise(noisy, sigma, quality="fast") - clean)


def test_bands_of_low_rank_are_near_the_true_sigma():
    rng = np.random.default_rng(0)
    maps = np.stack([scenes.stretched(scenes.power_law(rng, (48, 48), 1)) / 255 for _ in range(8)], axis=-1)
    clean = maps @ np.abs(scenes.field(rng, (8, 60), (0, 4))) / 3
    noisy = clean + 0.1 * rng.standard_normal(clean.shape)
    blind, known = (denoise(noisy, sigma, channel_axis=-1, quality="fast") for sigma in (None, 0.1))
    assert rms(blind - clean) < 1.03 * rms(known - clean)


@pytest.mark.parametrize("cell", [1, 4])
def test_a_clean_code_comes_back_as_it_was_with_a_warning(cell):
    code = np.kron(255.0 * np.random.default_rng(0).integers(0, 2, (40, 40)), np.ones((cell, cell)))
    with pytest.warns(ResultWarning, match="nothing was removed, because .* pass sigma"):
        np.testing.assert_array_equal(denoise(code), code)


def test_blotches_that_are_left_get_a_warning_and_its_advice_works():
    noisy = CAMERA + 20 * scenes.field(np.random.default_rng(0), CAMERA.shape, 2)
    with pytest.warns(ResultWarning, match="little was removed, because .*noise='correlated'"):
        assert rms(denoise(noisy) - noisy) < 2
    assert rms(denoise(noisy, noise="correlated") - CAMERA) < 0.8 * 20


@pytest.mark.parametrize("blank", [np.s_[:0], np.s_[90:310, 90:310]])
def test_plain_noise_gets_no_warning(blank):
    noisy = data.camera()[:400, :400] + 5 * np.random.default_rng(0).standard_normal((400, 400))
    noisy[blank] = 0
    with warnings.catch_warnings(action="error"):
        assert rms(denoise(noisy, quality="fast") - noisy) > 3


@pytest.mark.parametrize("name", ["grass", "gravel", "brick", "immunohistochemistry", "coffee", "astronaut"])
def test_clean_pictures_keep_39_decibels(name):
    picture = getattr(data, name)()
    assert rms(denoise(picture, quality="fast") - picture) < 255 / 10 ** (39 / 20)


def hot_pixels(rng):
    clean = 100 + (rng.random((256, 256)) < 0.005) * rng.uniform(200, 1000, (256, 256))
    return clean, clean + 3 * rng.standard_normal(clean.shape)


def saturated_cells(rng):
    rate = 0.3 + scenes.nuclei(rng, 192) ** 2 / 1500
    noisy = 10 * rng.gamma(2 * rng.poisson(rate), 0.5)
    return 10 * rate, np.rint(noisy).clip(0, np.quantile(noisy, 0.975).round())


def clipped_pulses(rng):
    rate = np.stack([1 + scenes.nuclei(rng, 96) / 100] * 12)
    return 400 * rate, np.rint(400 * rng.gamma(rng.poisson(rate)) + rng.normal(20, 40, rate.shape)).clip(0)


LEVELS = {
    "hot pixels": hot_pixels,
    "saturated cells": saturated_cells,
    "clipped pulses": clipped_pulses,
    "speckle": lambda rng: (CAMERA + 10, (CAMERA + 10) * rng.gamma(1, 1, CAMERA.shape)),
    "seven decades": lambda rng: (np.exp(CAMERA / 15), 1.0 * rng.poisson(np.exp(CAMERA / 15))),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", LEVELS)
def test_levels_are_kept(name, seed):
    clean, noisy = LEVELS[name](np.random.default_rng(seed))
    result = denoise(noisy, quality="fast")
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.01)
    for part in np.array_split(np.argsort(ndimage.gaussian_filter(clean, 2), axis=None), 5):
        before, after, truth = (each.ravel()[part] for each in (noisy, result, clean))
        assert after.mean() == pytest.approx(before.mean(), rel=0.01, abs=0.1 * rms(noisy - clean))
        assert rms(after - truth) < 1.01 * rms(before - truth)


def test_a_series_whose_noise_triples_towards_the_centre():
    rng = np.random.default_rng(0)
    clean = np.stack([CAMERA[k : k + 96, :96] for k in range(16)])
    sigma = 5 + 10 * np.exp(-3 * np.sum((np.indices((96, 96)) / 48 - 1) ** 2, axis=0))
    noisy = clean + sigma * rng.standard_normal(clean.shape)
    blind, known = (denoise(noisy, given, quality="fast") - clean for given in (None, sigma))
    assert rms(blind[:, 32:64, 32:64]) < 1.06 * rms(known[:, 32:64, 32:64])


@pytest.mark.parametrize("fill", [-3.4e38, 9.97e36, -9999])
def test_an_image_that_is_mostly_fill(fill):
    noisy, inside = np.full((420, 420), fill, np.float32), np.s_[100:292, 200:392]
    noisy[inside] = CAMERA + 20 * np.random.default_rng(0).standard_normal(CAMERA.shape)
    result = denoise(noisy, quality="fast")
    assert rms(result[inside] - CAMERA) < 0.5 * 20
    assert result[:90] == pytest.approx(fill, rel=1e-4)


def test_repeats_tell_noise_that_is_correlated_in_space_beside_a_zeroed_background():
    rng = np.random.default_rng(0)
    clean = np.moveaxis(scenes.contrasts(rng, 64)[:17], 0, -1)
    noisy = clean + 10 * scenes.field(rng, clean.shape, (0.6, 0.6, 0))
    model = estimate_noise(np.pad(noisy, [(20, 20), (20, 20), (0, 0)]))
    assert model.sigma == pytest.approx(10, rel=0.1)
    assert model.neighbour_correlation == pytest.approx((0.45, 0.45, 0), abs=0.1)


def test_diagnose_flags_results_that_lost_signal_or_moved_levels():
    noisy = CAMERA + 5 * np.random.default_rng(0).standard_normal(CAMERA.shape)
    code = 255.0 * np.random.default_rng(0).integers(0, 2, (40, 40))
    clean = denoise(noisy)
    assert diagnose(noisy, clean).faults == ()
    harmful = {
        "more was removed than": (noisy, ndimage.gaussian_filter(noisy, 1)),
        "two values": (code, 0 * code + code.mean()),
        "mean level has moved": (noisy, 1.02 * clean),
        "little or nothing": (noisy, noisy),
    }
    for fault, pair in harmful.items():
        assert fault in str(diagnose(*pair))


@pytest.mark.parametrize("number", range(0, harm.CASES_IN_A_HALF, 11))
def test_a_sample_of_the_harm_benchmark(number):
    assert harm.run_case("reported", number, with_truth=False).gain > -1
