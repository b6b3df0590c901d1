import dask.array as da
import harm
import numpy as np
import pytest
import xarray as xr
from blur_scenes import (
    gain_over,
    gaussian_psf,
    optical_psf,
    photographed,
    richardson_lucy,
    seen_through,
    stack,
    stars,
)
from deconvolution import as_jpeg
from scipy import ndimage
from skimage import data

import cosparse
from cosparse.inverse.doubt import floors_of
from cosparse.inverse.hot_pixels import replace_hot_pixels

CAMERA, PSF = data.camera()[60:204, 180:324].astype(float), gaussian_psf(2)
TRUTH, BLURRED = seen_through(CAMERA, PSF)


def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize("peak", [30, 300, 3000])
@pytest.mark.parametrize(
    "scene", [CAMERA, stars(rng(), 144, 0), stars(rng(), 144, 1)], ids=["photograph", "points", "blobs"]
)
def test_counts_come_out_better_than_richardson_lucy_at_its_best(scene, peak):
    truth, counts = photographed(scene, PSF, peak, rng())
    sharp = cosparse.deblur(counts, PSF)
    assert gain_over(sharp, richardson_lucy(counts, PSF, truth, 500).estimate, truth) > 0
    assert sharp.min() >= 0
    assert sharp.sum() == pytest.approx(counts.sum(), rel=0.02)


@pytest.mark.parametrize("kind", ["widefield", "confocal"])
def test_stacks_with_open_borders(kind):
    psf = optical_psf(kind)
    truth, counts = photographed(
        stack("shells", rng(), tuple(np.add((20, 48, 48), psf.shape) - 1)), psf, 100, rng()
    )
    assert gain_over(cosparse.deblur(counts, psf), richardson_lucy(counts, psf, truth).estimate, truth) > 1


@pytest.mark.parametrize(("gain", "offset", "read"), [(1, 0, 0), (2.5, 500, 6), (1, -100, 0), (1e-20, 0, 0)])
def test_stars_keep_their_flux_and_the_sky_its_level(gain, offset, read):
    scene, places = np.zeros((150, 150)), 15 + 30 * np.indices((5, 5)).reshape(2, -1)
    scene[*places] = fluxes = rng().permutation(np.geomspace(1e3, 1e6, 25))
    counts = rng().poisson(100 + ndimage.convolve(scene, PSF)) + read / gain * rng().standard_normal(
        scene.shape
    )
    sharp = (cosparse.deblur(gain * counts + offset, PSF) - offset) / gain - 100
    sums, sky = (81 * ndimage.uniform_filter(sharp, 9))[*places], ~ndimage.maximum_filter(scene > 0, 19)
    np.testing.assert_allclose(sums[fluxes > 3e4], fluxes[fluxes > 3e4], rtol=0.02)
    assert sharp[sky].std() < counts[sky].std()
    assert abs(sharp[sky].mean()) < 1
    assert sharp.min() > -10


def test_stars_and_haze_are_not_taken_for_noise():
    widefield = optical_psf("widefield")
    for scene, psf in (stars(rng(), 272, 0), PSF), (stack("filaments", rng(), (62, 110, 110)), widefield):
        counts = photographed(scene, psf, 300, rng())[1].astype(float)
        assert max(floors_of(counts, psf, counts.mean())) < 1.5 * counts.mean()


def test_a_long_signal_with_a_long_response(monkeypatch):
    response = np.exp(-np.arange(1500) / 40)
    steps = np.repeat(rng().uniform(0, 100, 100), 300)
    truth, blurred = seen_through(steps, response / response.sum())
    given = blurred + rng().standard_normal(len(blurred))
    assert gain_over(cosparse.deblur(given, response, quality="fast"), given, truth) > 10
    short, psf = given[:1000], response[:101] / response[:101].sum()
    by_matrix = floors_of(short, psf, 1)
    monkeypatch.setattr("cosparse.inverse.doubt._LARGEST_MATRIX", 0)
    assert floors_of(short, psf, 1) == pytest.approx(by_matrix)


def with_hot_pixels(image):
    return np.where(rng().random(image.shape) < 3e-4, 4000, image)


@pytest.mark.parametrize(
    ("given", "width", "least"),
    [
        (BLURRED, 2, 3),
        (as_jpeg(BLURRED, 75), 2, 2),
        (as_jpeg(BLURRED, 90), 2, 2),
        (BLURRED, 2.3, 1),
        (BLURRED, 1.7, 1),
        (rng().poisson(10 * BLURRED) / 10, 2.3, 1),
        (BLURRED + 3 * rng().standard_normal(BLURRED.shape) + 3 * rng().standard_normal((128, 1)), 2, 1),
    ],
    ids=["no noise", "JPEG 75", "JPEG 90", "wide", "narrow", "wide, counts", "stripes"],
)
def test_what_the_model_does_not_know_does_no_harm(given, width, least):
    assert gain_over(cosparse.deblur(given, gaussian_psf(width), quality="fast"), given, TRUTH) > least


@pytest.mark.parametrize("psf", [PSF, np.eye(9) / 9])
def test_hot_pixels_cost_nothing(psf):
    truth, counts = photographed(CAMERA, psf, 1000, rng())
    with_them, without = (
        cosparse.deblur(each, psf, quality="fast") for each in (with_hot_pixels(counts), counts)
    )
    assert gain_over(with_them, without, truth) > -0.3
    assert cosparse.deblur(with_hot_pixels(counts), psf, quality="fast", outliers="keep").max() > 2000


@pytest.mark.parametrize("value", [1e9, -3e38])
def test_wild_values_cost_nothing(value):
    truth, counts = photographed(CAMERA, PSF, 1000, rng())
    wild = with_hot_pixels(counts)
    wild[40, 50] = wild[0, 77] = value
    assert gain_over(*(cosparse.deblur(each, PSF, quality="fast") for each in (wild, counts)), truth) > -0.3


@pytest.mark.parametrize("psf", [np.ones((1, 1)), gaussian_psf(0.5), gaussian_psf(0.8), np.eye(9) / 9])
def test_stars_as_sharp_as_the_psf_are_no_hot_pixels(psf):
    counts = photographed(stars(rng(), 144, 0), psf, 1e5, rng())[1]
    curve = cosparse.NoiseModel.poisson().curves[0]
    assert not replace_hot_pixels(counts, np.ones(counts.shape, bool), psf, curve).any()


def test_each_channel_has_its_psf_in_any_form():
    psfs = [gaussian_psf(0.8), PSF, np.eye(6) / 6]
    blurred = np.stack([ndimage.convolve(CAMERA, psf)[40:104, 40:104] for psf in psfs], axis=-1)
    counts, truth = rng().poisson(5 * blurred), 5 * CAMERA[40:104, 40:104]
    sharp = cosparse.deblur(counts, psfs, quality="fast")
    assert all(gain_over(sharp[..., at], counts[..., at], truth) > 2 for at in range(3))
    padded = np.stack([np.pad(psf, (8 - len(psf) // 2, 8 - (len(psf) - 1) // 2)) for psf in psfs])
    for array in padded, np.moveaxis(padded, 0, -1):
        np.testing.assert_allclose(cosparse.deblur(counts, array, quality="fast"), sharp, atol=0.5)


def test_a_thin_stack_under_a_deep_psf():
    psf = optical_psf("widefield")
    truth, counts = photographed(stack("filaments", rng(), (36, 86, 86)), psf, 300, rng())
    assert truth.shape == (6, 40, 40)
    assert gain_over(cosparse.deblur(counts, psf), counts, truth) > 3


def test_the_bound_and_the_background_can_be_given():
    counts = photographed(stars(rng(), 100, 1), PSF, 300, rng())[1].astype(float)
    free, moved = (
        cosparse.deblur(counts + offset, PSF, nonnegative=False, quality="fast") for offset in (0, -5000)
    )
    assert np.std(moved + 5000 - free) < 0.02 * free.std()
    assert cosparse.deblur(counts - 20, PSF, nonnegative=True, quality="fast").min() == 0
    given = cosparse.deblur(
        counts, PSF, background=np.median(counts), noise=cosparse.NoiseModel.poisson(), quality="fast"
    )
    assert np.median(given) == pytest.approx(np.median(free), abs=0.5)


@pytest.mark.parametrize("noise", ["gaussian", "poisson", "correlated", "speckle", "rician"])
def test_every_kind_of_noise_is_taken(noise):
    kind = {"gaussian": "white", "poisson": "photon", "correlated": "short-range"}.get(noise, noise)
    given = harm.with_noise(kind, BLURRED, (0, 1), rng())[0]
    assert gain_over(cosparse.deblur(given, PSF, noise=noise, quality="fast"), given, TRUTH) > 2


def test_blocks_dask_and_labels():
    truth, counts = photographed(data.camera()[:316, 100:416].astype(float), PSF, 300, rng())
    whole, parts = (cosparse.deblur(counts, PSF, quality="fast", memory=each) for each in (None, "9MB"))
    assert gain_over(parts, whole, truth) > -0.1
    lazy = cosparse.deblur(
        xr.DataArray(da.from_array(counts, 100), dims=("y", "x")), PSF, quality="fast", memory="9MB"
    )
    assert lazy.dims == ("y", "x")
    assert len(lazy.chunks[0]) > 1
    np.testing.assert_array_equal(lazy, parts)


@pytest.mark.parametrize("task", ["deblur", "inpaint"])
@pytest.mark.parametrize("number", range(0, harm.FIRST_SERIES, 59))
def test_generated_cases_are_not_harmed(task, number, request):
    if (task, number) == ("deblur", 944):
        reason = "correlated noise goes unrecognised in 150 samples, and is sharpened"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert harm.run_restoration(task, "reported", number).gain > -1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"psf": [PSF, PSF]}, "one for each of the 1 channels"),
        ({"background": "sky"}, "background must be"),
        ({"background": [1, 2]}, "background must be"),
        ({"background": np.nan}, "background must be"),
        ({"nonnegative": "yes"}, "nonnegative must be"),
        ({"outliers": "drop"}, "outliers must be"),
        ({"noise": "pink"}, "noise must be"),
        ({"data": BLURRED + 0j, "nonnegative": True}, "complex data cannot"),
        ({"data": np.full((9, 9), np.nan)}, "nothing to fill it from"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cosparse.deblur(**{"data": BLURRED, "psf": PSF} | options)
