import matplotlib.pyplot as plt
import numpy as np
import pytest

from cosparse import NoiseModel, diagnose, estimate_noise
from cosparse.plots.noise import plot_diagnostics, plot_noise

NOISE = np.random.default_rng(0).standard_normal((200, 201))
CLEAN = np.repeat([-3.0, 3.0], 100) * np.ones((200, 1))


def test_a_perfect_result_with_a_shift_and_gaps():
    noisy = CLEAN + NOISE[:, 1:]
    noisy[50:60] = np.nan
    report = diagnose(noisy, CLEAN + 0.5)
    assert report.variance_removed == pytest.approx(1 / 10, rel=0.03)
    assert report.residual_ratio == pytest.approx(1, rel=0.03)
    assert report.whiteness > 0.99
    assert report.mean_shift == pytest.approx(0.5, abs=0.02)
    assert str(report).startswith("White Gaussian noise")


def test_a_correlated_residual():
    report = diagnose(CLEAN + NOISE[:, 1:] + NOISE[:, :-1], CLEAN, noise=NoiseModel(2**0.5))
    assert report.residual_correlation == pytest.approx((0, 0.5), abs=0.02)
    assert report.whiteness == pytest.approx(2 / 3, abs=0.02)


def test_shapes_must_match():
    with pytest.raises(ValueError, match="denoised must have the shape"):
        diagnose(NOISE, CLEAN)


@pytest.mark.parametrize("shape", [(3,), (500,), (40, 50), (40, 50, 3), (6, 20, 30)])
@pytest.mark.parametrize("factor", [1, 1j])
def test_figures(shape, factor):
    noisy = factor * NOISE.ravel()[: np.prod(shape)].reshape(shape)
    figure = plot_diagnostics(noisy, noisy / 10)
    assert [axes.get_title() for axes in figure.axes[:4]] == [
        "Input",
        "Output",
        "Residual",
        "Residual spectrum",
    ]
    model = estimate_noise(noisy)
    assert len(plot_noise(model).axes[0].lines) == len(model.curves)
    plt.close("all")
