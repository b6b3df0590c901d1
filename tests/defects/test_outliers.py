import dask.array as da
import defect_scenes
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage import data

from cosparse import denoise, diagnose, find_outliers

CAMERA = data.camera()[::2, ::2] * 1.0
CELLS = gaussian_filter(CAMERA, 2)


def with_noise(clean, sigma=20):
    return clean + sigma * np.random.default_rng(0).standard_normal(clean.shape)


def error(estimate, clean):
    return 10 * np.log10(np.nanmean(np.abs(estimate - clean) ** 2))


def photons(scene, rng):
    return rng.poisson(scene) + rng.normal(0, 3, scene.shape)


@pytest.mark.parametrize(
    ("clean", "kind"),
    [(CAMERA, "salt and pepper"), (CAMERA, "dead"), (CELLS, "hot"), (CELLS, "salt and pepper")],
)
def test_two_percent_cost_little(clean, kind):
    noisy = with_noise(clean)
    spoiled = defect_scenes.with_outliers(np.random.default_rng(1), noisy, kind, 20, 255)
    assert error(denoise(spoiled, outliers="remove"), clean) < error(denoise(noisy), clean) + 0.3


@pytest.mark.parametrize("sigma", [5, 20])
def test_a_picture_without_any_is_hardly_touched(sigma):
    noisy = with_noise(CAMERA, sigma)
    assert error(denoise(noisy, outliers="remove"), CAMERA) < error(denoise(noisy), CAMERA) + 0.3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("draw", [defect_scenes.star_field, defect_scenes.spectrum])
def test_stars_and_peaks_are_kept_and_cosmic_rays_found(draw, seed):
    rng = np.random.default_rng(seed)
    scene, is_star = draw(rng)
    noisy = photons(scene, rng)
    assert not find_outliers(noisy).any()
    spoiled = defect_scenes.with_outliers(rng, noisy, "cosmic rays", 12, 0)
    found, is_hit = find_outliers(spoiled), spoiled != noisy
    assert found[(spoiled > noisy + 400) & ~is_star].mean() > (0.97 if scene.ndim == 2 else 0.85)
    assert found[~is_hit].mean() < 0.002


def test_saturated_and_very_bright_stars_are_kept():
    rng = np.random.default_rng(0)
    scene, _ = defect_scenes.star_field(rng, most=200_000)
    assert not find_outliers(photons(scene, rng).clip(max=65535)).any()


def test_clipped_noise_is_not_taken_for_stuck_pixels():
    clipped = with_noise(CAMERA, 30).clip(0, 255).round()
    assert find_outliers(clipped).sum() < 5


def test_single_photons_are_no_outliers():
    counts = np.random.default_rng(0).poisson(CAMERA / 1000)
    assert find_outliers(counts).sum() <= 1
    counts[40, 50] = 60
    assert find_outliers(counts)[40, 50]


def test_the_mask_is_what_is_replaced_in_clean_data():
    spoiled = CELLS.copy()
    spoiled[[0, 30, 255], [0, 40, 100]] = 1e30, -500, 900
    assert np.argwhere(find_outliers(spoiled)).tolist() == [[0, 0], [30, 40], [255, 100]]
    with pytest.warns(UserWarning, match="else was removed"):
        assert np.abs(denoise(spoiled, outliers="remove") - CELLS).max() < 3


def test_faint_hot_pixels_show_in_a_series():
    movie = with_noise(np.stack([CELLS[:64, :64]] * 60))
    movie[:, 20, 30] += 50
    movie[7, 40, 40] += 900
    found = find_outliers(movie)
    assert found[:, 20, 30].all() and found[7, 40, 40] and found.sum() < 65


def test_mosaics_colours_and_complex_data():
    colours = with_noise(gaussian_filter(data.astronaut()[:128, 150:278] * [1.0, 0.5, 0.2], (1, 1, 0)), 3)
    y, x = np.indices(colours.shape[:2])
    mosaic = colours[y, x, y % 2 + x % 2]
    for values, place in (
        (colours, (50, 60, 2)),
        (mosaic, (51, 61)),
        (colours[..., 0] + 1j * colours[..., 1], (9, 9)),
    ):
        spoiled = values.copy()
        spoiled[place] += 150
        assert np.argwhere(find_outliers(spoiled)).tolist() == [list(place)]
        assert abs(denoise(spoiled, outliers="remove")[place] - values[place]) < 15


def test_gaps_labels_and_blocks():
    noisy = defect_scenes.with_outliers(np.random.default_rng(1), with_noise(CELLS), "hot", 20, 0)
    noisy[100:120, 50:90] = np.nan
    found = find_outliers(xr.DataArray(noisy, dims=("y", "x")))
    assert found.dims == ("y", "x") and found.dtype == bool and not found[100:120, 50:90].any()
    assert np.array_equal(found, find_outliers(da.from_array(noisy, 100)))
    whole, blocks = (denoise(noisy, outliers="remove", memory=memory) for memory in (None, "4.5MB"))
    assert np.array_equal(np.isnan(whole), np.isnan(noisy))
    assert error(blocks, CELLS) < error(whole, CELLS) + 0.15


def test_the_default_keeps_them_and_the_report_says_so():
    noisy = with_noise(CAMERA)
    assert not diagnose(noisy, denoise(noisy)).outliers
    noisy[[10, 30, 50], [10, 200, 20]] = 5000
    assert (result := denoise(noisy))[10, 10] > 4900
    assert (report := diagnose(noisy, result)).outliers == pytest.approx(3 / noisy.size)
    assert "outliers='remove'" in str(report)
    assert not diagnose(noisy, denoise(noisy, outliers="remove")).outliers


@pytest.mark.filterwarnings("ignore::cosparse.ResultWarning")
@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([1, 2, 5, 7, 13, 30]), min_size=1, max_size=3), st.sampled_from([1e-18, 1, 1e18])
)
def test_any_shape_and_scale(shape, scale):
    values = with_noise(np.zeros(shape)).astype(np.float32)
    values.flat[values.size // 2] = 1000
    result = denoise(values * np.float32(scale), outliers="remove", quality="fast")
    assert result.shape == values.shape and np.isfinite(result).all()
    assert np.array_equal(find_outliers(values * np.float32(scale)), find_outliers(values))


def test_a_bad_option():
    with pytest.raises(ValueError, match="outliers must be"):
        denoise(CAMERA, outliers=True)
