"""The noise from other files, and defects, on the command line."""

import json

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter
from skimage import data

import cosparse

CLEAN = gaussian_filter(data.camera()[100:228, 150:278] * 1.0, 1)


def normal(seed=0, shape=CLEAN.shape):
    return np.random.default_rng(seed).standard_normal(shape)


def write(**arrays):
    for name, values in arrays.items():
        tifffile.imwrite(f"{name}.tif", values.astype(np.float32), photometric="minisblack")


def error(name="out.tif", clean=CLEAN):
    return np.std(tifffile.imread(name) - clean)


def test_a_map_of_sigma(cli):
    sigmas = np.linspace(0, 30, 128) * np.ones((128, 1))
    write(noisy=CLEAN + sigmas * normal(), sigma=sigmas)
    assert cli("denoise noisy.tif --sigma sigma.tif -o out.tif").status == 0
    expected = cosparse.denoise(tifffile.imread("noisy.tif"), tifffile.imread("sigma.tif"))
    np.testing.assert_allclose(tifffile.imread("out.tif"), expected, atol=1e-3)


def test_a_stored_model_and_a_dark_frame_remove_blotches(cli):
    def blotches(seed, shape=CLEAN.shape):
        return 100 * gaussian_filter(normal(seed, shape), 1.5, axes=(-2, -1))

    write(noisy=CLEAN + blotches(0), dark=blotches(1, (5, 256, 256)), one=blotches(1, (400, 400)))
    assert cli("noise one.tif --noise correlated -o camera.npz").status == 0
    assert cli("denoise noisy.tif --noise camera.npz -o stored.tif").status == 0
    assert cli("denoise noisy.tif --dark dark.tif -o out.tif").status == 0
    assert max(error(), error("stored.tif")) < 0.7 * error("noisy.tif")
    cosparse.denoise_file("noisy.tif", "python.tif", noise="camera.npz")
    assert error("python.tif") == error("stored.tif")


@pytest.mark.parametrize("frames", ["--dark dark.tif --flat flat.tif", "--flat flat.tif"])
def test_frames_give_the_gain(cli, frames):
    def exposed(level, seed):
        return 100 + 4 * np.random.default_rng(seed).poisson(level / 4) + 2 * normal(seed + 5)

    write(noisy=exposed(CLEAN, 0), dark=exposed(0 * CLEAN, 1), flat=exposed(0 * CLEAN + 400, 2))
    assert cli(f"denoise noisy.tif {frames} -o out.tif").status == 0
    model = cosparse.NoiseModel.poisson(4, offset=100, read_sigma=2)
    assert error() < 1.03 * np.std(cosparse.denoise(tifffile.imread("noisy.tif"), noise=model) - CLEAN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sigma 1,5", "a number or a file"),
        ("--noise gauss", "one of auto"),
        ("--noise dark.tif", "--dark or --flat"),
        ("--noise denoiser.npz", "--model"),
        ("--sigma small.tif", "broadcast"),
        ("--dark dark.tif --sigma 3", "leave out"),
        ("--dark noisy.tif --flat dark.tif", "brighter"),
        ("--dark small.tif", "no noise"),
        ("--dark absent.tif", "--dark absent.tif"),
        ("--stripes Z", "YX"),
    ],
)
def test_bad_options(cli, options, message, tmp_path):
    write(noisy=CLEAN + 10 * normal(), dark=10 * normal(1), small=np.ones((30, 30)))
    cosparse.Denoiser().save("denoiser.npz")
    outcome = cli(f"denoise noisy.tif -o out.tif {options}")
    assert outcome.status and message in outcome.err[-1] and not (tmp_path / "out.tif").exists()


def test_kept_outliers_are_reported(cli):
    write(sound=(noisy := CLEAN + 10 * normal()))
    assert not cli("denoise sound.tif -o same.tif").err
    noisy[[10, 90], [20, 5]] = 3000
    write(hot=noisy)
    outcome = cli("denoise hot.tif -o kept.tif --json")
    assert "--outliers remove" in outcome.err[0]
    assert json.loads(outcome.out)["files"][0]["images"][0]["outliers"] == pytest.approx(2 / noisy.size)
    assert not cli("denoise hot.tif -o out.tif --outliers remove").err
    assert error() < 1.02 * error("same.tif")


@pytest.mark.parametrize("axis", ["1", "x", "-1"])
def test_stripes(cli, axis):
    noisy = CLEAN + 5 * normal()
    noisy[[30, 70]] += 80
    write(noisy=noisy)
    assert cli(f"denoise noisy.tif -o out.tif --stripes {axis}").status == 0
    assert error() < 3
