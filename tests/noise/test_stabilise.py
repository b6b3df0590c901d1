import numpy as np
import pytest

from cosparse import NoiseModel, VarianceCurve
from cosparse.noise.stabilise import curve_stabiliser, rician_stabiliser

COUNT = 200_000


def normal(seed=0):
    return np.random.default_rng(seed).standard_normal(COUNT)


def level_found(table, noisy):
    return table.inverse(table.forward(noisy).mean(keepdims=True))[0]


@pytest.mark.parametrize(("photons", "read"), [(0.2, 0), (1, 0), (5, 0), (500, 0), (1, 6), (20, 6)])
def test_photons(photons, read):
    table = curve_stabiliser(NoiseModel.poisson(3, offset=100, read_sigma=read).curves[0])
    noisy = 3 * np.random.default_rng(1).poisson(photons, COUNT) + 100 + read * normal()
    assert (level_found(table, noisy) - 100) / 3 == pytest.approx(
        photons, abs=0.05 if read else 0.01, rel=1e-3
    )
    if photons >= 5:
        assert table.forward(noisy).std() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("level", [0, 5, 60, 128, 245, 255])
def test_clipped_curve(level):
    curve = VarianceCurve((0, 100, 255), (50, 200, 100), 0, 255)
    noisy = (level + np.sqrt(curve(level)) * normal()).clip(0, 255)
    assert level_found(curve_stabiliser(curve), noisy) == pytest.approx(level, abs=0.15)


@pytest.mark.parametrize("level", [0.5, 1, 2, 10, 1000])
def test_rician(level):
    noisy = np.abs(level + normal() + 1j * normal(1))
    assert level_found(rician_stabiliser(), noisy) == pytest.approx(level, abs=0.02)
    assert rician_stabiliser().forward(noisy).std() == pytest.approx(1, abs=0.12)


def test_values_far_outside_the_curve_come_back():
    table = curve_stabiliser(NoiseModel.poisson(2).curves[0])
    values = np.array([-1e9, 1e6, 1e12])
    assert table.inverse(table.forward(values)) == pytest.approx(values, rel=1e-4)
    assert np.isnan(table.forward(np.array([3e38])))
