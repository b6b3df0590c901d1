import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data

from cosparse import NoiseModel, estimate_noise

CAMERA = data.camera().astype(np.float32)
COLOUR = data.astronaut()[:256, 128:384].astype(np.float32)


def normal(shape=CAMERA.shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def blurred_noise(shape, width, axes=None):
    noise = gaussian_filter(normal(shape), width, axes=axes, mode="wrap")
    return noise / noise.std()


def is_plain(model):
    curves_are_plain = all(len(curve.levels) == 1 and not curve.is_clipped for curve in model.curves)
    return curves_are_plain and model.spectrum is None and model.mixing is None


@pytest.mark.parametrize("clean", [CAMERA, COLOUR, data.grass(), data.gravel(), data.brick()])
@pytest.mark.parametrize("sigma", [10, 25])
def test_white_noise_gets_the_plain_model(clean, sigma):
    model = estimate_noise(clean + sigma * normal(clean.shape))
    assert is_plain(model)
    assert model.sigma == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize("subject", ["grating", "checkerboard", "random field"])
def test_fine_texture_is_not_noise(subject):
    i, j = np.mgrid[:256, :256]
    clean = {
        "grating": 50 * np.sin(0.9 * i + 1.7 * j),
        "checkerboard": 50.0 * ((i + j) % 2),
        "random field": 30 * blurred_noise(i.shape, 1.5),
    }[subject]
    assert estimate_noise(clean + 5 * normal(i.shape, 1)).sigma == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize(("gain", "read", "offset"), [(100, 0, 0), (10, 0, 0), (4, 8, 1000)])
def test_photon_noise(gain, read, offset):
    noisy = gain * np.random.default_rng(1).poisson(CAMERA / gain) + offset + read * normal()
    (curve,) = estimate_noise(noisy).curves
    assert curve.gain == pytest.approx(gain, rel=0.1)
    assert curve(offset + 100) == pytest.approx(100 * gain + read**2, rel=0.1)
    assert not curve.is_clipped


def test_sparse_counts_around_one_bright_object():
    rate = 0.01 + 200 * np.exp(-np.sum((np.mgrid[:200, :200] - 100) ** 2, axis=0) / 50)
    assert estimate_noise(np.random.default_rng(0).poisson(rate)).curves[0].gain == pytest.approx(1, rel=0.2)


def test_curved_dependence():
    sigma = 5 + 15 * np.sin(np.pi * CAMERA / 255)
    (curve,) = estimate_noise(CAMERA + sigma * normal()).curves
    levels = np.array([25, 130, 210])
    assert np.sqrt(curve(levels)) == pytest.approx(5 + 15 * np.sin(np.pi * levels / 255), rel=0.12)


def test_clipping_at_both_ends():
    model = estimate_noise((CAMERA + 30 * normal()).clip(0, 255))
    assert (model.curves[0].low, model.curves[0].high) == (0, 255)
    assert model.sigma == pytest.approx(30, rel=0.04)


@pytest.mark.parametrize("shape", [(30000,), (200, 200), (40, 40, 40)])
def test_correlation_in_any_dimension(shape):
    clean = 100 * (np.arange(shape[-1]) > shape[-1] // 3)
    model = estimate_noise(clean + 10 * blurred_noise(shape, 0.7))
    assert model.sigma == pytest.approx(10, rel=0.12)
    assert model.neighbour_correlation == pytest.approx([0.59] * len(shape), abs=0.1)


@pytest.mark.parametrize(("shape", "correlation"), [((512, 1), (0, 0.5)), ((1, 512), (0.5, 0))])
def test_stripes_stronger_than_is_safe_need_asking_for(shape, correlation):
    noisy = CAMERA + 10 * normal() + 10 * normal(shape, 1)
    model = estimate_noise(noisy, noise="correlated")
    assert model.sigma == pytest.approx(200**0.5, rel=0.08)
    assert model.neighbour_correlation == pytest.approx(correlation, abs=0.08)
    assert estimate_noise(noisy).sigma == pytest.approx(10, rel=0.05)


def test_weak_stripes_are_found():
    model = estimate_noise(CAMERA + 10 * normal() + 6 * normal((512, 1), 1))
    assert model.sigma == pytest.approx(136**0.5, rel=0.05)
    assert model.neighbour_correlation == pytest.approx((0, 36 / 136), abs=0.06)


def test_blotches_under_white_noise_are_found_when_asked_for_and_never_overstated():
    def sigma(seed):
        blotches = gaussian_filter(normal(seed=2 * seed), 3, mode="wrap")
        noisy = CAMERA + 15 * normal(seed=2 * seed + 1) + 12 * blotches / blotches.std()
        return estimate_noise(noisy, noise="correlated").sigma

    sigmas = [sigma(seed) for seed in range(10)]
    assert np.median(sigmas) == pytest.approx(np.hypot(15, 12), rel=0.08)
    assert min(sigmas) > 0.98 * 15 and max(sigmas) < 1.02 * np.hypot(15, 12)


def test_correlation_between_channels():
    noise = 0.8 * normal((256, 256, 1), 1) + 0.6 * normal(COLOUR.shape)
    mixing = estimate_noise(COLOUR + 20 * noise).mixing
    assert mixing @ mixing.T == pytest.approx(0.64 + 0.36 * np.eye(3), abs=0.06)


def test_padding_gaps_and_no_data_values_are_ignored():
    noisy = np.pad(CAMERA + 15 * blurred_noise(CAMERA.shape, 0.7), 100).astype(np.float32)
    noisy[300:340] = np.nan
    noisy[150::97, 150::89] = np.finfo(np.float32).min
    assert estimate_noise(noisy).sigma == pytest.approx(15, rel=0.1)


@pytest.mark.parametrize("scale", [1e-18, 1e18])
def test_scale_changes_only_the_units(scale):
    noisy = CAMERA + np.sqrt(20 + CAMERA) * blurred_noise(CAMERA.shape, 0.7)
    plain, scaled = (estimate_noise(np.float32(factor * noisy)) for factor in (1, scale))
    assert scaled.sigma / scale == pytest.approx(plain.sigma, rel=0.01)
    assert scaled.spectrum == pytest.approx(plain.spectrum, rel=0.05)


def test_a_large_array_is_measured_on_excerpts():
    counts = 3.0 * np.random.default_rng(0).poisson(np.tile(CAMERA, (3, 3)) / 3)
    assert estimate_noise(counts).curves[0].gain == pytest.approx(3, rel=0.1)


def test_batch_items_share_one_model():
    assert estimate_noise(3 * normal((40, 20, 20)), batch_axes=0).sigma == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("x", [np.ones((30, 30)), np.full((30, 30), np.nan), np.ones(1), np.eye(40)])
def test_no_noise(x):
    assert str(estimate_noise(x)) == str(NoiseModel(0)) == "No noise."


@pytest.mark.parametrize("ink", [0, 255])
def test_thin_strokes_and_icons_are_not_noise(ink):
    strokes = np.full((32, 32), 255 - ink)
    for start in range(0, 20, 4):
        strokes[np.arange(5, 25), start + np.arange(20) // 2] = ink
    icon = 60 * (np.abs(np.mgrid[-4:5, -4:5]).max(axis=0) % 3)
    assert estimate_noise(strokes).sigma == estimate_noise(icon).sigma == 0


@pytest.mark.parametrize(
    ("x", "noise", "message"), [(CAMERA, "pink", "noise must be one of"), (1j * CAMERA, "rician", "complex")]
)
def test_bad_kinds(x, noise, message):
    with pytest.raises(ValueError, match=message):
        estimate_noise(x, noise=noise)


@pytest.mark.parametrize("shape", [(160, 160), (40, 40, 40), (8000,)])
@pytest.mark.parametrize("width", [1.5, 3])
def test_a_smooth_random_field_is_the_subject(shape, width):
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal(shape), width)
    model = estimate_noise(field / field.std() + 0.15 * rng.standard_normal(shape))
    assert model.spectrum is None
    assert model.sigma == pytest.approx(0.15, rel=0.15)


def test_grass_is_the_subject():
    assert estimate_noise(data.grass()[:256, :256]).spectrum is None


def test_a_dark_frame_gives_its_spectrum_when_asked():
    dark = gaussian_filter(normal((256, 256)), 1.2)
    model = estimate_noise(dark / dark.std() + 0.3 * normal((256, 256), 1), noise="correlated")
    assert model.neighbour_correlation == pytest.approx((0.77, 0.77), abs=0.1)
