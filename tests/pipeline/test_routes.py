"""Every route fits the same noise and gives the same result: memory, Dask, a file, and the command."""

import json
import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import skimage

import cosparse
from cosparse.cli.app import run

RNG = np.random.default_rng(0)
CLEAN = skimage.data.camera().astype(np.float32)
NOISY = CLEAN + 20 * RNG.standard_normal(CLEAN.shape, np.float32)
VOLUME = np.kron(RNG.uniform(0, 200, (4, 4, 4)), np.ones((7, 7, 7))) + RNG.normal(0, 20, (28, 28, 28))
ARRAYS = {
    "small": NOISY[:200, :220],
    "large": np.tile(CLEAN, (2, 3)) + 20 * RNG.standard_normal((1024, 1536), np.float32),
    "enlarged": np.kron(NOISY[:150, :150], np.ones((2, 2), np.float32)),
    "large and enlarged": np.kron(NOISY, np.ones((3, 2), np.float32)),
    "an enlarged volume": np.kron(VOLUME, np.ones((4, 4, 4))).astype(np.float32),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sigma_in(report):
    return report["files"][0]["images"][0]["sigma"]


@pytest.mark.parametrize("kind", ARRAYS)
def test_every_route_reports_the_noise_that_denoise_uses(kind, capsys):
    np.save("a.npy", noisy := ARRAYS[kind])
    model, clean = cosparse.estimate_noise(noisy), cosparse.denoise(noisy, quality="fast")
    assert model.sigma == pytest.approx(20, rel=0.05)
    assert ("enlarged" in str(model)) == ("enlarged" in kind)
    assert np.array_equal(cosparse.denoise(noisy, noise=model, quality="fast"), clean)
    run(["noise", "a.npy", "--json"])
    sigmas = [
        cosparse.estimate_noise(da.from_array(noisy, 77)).sigma,
        cosparse.diagnose(noisy, clean).model.sigma,
        sigma_in(json.loads(capsys.readouterr().out)),
        sigma_in(cosparse.denoise_file("a.npy", "b.npy", quality="fast")),
        sigma_in(cosparse.denoise_file("a.npy", "b.zarr", quality="fast")),
    ]
    assert sigmas == pytest.approx([model.sigma] * 5, rel=1e-12)
    assert np.array_equal(np.load("b.npy"), clean)


@pytest.mark.parametrize(("kind", "memory"), [("small", "1MB"), ("large", "20MB"), ("enlarged", "3MB")])
def test_blocks_give_the_same_bits_in_memory_and_in_dask(kind, memory):
    noisy, options = ARRAYS[kind], {"quality": "fast", "memory": memory}
    lazy, blocked = cosparse.denoise(da.from_array(noisy, 130), **options), cosparse.denoise(noisy, **options)
    assert lazy.npartitions > 1 and np.array_equal(lazy.compute(), blocked)
    assert np.std(blocked - cosparse.denoise(noisy, quality="fast")) < 0.02 * 20


def test_independent_items_report_their_own_noise(capsys):
    np.save(
        "a.npy", items := CLEAN[:100, :100] + np.reshape([5, 20], (2, 1, 1)) * RNG.normal(size=(2, 100, 100))
    )
    expected = np.sqrt(np.mean([cosparse.estimate_noise(item).sigma ** 2 for item in items]))
    run(["noise", "a.npy", "--json", "--axes", "NYX"])
    reports = [cosparse.denoise_file("a.npy", name, batch_axes=0) for name in ("b.npy", "b.zarr")]
    assert list(map(sigma_in, [json.loads(capsys.readouterr().out), *reports])) == pytest.approx(
        [expected] * 3
    )


UNDER_EITHER_PLANNER = """
import dask.array as da, numpy as np, cosparse
noisy = np.load("a.npy")
for sigma in None, np.linspace(15, 25, 220)[None]:
    options = {"quality": "fast", "memory": "1MB" if sigma is None else "3MB"}
    lazy_sigma = None if sigma is None else da.from_array(sigma, 50)
    lazy = cosparse.denoise(da.from_array(noisy, 64), lazy_sigma, **options)
    assert max(lazy.numblocks) > 1
    assert np.array_equal(lazy.compute(), cosparse.denoise(noisy, sigma, **options))
tall = np.tile(noisy, (8, 1))
lazy = cosparse.denoise(da.from_array(tall, 200), 20, quality="fast", memory="1MB")
assert np.array_equal(lazy.compute(), cosparse.denoise(tall, 20, quality="fast", memory="1MB"))
rows = noisy.reshape(-1, 4).astype(float)
for kind in cosparse.TransformKSVD, cosparse.UnionOfTransforms:
    learner, whole = kind(max_iter=2).fit(da.from_array(rows, (1000, 4))), kind(max_iter=2).fit(rows)
    assert np.allclose(learner.transform(da.from_array(rows, (1000, 4))).compute(), learner.transform(rows))
    assert np.isclose(learner.score(rows), whole.score(rows), rtol=0.01)
print(hasattr(da.ones(1), "expr"))
"""


@pytest.mark.parametrize("is_planned", [False, True])
def test_dask_with_and_without_query_planning(is_planned):
    np.save("a.npy", ARRAYS["small"])
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": str(is_planned)}
    result = subprocess.run(
        [sys.executable, "-c", UNDER_EITHER_PLANNER],
        env=environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.stdout.strip() == str(is_planned), result.stderr
