import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

import cosparse

RNG = np.random.default_rng(0)
NOISY = (np.kron(RNG.uniform(50, 200, (20, 20)), np.ones((10, 10))) + RNG.normal(0, 15, (200, 200))).astype(
    "f4"
)


@pytest.fixture(autouse=True)
def _beside_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", NOISY)


@pytest.mark.parametrize(
    "options",
    [
        {"quality": "fast"},
        {"sigma": np.linspace(10, 20, 200)},
        {"noise": cosparse.NoiseModel(15)},
        {"method": cosparse.dct_operator((4, 4))},
        {"batch_axes": 0, "sigma": 15},
        {"spacing": [1, 3]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_it_takes_the_options_of_denoise(options):
    seen = []
    report = cosparse.denoise_file("a.tif", Path("b.tif"), progress=seen.append, **options)
    assert np.array_equal(tifffile.imread("b.tif"), cosparse.denoise(NOISY, **options))
    assert json.loads(json.dumps(report)) == report and report["done"] == seen[-1] == 1


def test_a_denoiser_is_given_as_itself_or_as_its_file():
    (denoiser := cosparse.Denoiser(patch_shape=4).fit(NOISY)).save("model.npz")
    for model in denoiser, "model.npz":
        cosparse.denoise_file("a.tif", "b.npy", model=model, quality="fast", overwrite=True)
        assert np.array_equal(np.load("b.npy"), denoiser.denoise(NOISY, quality="fast"))


@pytest.mark.filterwarnings("ignore:the program itself")
def test_an_interrupted_call_resumes_unless_its_map_has_changed():
    def interrupt(done):
        if done > 0.3:
            raise KeyboardInterrupt

    options = {"sigma": np.linspace(10, 20, 200), "quality": "fast", "memory": "8MB", "n_jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        cosparse.denoise_file("a.tif", "b.tif", progress=interrupt, **options)
    with pytest.raises(ValueError, match="other options"):
        cosparse.denoise_file("a.tif", "b.tif", **options | {"sigma": np.linspace(10, 21, 200)})
    (image,) = cosparse.denoise_file("a.tif", "b.tif", **options)["files"][0]["images"]
    assert 0 < image["resumed"] < image["blocks"]
    assert np.array_equal(tifffile.imread("b.tif"), cosparse.denoise(NOISY, **options | {"memory": "2MB"}))


def test_one_input_raises_its_failure_and_several_warn():
    Path("broken.png").write_text("not a picture")
    with pytest.raises(ValueError, match="does not begin as a PNG"):
        cosparse.denoise_file("broken.png", "out")
    with pytest.warns(UserWarning, match="broken.png: it does not begin"):
        report = cosparse.denoise_file(["broken.png", "a.tif"], "out")
    assert [file["status"] for file in report["files"]] == ["failed", "done"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"colour": 1}, "no option 'colour'"),
        ({"columns": "v"}, "no input is one"),
        ({"dtype": "bool"}, "dtype must be"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cosparse.denoise_file("a.tif", "b.tif", **options)
