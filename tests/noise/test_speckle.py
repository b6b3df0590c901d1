import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data

import cosparse
from cosparse import NoiseModel, VarianceCurve, denoise, estimate_noise
from cosparse.noise.scaling import curve_scaling

CLEAN = data.camera()[::2, ::2] + 10.0


def grain(looks, amplitude=False, shape=CLEAN.shape):
    values = np.random.default_rng(0).gamma(looks, 1 / looks, shape) ** (0.5 if amplitude else 1)
    return values / values.mean()


def error(estimate):
    return 10 * np.log10(np.mean((estimate - CLEAN) ** 2))


def blur_error(noisy):
    return min(error(gaussian_filter(noisy, width)) for width in (0.7, 1, 1.5, 2, 3, 4))


@pytest.mark.parametrize(("looks", "amplitude"), [(1, False), (1, True), (4, False), (4, True), (16, False)])
def test_it_is_found_and_removed(looks, amplitude):
    noisy = CLEAN * grain(looks, amplitude)
    (curve,) = estimate_noise(noisy).curves
    assert curve.speckle == ("amplitude" if amplitude else "intensity")
    assert curve.looks == pytest.approx(looks, rel=0.12)
    result = denoise(noisy)
    assert error(result) < blur_error(noisy) - 1
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.01)
    known = denoise(noisy, noise=NoiseModel.speckle(looks, amplitude=amplitude))
    assert error(result) == pytest.approx(error(known), abs=0.3)


@pytest.mark.parametrize("shape", [(60_000,), (250, 250), (40, 40, 40)])
@pytest.mark.parametrize(("looks", "amplitude"), [(1, False), (1, True), (6, False)])
def test_its_stabiliser_is_unbiased_with_variance_1(shape, looks, amplitude):
    values = 1e-6 * grain(looks, amplitude, shape)[::-1]
    scaling = curve_scaling(values, NoiseModel.speckle(looks, amplitude=amplitude).curves[0], False)
    assert (stabilised := scaling.apply(values)).var() == pytest.approx(1, abs=0.04)
    assert scaling.table.inverse(stabilised.mean(keepdims=True)) == pytest.approx(1e-6, rel=0.01)


def test_oversampled_speckle_gets_a_spectrum():
    parts = gaussian_filter(np.random.default_rng(0).standard_normal((2, *CLEAN.shape)), (0, 0.7, 0.7)) ** 2
    noisy = CLEAN * parts.sum(axis=0) / parts.sum(axis=0).mean()
    model = estimate_noise(noisy)
    assert model.curves[0].speckle and min(model.neighbour_correlation) > 0.2
    assert error(denoise(noisy)) < blur_error(noisy)


def test_its_logarithm_is_removed_as_in_oct():
    noisy = CLEAN + 25 * (np.log(grain(1)) + np.euler_gamma)
    assert error(denoise(noisy)) < blur_error(noisy) - 0.5
    with pytest.raises(ValueError, match="logarithm"):
        denoise(noisy + 500, noise="speckle")


def test_weak_speckle_can_be_named():
    noisy = CLEAN * grain(200)
    assert estimate_noise(noisy, noise="speckle").curves[0].looks == pytest.approx(200, rel=0.15)


@pytest.mark.parametrize("name", ["photons", "magnitudes", "grass", "sky"])
def test_other_noise_is_not_taken_for_it(name):
    rng, disc = np.random.default_rng(0), np.hypot(*np.indices(CLEAN.shape) - 128) < 40
    noisy = {
        "photons": rng.poisson(CLEAN / 8),
        "magnitudes": np.hypot(
            CLEAN * disc + 5 * rng.standard_normal(CLEAN.shape), rng.normal(0, 5, CLEAN.shape)
        ),
        "grass": data.grass(),
        "sky": rng.poisson(20, CLEAN.shape),
    }[name]
    assert not estimate_noise(noisy).curves[0].speckle


@pytest.mark.parametrize("shading", [0, 150])
def test_a_lopsided_texture_is_not_taken_for_its_logarithm(shading):
    rng = np.random.default_rng(0)
    texture = 250 * rng.beta(5, 1.8, (160, 160))
    clean = texture + np.linspace(0, shading, 160)
    assert estimate_noise(clean + rng.normal(0, 5, clean.shape)).spectrum is None


def test_padding_and_missing_samples_stay():
    noisy = CLEAN * grain(1)
    noisy[:, :30], noisy[100, 100], noisy[50, 200:203] = 0, np.nan, -9999
    result = denoise(noisy, noise="speckle")
    assert not result[:, :30].any() and np.isnan(result).sum() == 1 and (result[50, 200:203] == -9999).all()
    assert np.nanstd((result - CLEAN)[60:, 30:]) < 25


def test_a_model_is_stored_and_printed(tmp_path):
    cosparse.save(NoiseModel.speckle(3, amplitude=True), tmp_path / "model.npz")
    model = cosparse.load(tmp_path / "model.npz")
    assert model.curves[0].looks == pytest.approx(3, rel=1e-3)
    assert "speckle in an amplitude" in str(model) and "looks of 3" in str(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: denoise(CLEAN * grain(4) - 100, noise="speckle"), "negative"),
        (lambda: denoise(CLEAN + 0j, noise="speckle"), "complex"),
        (lambda: NoiseModel.speckle(0), "looks"),
        (lambda: VarianceCurve((0, 1), (1, 2), speckle="intensity"), "variance of 0"),
        (lambda: VarianceCurve((0, 1), (0, 2), speckle="power"), "speckle must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
