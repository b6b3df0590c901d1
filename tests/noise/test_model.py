import numpy as np
import pytest

import cosparse
from cosparse import NoiseModel, VarianceCurve


def test_sentences():
    assert str(NoiseModel(15)) == "White Gaussian noise with σ = 15."
    assert "a gain of 2" in str(NoiseModel.poisson(2))
    assert "0.00 / 0.50 between neighbours" in str(NoiseModel.correlated([[1, 1]]))
    assert "clipped at 255" in str(NoiseModel(3, (VarianceCurve((0,), (9,), high=255),)))


def test_photon_variance():
    (curve,) = NoiseModel.poisson(2, offset=100, read_sigma=3).curves
    assert curve([0, 100, 1100]) == pytest.approx([0, 9, 2009])


def test_kernel_sets_sigma_unless_it_is_given():
    assert NoiseModel.correlated([3, 4]).sigma == 5
    assert NoiseModel.correlated([3, 4], 2).sigma == 2


def test_a_stored_model_denoises_to_the_same_bits(tmp_path):
    curve = VarianceCurve((0, 100, 200), (4, 20, 9), 0, 255)
    mixing = [[0.8, 0.6], [0.8, -0.6]]
    model = NoiseModel(3, (curve,), mixing, NoiseModel.correlated([[1, 2, 1]]).spectrum, processed=True)
    cosparse.save(model, tmp_path / "noise.npz")
    noisy = np.random.default_rng(0).normal(100, 4, (30, 30, 2))
    results = [cosparse.denoise(noisy, noise=each) for each in (model, cosparse.load(tmp_path / "noise.npz"))]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NoiseModel(-1), "sigma"),
        (lambda: NoiseModel(1, spectrum=-np.ones((1, 4))), "spectrum"),
        (lambda: NoiseModel(1, spectrum=np.zeros((1, 4))), "spectrum"),
        (lambda: NoiseModel(1, mixing=np.ones(3)), "mixing"),
        (lambda: NoiseModel.poisson(0), "gain"),
        (lambda: NoiseModel.correlated([0, 0]), "kernel"),
        (lambda: VarianceCurve((1, 0), (1, 1)), "levels"),
        (lambda: VarianceCurve((0,), (-1,)), "variances"),
        (lambda: VarianceCurve((0,), (1,), 5, 5), "low"),
    ],
)
def test_impossible_models(build, message):
    with pytest.raises(ValueError, match=message):
        build()
