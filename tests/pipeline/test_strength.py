import numpy as np
import pytest
import series_scenes
from skimage import data

from cosparse import denoise
from cosparse.cli.app import run

RNG = np.random.default_rng(0)
PICTURE = data.camera()[60:188, 150:278] + 10.0
NOISY = {
    "white": PICTURE + RNG.normal(0, 15, PICTURE.shape),
    "photons": 4.0 * RNG.poisson(PICTURE / 4),
    "a movie of photons": 5.0 * RNG.poisson(series_scenes.calcium(RNG, 32, 100) / 5),
}


@pytest.mark.parametrize("kind", NOISY)
def test_under_1_that_share_is_removed(kind):
    noisy = NOISY[kind]
    np.testing.assert_allclose(
        noisy - denoise(noisy, strength=0.6), 0.6 * (noisy - denoise(noisy)), atol=1e-9
    )
    assert np.array_equal(denoise(noisy, strength=0), noisy)


@pytest.mark.parametrize("kind", NOISY)
def test_over_1_it_is_smoother_and_keeps_its_mean(kind):
    results = [denoise(NOISY[kind], strength=strength) for strength in (1, 2, 4)]
    removed = [np.std(NOISY[kind] - each) for each in results]
    assert 1.005 * removed[0] < removed[1] < removed[2] / 1.005
    assert results[2].mean() == pytest.approx(NOISY[kind].mean(), rel=0.005)


def test_gaps_and_no_data_values_stay():
    noisy = NOISY["white"].astype(np.float32)
    noisy[:9], noisy[20, 20], noisy[30, 30] = -3.4e38, np.nan, np.inf
    result = denoise(noisy, strength=0.5)
    assert (result[:9] == noisy[:9]).all() and np.isnan(result[20, 20]) and result[30, 30] == np.inf


@pytest.mark.parametrize("strength", [-0.1, 11, np.nan, "high"])
def test_an_impossible_strength_is_refused(strength):
    with pytest.raises((ValueError, TypeError), match="strength"):
        denoise(NOISY["white"], strength=strength)


def test_the_command_takes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", NOISY["white"])
    assert run(["denoise", "a.npy", "-o", "b.npy", "--strength", "1.5"]) == 0
    assert np.array_equal(np.load("b.npy"), denoise(NOISY["white"], strength=1.5))
