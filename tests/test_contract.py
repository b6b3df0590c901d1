"""The input contract, for every method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cosparse
from cosparse.denoising.method import METHODS

every_method = pytest.mark.parametrize("method", METHODS)
few = settings(max_examples=6)

RNG = np.random.default_rng(0)
CLEAN = np.kron(RNG.uniform(50, 200, (5, 5)), np.ones((8, 8)))
NOISE = RNG.standard_normal(CLEAN.shape)
NOISY = CLEAN + 15 * NOISE


def rms(values):
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


@every_method
@pytest.mark.parametrize(
    ("dtype", "result"),
    [("u1", "f4"), (">i2", "f4"), ("f2", "f4"), (">f4", "f4"), ("i4", "f8"), ("u8", "f8"), ("g", "f8")],
)
def test_any_dtype_keeps_its_shape_and_units(method, dtype, result):
    data = np.asfortranarray(NOISY.clip(0, 255).astype(dtype))[::-1]
    data.flags.writeable = False
    out = cosparse.denoise(data, method=method)
    assert out.dtype == np.dtype(result)
    assert rms(out[::-1] - CLEAN) < 0.6 * 15


@every_method
@few
@given(st.integers(-18, 18), st.sampled_from([-1e3, 0, 1e4]), st.sampled_from(["f4", "f8"]), st.booleans())
def test_scale_and_offset_change_nothing(method, exponent, offset, dtype, known):
    a = 1.7 * 10.0**exponent
    plain = cosparse.denoise(NOISY.astype(dtype), 15 if known else None, method=method)
    moved = cosparse.denoise((a * (NOISY + offset)).astype(dtype), 15 * a if known else None, method=method)
    assert rms(moved.astype(float) / a - offset - plain) < 0.05 * 15


@every_method
@pytest.mark.parametrize("gain", [300, 2e4])
def test_high_contrast_is_denoised_as_well_as_any_other(method, gain):
    usual = rms(cosparse.denoise(NOISY, 15, method=method) - CLEAN) / 15
    assert rms(cosparse.denoise(gain * CLEAN + 2 * NOISE, 2, method=method) - gain * CLEAN) / 2 < usual + 0.1


@every_method
def test_contrast_past_float64_arithmetic_does_no_harm(method):
    assert rms(cosparse.denoise(1e8 * CLEAN + NOISE, 1, method=method) - 1e8 * CLEAN) < 1.1


@every_method
def test_hot_pixels_are_neither_smeared_nor_taken_for_noise(method):
    hot = np.zeros(CLEAN.shape, bool)
    hot[[5, 20, 33], [9, 27, 14]] = True
    out = cosparse.denoise(NOISY + 5e4 * hot, method=method)
    assert np.abs(out - NOISY - 5e4)[hot].max() < 60
    assert np.abs(out - CLEAN)[~hot].max() < 60
    assert rms((out - CLEAN)[~hot]) < 0.65 * 15


@every_method
def test_complex_data_keeps_its_phase(method):
    clean = CLEAN * np.exp(1j * CLEAN / 99)
    out = cosparse.denoise((clean + 15 * (NOISE + 1j * NOISE.T[::-1])).astype("c8"), method=method)
    assert out.dtype == np.complex64
    assert rms(out - clean) < 0.6 * 15 * 2**0.5


@every_method
@few
@given(st.sampled_from([np.nan, np.inf, -np.inf, "masked"]), st.integers(0, 99))
def test_gaps_come_back_as_they_were_and_do_not_spread(method, gap, seed):
    gaps = np.random.default_rng(seed).random(CLEAN.shape) < 0.02
    gaps[10:16, 20:30] = True
    data = np.ma.array(NOISY + 1e9 * gaps, mask=gaps) if gap == "masked" else np.where(gaps, gap, NOISY)
    out = cosparse.denoise(data, method=method)
    np.testing.assert_array_equal(np.ma.getdata(out)[gaps], np.ma.getdata(data)[gaps])
    np.testing.assert_array_equal(np.ma.getmask(out), np.ma.getmask(data))
    usual = rms((cosparse.denoise(NOISY, method=method) - CLEAN)[~gaps])
    assert rms((np.ma.getdata(out) - CLEAN)[~gaps]) < usual + 0.1 * 15


@every_method
@given(
    st.lists(st.integers(1, 7), min_size=1, max_size=4) | st.tuples(st.integers(1, 3), st.integers(20, 99))
)
@settings(max_examples=15)
def test_any_shape_is_denoised(method, shape):
    noise = np.random.default_rng(0).standard_normal(shape)
    out = cosparse.denoise(noise, 1, method=method, channel_axis=None)
    assert out.shape == noise.shape
    assert out.std() <= (0.75 if noise.size >= 30 else 1.001) * noise.std()


@every_method
def test_borders_are_denoised_too(method):
    error = cosparse.denoise(NOISY, 15, method=method) - CLEAN
    assert rms(np.concatenate([error[0], error[-1], error[:, 0], error[:, -1]])) < 0.6 * 15


@every_method
@pytest.mark.parametrize("sigma", [None, 15])
def test_noise_free_data_is_returned_unchanged(method, sigma):
    for flat in (np.full((20, 20), 0.1), np.full((9, 9), np.nan)):
        np.testing.assert_array_equal(cosparse.denoise(flat, sigma, method=method), flat)
    alpha = 255.0 * (CLEAN > 120)
    out = cosparse.denoise(np.dstack([NOISY, NOISY.T, NOISY[::-1], alpha]), sigma, method=method)
    np.testing.assert_array_equal(out[..., 3], alpha)
    assert rms(out[..., 0] - CLEAN) < 0.7 * 15


@every_method
def test_the_bits_do_not_depend_on_the_call_or_the_threads(method):
    noisy = np.tile(CLEAN, (4, 4)) + 15 * np.random.default_rng(1).standard_normal((160, 160))
    before = noisy.copy()
    first, second = (cosparse.denoise(noisy, method=method, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(noisy, before)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"data": []}, "data"),
        ({"data": 3.0}, "data"),
        ({"data": [["a"]]}, "data"),
        ({"data": [[1], [1, 2]]}, "data"),
        ({"data": np.ones((2,) * 7)}, "spatial axes"),
        ({"sigma": -1}, "sigma"),
        ({"sigma": np.nan}, "sigma"),
        ({"sigma": "high"}, "sigma"),
        ({"noise": "pink"}, "noise"),
        ({"method": "bm3d"}, "method"),
        ({"method": 3}, "method"),
        ({"quality": "good"}, "quality"),
        ({"channel_axis": 2}, "channel_axis"),
        ({"channel_axis": "last"}, "channel_axis"),
        ({"batch_axes": (0, 1)}, "batch_axes"),
        ({"batch_axes": 0, "channel_axis": 0}, "batch_axes"),
        ({"spacing": (1,)}, "spacing"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"patch_shape": (4, 4, 4)}, "patch_shape"),
        ({"patch_shape": 40}, "patch_shape"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "x"}, "random_state"),
        ({"progress": True}, "progress"),
    ],
)
def test_errors_name_the_argument(options, named):
    with pytest.raises((ValueError, TypeError), match=named):
        cosparse.denoise(**{"data": NOISY} | options)
