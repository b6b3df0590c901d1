import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import skimage
import xarray as xr
from scipy.ndimage import gaussian_filter

import cosparse
from cosparse.pipeline.fit import Fitted

FAST = {"quality": "fast", "n_jobs": 1}
CLEAN = skimage.data.camera()[40:340, 100:380].astype(np.float32)
NOISE = np.random.default_rng(0).standard_normal(CLEAN.shape, np.float32)
NOISY = CLEAN + 20 * NOISE


def rms(a):
    return np.sqrt(np.nanmean(np.abs(a) ** 2))


def loss(chunked, whole, clean):
    return 20 * np.log10(rms(chunked - clean) / rms(whole - clean))


@pytest.fixture(scope="module")
def volume():
    rng = np.random.default_rng(0)
    clean = 100 * (gaussian_filter(rng.standard_normal((70, 64, 90), np.float32), 3) > 0).astype(np.float32)
    noisy = clean + 20 * rng.standard_normal(clean.shape, np.float32)
    denoiser = cosparse.Denoiser(20, **FAST).fit(noisy)
    return clean, noisy, denoiser, denoiser.denoise(noisy)


def test_the_input_chunks_do_not_matter_and_there_are_no_seams(volume):
    clean, noisy, denoiser, whole = volume
    uneven = ((3, 50, 17), (64,), (41, 1, 48))
    lazy = [denoiser.denoise(da.from_array(noisy, c), memory="8MB") for c in (uneven, -1, (2, 64, 5))]
    assert all(isinstance(each, da.Array) and each.npartitions >= 4 for each in lazy)
    first, *others = (each.compute() for each in lazy)
    assert all(np.array_equal(first, other) for other in others)
    assert abs(loss(first, whole, clean)) < 0.02
    for axis, chunks in enumerate(lazy[0].chunks):
        for cut in np.cumsum(chunks)[:-1]:
            part, full, truth = (a.take([cut - 1, cut], axis) for a in (first, whole, clean))
            assert rms(part - full) < 0.1 * rms(full - truth) and loss(part, full, truth) < 0.15


@pytest.mark.parametrize("shape", [(130, 128, 12), (24, 60, 96)])
def test_blocks_search_along_the_same_axis_as_the_whole(shape):
    rng = np.random.default_rng(0)
    clean = 2000 * gaussian_filter(rng.standard_normal(shape, np.float32), (1, 5, 5))
    noisy = clean + 20 * rng.standard_normal(shape, np.float32)
    denoiser = cosparse.Denoiser(20, series_axis=None, **FAST).fit(noisy)
    lazy, whole = denoiser.denoise(da.from_array(noisy), memory="4MB"), denoiser.denoise(noisy)
    assert lazy.npartitions > 1 and rms(lazy.compute() - whole) < 0.04 * rms(whole - clean)


def test_an_array_that_fits_is_not_read_early_and_gives_the_same_bits():
    reads = []
    data = da.from_array(NOISY, 100).map_blocks(lambda x: reads.append(1) or x, meta=NOISY[:0, :0])
    lazy = cosparse.denoise(data, **FAST)
    assert not reads
    assert np.array_equal(lazy.compute(), cosparse.denoise(NOISY, **FAST))


def test_fitting_reads_only_a_part_of_a_huge_array():
    reads = []

    def chunk(block_id):
        reads.append(block_id)
        return np.random.default_rng(block_id).standard_normal((512, 512), np.float32)

    data = da.map_blocks(chunk, chunks=((512,) * 60,) * 2, meta=NOISY[:0, :0])
    lazy = cosparse.denoise(data, memory="50MB", **FAST)
    assert len(reads) < data.npartitions / 20
    assert np.prod(lazy.chunksize) * 44 < 50e6
    assert lazy[:100, :100].std().compute() < 0.2
    assert cosparse.estimate_noise(data).sigma == pytest.approx(1, rel=0.02)
    assert cosparse.Denoiser(**FAST).fit(data).model_


@pytest.mark.parametrize("source", ["zarr", "corrected", "planes"])
def test_memory_does_not_grow_with_the_array(source, tmp_path, monkeypatch):
    monkeypatch.setattr("cosparse.pipeline.lazy.process_block", lambda options, values, fitted: (values, []))
    monkeypatch.setattr(
        "cosparse.pipeline.run.fit_for_blocks", lambda *_: Fitted(cosparse.NoiseModel(1), None)
    )
    monkeypatch.setattr(Fitted, "halo", lambda *_: np.full(3, 8))
    chunks = (4, 200, 200) if source == "planes" else 100
    data = da.ones((1600, 200, 200), chunks=chunks, dtype=np.float32) * 2
    if source == "corrected":
        data = da.concatenate([data[:700], data[700:]]) / da.ones(200, chunks=100, dtype=np.float32)
    if source == "zarr":
        data.to_zarr(tmp_path / "a.zarr")
        data = da.from_zarr(tmp_path / "a.zarr").astype(np.float32)
    total = cosparse.denoise(data, memory="40MB").sum(dtype=float)
    tracemalloc.start()
    try:
        assert total.compute(scheduler="sync") == 2 * data.size
        assert tracemalloc.get_traced_memory()[1] < 40e6 < data.nbytes / 6
    finally:
        tracemalloc.stop()


RAMP = np.linspace(5, 40, CLEAN.shape[1], dtype=np.float32) * np.ones_like(CLEAN)
COLOUR = skimage.data.astronaut()[:200, 150:350].astype(np.float32)
RNG = np.random.default_rng(1)
SIGNAL = np.repeat(RNG.uniform(0, 100, 3000), 50)
CASES = {
    "photons": (RNG.poisson(CLEAN / 5).astype(np.uint16), CLEAN / 5, {}, 2),
    "correlated": (CLEAN + 40 * gaussian_filter(NOISE, 0.8), CLEAN, {}, 3),
    "rician": (np.hypot(NOISY, 20 * NOISE[::-1]), CLEAN, {"noise": "rician", "sigma": 20}, 2),
    "model": (NOISY, CLEAN, {"noise": cosparse.NoiseModel(20)}, 2),
    "map": (CLEAN + RAMP * NOISE, CLEAN, {"sigma": RAMP}, 4),
    "row of sigmas": (CLEAN + RAMP * NOISE, CLEAN, {"sigma": RAMP[0]}, 4),
    "lazy map": (CLEAN + RAMP * NOISE, CLEAN, {"sigma": da.from_array(RAMP, 37)}, 4),
    "complex": (NOISY + 20j * NOISE[::-1], CLEAN, {}, 4),
    "colour": (COLOUR + RNG.normal(0, (10, 20, 30), COLOUR.shape), COLOUR, {"sigma": (10, 20, 30)}, 6),
    "signal": (SIGNAL + RNG.normal(0, 10, SIGNAL.shape), SIGNAL, {"quality": "balanced"}, 2),
    "enlarged": (NOISY.repeat(2, 0).repeat(2, 1), CLEAN.repeat(2, 0).repeat(2, 1), {}, 8),
    "enlarged, sigma": (NOISY.repeat(3, 1), CLEAN.repeat(3, 1), {"sigma": 20}, 8),
    "copies": (np.stack([NOISY] * 3), CLEAN, {"spacing": (1, 1, 1)}, 8),
    "copies, sigma": (np.stack([NOISY] * 3), CLEAN, {"sigma": 20}, 8),
    "pursuit": (NOISY, CLEAN, {"method": "finite-difference"}, 2),
    "large items": (np.stack([NOISY, CLEAN + 5 * NOISE], 1), CLEAN[:, None], {"batch_axes": 1}, 2),
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_input_is_denoised_as_in_memory(case):
    noisy, clean, options, megabytes = CASES[case]
    options = FAST | options
    lazy = cosparse.denoise(
        da.from_array(noisy, 64 + 9000 * (noisy.ndim == 1)), memory=megabytes * 1e6, **options
    )
    whole, chunked = cosparse.denoise(noisy, **options), lazy.compute()
    assert lazy.npartitions > 1 and lazy.dtype == chunked.dtype == whole.dtype
    assert loss(chunked, whole, clean) < 0.1


def test_small_items_give_the_same_bits():
    stack = np.stack([CLEAN[:60, :60] + sigma * NOISE[:60, :60] for sigma in range(5, 40, 5)])
    lazy = cosparse.denoise(da.from_array(stack, 25), batch_axes=0, memory="0.5MB", **FAST)
    assert lazy.numblocks == (4, 1, 1)
    assert np.array_equal(lazy.compute(), cosparse.denoise(stack, batch_axes=0, **FAST))


def test_gaps_come_back_as_they_were():
    data = np.ma.masked_where(NOISE > 2, NOISY.copy())
    data.data[100:170, 120:160], data.data[5, 5] = np.nan, np.inf
    result = cosparse.denoise(da.from_array(data, 70), memory="2MB", **FAST).compute()
    kept = data.mask | ~np.isfinite(data.data)
    assert np.array_equal(result.mask, data.mask)
    assert np.array_equal(result.data[kept], data.data[kept], equal_nan=True)
    assert rms((result.data - CLEAN)[~kept]) < 9


@pytest.mark.parametrize("by_map", [False, True])
def test_a_small_subject_in_a_large_void_is_found(by_map):
    data = np.zeros((4000, 4000), np.float32)
    data[3000:3300, 100:380] = NOISY
    options = {"sigma": 20.0 * (data != 0)} if by_map else {}
    data[:2000] += np.resize(NOISE, (2000, 4000)) * by_map
    lazy = cosparse.denoise(da.from_array(data, 1000), memory="30MB", **options)
    assert rms(lazy[3000:3300, 100:380].compute() - CLEAN) < 9
    assert np.array_equal(lazy[:50, :50].compute(), data[:50, :50])


def test_the_result_can_be_stored(tmp_path):
    cosparse.denoise(da.from_array(NOISY), memory="2MB", **FAST).to_zarr(tmp_path / "a.zarr")
    assert rms(da.from_zarr(tmp_path / "a.zarr").compute() - CLEAN) < 9


def test_constant_data_is_returned_unchanged():
    assert (cosparse.denoise(da.full((500, 500), 7, chunks=99), memory="2MB").compute() == 7).all()


def test_progress_follows_the_computation_and_threads_do_not_change_it():
    seen = []
    lazy = cosparse.denoise(da.from_array(NOISY), memory="2MB", quality="fast", progress=seen.append)
    assert not seen
    result = lazy.compute()
    assert seen == sorted(seen) and len(seen) == lazy.npartitions and seen[-1] == 1
    again = cosparse.denoise(da.from_array(NOISY), memory="2MB", **FAST)
    assert np.array_equal(result, pickle.loads(pickle.dumps(again)).compute())


@pytest.mark.parametrize("lazy", [False, True])
def test_a_data_array_keeps_its_labels(lazy):
    values = np.stack([NOISY[:50, :60], NOISY[50:100, :60]])
    data = xr.DataArray(
        values, {"t": [1.5, 2.5], "x": np.arange(60)}, ("t", "y", "x"), "cells", {"unit": "K"}
    )
    data.encoding = {"dtype": "uint8"}
    sigma = xr.DataArray([20, 21], dims="t")
    result = cosparse.denoise(data.chunk(x=7) if lazy else data, sigma, batch_axes="t", **FAST)
    assert isinstance(result.data, da.Array) == lazy and not result.encoding
    expected = cosparse.denoise(values, np.array([20, 21])[:, None, None], batch_axes=0, **FAST)
    xr.testing.assert_identical(result.compute(), data.copy(data=expected))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (da.from_array(NOISY), {"memory": "lots"}, "memory must be"),
        (da.from_array(NOISY), {"memory": "10kB"}, "the smallest needs"),
        (da.from_array(NOISY), {"quality": "good"}, "quality must be"),
        (da.from_array(NOISY), {"sigma": da.ones((3, 3))}, "sigma must broadcast"),
        (da.arange(99)[da.arange(99) > 5], {}, "compute_chunk_sizes"),
        (da.zeros((0, 4)), {}, "one sample"),
        (xr.DataArray(NOISY), {"batch_axes": "time"}, "one of the dimensions"),
    ],
)
def test_mistakes_are_refused_at_once(data, options, message):
    with pytest.raises(ValueError, match=message):
        cosparse.denoise(data, **options)
