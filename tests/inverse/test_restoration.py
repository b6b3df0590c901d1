import dask.array as da
import numpy as np
import pylops
import pytest
from scipy import ndimage, sparse
from skimage import data, restoration

import cosparse

IMAGE = data.camera()[90:154, 200:264].astype(float)
RNG = np.random.default_rng(0)
HALF, NOISE = RNG.random(IMAGE.shape) < 0.5, RNG.standard_normal(IMAGE.shape)
PSF = np.eye(7) / 7
BLURRED = ndimage.convolve(data.camera().astype(float), PSF)[90:154, 200:264] + 2 * NOISE
LINES = (RNG.random((64, 1)) < 0.35) | (np.abs(np.arange(-32, 32))[:, None] < 5)


def psnr(estimate, truth=IMAGE):
    return cosparse.psnr(truth, estimate, peak=255)


def spectrum(image, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(image, axes), axes=axes, norm="ortho"), axes)


TASKS = {
    "inpaint": lambda a=1, b=0, **options: cosparse.inpaint(a * IMAGE + b, missing=HALF, **options),
    "deblur": lambda a=1, b=0, **options: cosparse.deblur(a * BLURRED + b, PSF, **options),
    "mri": lambda a=1, b=0, **options: cosparse.reconstruct_mri(LINES * spectrum(a * IMAGE + b), **options),
}
every_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def test_inpainting_beats_interpolation_and_keeps_known_pixels_exactly():
    image, missing = data.camera()[90:218, 200:328].astype("f4"), np.tile(HALF, (2, 2))
    out = cosparse.inpaint(np.where(missing, np.nan, image))
    assert out.dtype == np.float32
    np.testing.assert_array_equal(out[~missing], image[~missing])
    assert psnr(out, image) > psnr(restoration.inpaint_biharmonic(image * ~missing, missing), image) + 1


def test_what_lies_under_the_mask_is_ignored():
    masked = np.ma.array(np.where(HALF, 1e30, IMAGE), mask=HALF)
    np.testing.assert_array_equal(cosparse.inpaint(masked), TASKS["inpaint"]())


@pytest.mark.parametrize("sigma", [None, 20])
def test_evident_noise_is_removed_while_inpainting(sigma):
    out = cosparse.inpaint(IMAGE + 20 * NOISE, missing=HALF, sigma=sigma)
    assert np.std((out - IMAGE)[~HALF]) < 13


def test_dead_lines_in_colour_are_filled_from_a_plain_mask():
    photograph, dead = data.astronaut()[70:134, 190:254], np.zeros((64, 64), bool)
    dead[20:22], dead[:, 40] = True, True
    holed = photograph * ~dead[..., None]
    interpolated = restoration.inpaint_biharmonic(holed.astype(float), dead, channel_axis=-1)
    assert psnr(cosparse.inpaint(holed, missing=dead), photograph) > psnr(interpolated, photograph) + 1


@pytest.mark.parametrize("shape", [(1500,), (16, 18, 20), (1, 50, 50), (3, 3), (2, 40)])
@pytest.mark.parametrize("is_complex", [False, True])
def test_any_shape_is_restored(shape, is_complex):
    rng = np.random.default_rng(0)
    clean = np.sin(np.indices(shape).sum(axis=0) / 5) * (np.exp(1j) if is_complex else 1)
    missing = np.reshape(np.arange(clean.size) % 7 == 4, shape)
    assert np.abs(cosparse.inpaint(np.where(missing, np.nan, clean)) - clean).max() < 0.15

    def errors(truth):
        blurred = ndimage.convolve1d(truth, [0.25, 0.5, 0.25]) + 0.01 * rng.standard_normal(shape)
        return np.std(blurred - truth), np.std(cosparse.deblur(blurred, [1, 2, 1], sigma=0.01) - truth)

    assert errors(clean)[1] < 0.04
    if shape[-1] > 4:  # The blur hardly changes a slow wave, but it spoils steps.
        before, after = errors((np.indices(shape)[-1] // 4 % 2) * (np.exp(1j) if is_complex else 1.0))
        assert after < 0.5 * before


def test_deblurring_handles_real_borders_and_gaps():
    out = TASKS["deblur"]()
    wiener = max(psnr(restoration.wiener(BLURRED, PSF, weight, clip=False)) for weight in (0.01, 0.1, 1))
    assert psnr(out) > max(wiener, psnr(BLURRED)) + 4
    assert psnr(cosparse.deblur(np.where(NOISE.T > 2, np.nan, BLURRED), PSF)) > psnr(out) - 0.7


def test_a_psf_may_be_larger_than_the_data():
    plain, padded = (cosparse.deblur(BLURRED[:20, :20], psf) for psf in (PSF, np.pad(PSF, 12)))
    assert psnr(padded, IMAGE[:20, :20]) > psnr(plain, IMAGE[:20, :20]) - 0.5


def test_deblurring_at_high_contrast_or_without_noise():
    sharp = 300 * IMAGE
    for noise in (0, 2):
        blurred = ndimage.convolve(300.0 * data.camera(), PSF)[90:154, 200:264] + noise * NOISE
        assert psnr(cosparse.deblur(blurred, PSF) / 300, sharp / 300) > psnr(TASKS["deblur"]()) + 1


def test_mri_with_phase_noise_and_coils():
    y, x = np.indices(IMAGE.shape) / 64
    truth = IMAGE * np.exp(2j * (x + y * y))
    maps = np.stack([np.exp(-4 * (y - centre) ** 2 + 3j * centre * x) for centre in (0, 0.3, 0.7, 1)])
    noise = RNG.standard_normal((2, *maps.shape))
    one = LINES * (spectrum(truth) + noise[0, 0] + 1j * noise[1, 0])
    single = cosparse.reconstruct_mri(one.astype("c8"), sampled=LINES)
    several = cosparse.reconstruct_mri(
        LINES * (spectrum(maps * truth) + noise[0] + 1j * noise[1]), sensitivities=maps
    )
    assert single.dtype == np.complex64
    assert psnr(single, truth) > cosparse.psnr(spectrum(truth), one, peak=255) + 3
    assert psnr(several, truth) > psnr(single, truth) + 2


def test_batch_items_are_restored_as_if_alone():
    slices = LINES * spectrum(np.stack([IMAGE, IMAGE.T]))
    out = cosparse.reconstruct_mri(slices, sampled=LINES, batch_axes=0, quality="fast")
    np.testing.assert_array_equal(out[1], cosparse.reconstruct_mri(slices[1], quality="fast"))


@pytest.mark.parametrize("gain", [1, 1e3])
def test_solve_takes_scipy_and_pylops_operators(gain):
    kept = np.flatnonzero(~HALF)
    matrix = gain * sparse.eye_array(IMAGE.size, format="csr")[kept]
    reference = psnr(TASKS["inpaint"]())
    assert psnr(cosparse.solve(matrix, matrix @ IMAGE.ravel(), IMAGE.shape, sigma=0)) > reference - 1.5
    blur = gain * pylops.signalprocessing.Convolve2D(IMAGE.shape, PSF, offset=(3, 3))
    assert psnr(cosparse.solve(blur, blur @ IMAGE + 2 * gain * NOISE)) > psnr(BLURRED) + 5


@every_task
@pytest.mark.parametrize(("a", "b"), [(1e-18, 0), (1e18, 3e20)])
def test_scale_and_offset_change_nothing(task, a, b):
    assert np.std((task(a, b, quality="fast") - b) / a - task(quality="fast")) < 0.5


@every_task
def test_threads_change_nothing_and_progress_ends_at_one(task):
    seen = []
    np.testing.assert_array_equal(task(quality="fast", n_jobs=1), task(quality="fast", progress=seen.append))
    assert seen == sorted(seen)
    assert seen[-1] == 1


@pytest.mark.parametrize("method", ["transform-ksvd", "finite-difference", cosparse.dct_operator((6, 6))])
def test_the_papers_operators_serve_as_priors(method):
    assert (
        psnr(TASKS["mri"](method=method, quality="fast"))
        > cosparse.psnr(spectrum(IMAGE), LINES * spectrum(IMAGE), peak=255) + 1
    )


def test_constant_data_stays_constant():
    flat = np.full((20, 20), 7.0)
    np.testing.assert_array_equal(cosparse.inpaint(flat, missing=np.eye(20)), flat)
    np.testing.assert_allclose(cosparse.deblur(flat, PSF), flat)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cosparse.inpaint(IMAGE, missing=HALF[1:]), "missing must have the data's shape"),
        (lambda: cosparse.inpaint(IMAGE, missing=HALF | True), "nothing to fill it from"),
        (lambda: cosparse.inpaint(IMAGE, missing=HALF, sigma=-1), "sigma"),
        (lambda: cosparse.deblur(IMAGE, [[1, -1]]), "psf sums to zero"),
        (lambda: cosparse.deblur(IMAGE, np.ones((3, 3, 3))), "psf must have at most"),
        (lambda: cosparse.deblur(IMAGE, [np.nan]), "psf must hold only finite"),
        (lambda: cosparse.reconstruct_mri(IMAGE, sampled=HALF & False), "hides all of k-space"),
        (lambda: cosparse.reconstruct_mri(IMAGE, sensitivities=IMAGE[1:]), "sensitivities"),
        (lambda: cosparse.solve(np.eye(4), np.ones(4)), "shape must be given"),
        (lambda: cosparse.solve(np.eye(4), np.ones(5), 4), "operator must map"),
        (lambda: cosparse.solve(np.zeros((4, 4)), np.ones(4), 4), "only zeros"),
        (lambda: cosparse.solve(np.eye(4) * np.nan, np.ones(4), 4), "NaN"),
        (lambda: cosparse.solve("radon", np.ones(4), 4), "operator must be a matrix"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@every_task
def test_spacing_shapes_the_patches(task):
    plain = task(quality="fast", spacing=(1, 1))
    assert not np.array_equal(task(quality="fast", spacing=(1, 4)), plain)
    with pytest.raises(ValueError, match="spacing must have a number for each"):
        task(spacing=(1,))


def test_a_short_last_axis_is_searched_like_a_long_one():
    holed = np.where(np.tile(HALF, (2, 1))[:, :12], np.nan, data.camera()[90:218, 200:212])
    narrow, wide = cosparse.inpaint(holed, quality="fast"), cosparse.inpaint(holed.T, quality="fast")
    assert psnr(narrow, data.camera()[90:218, 200:212]) > psnr(wide.T, data.camera()[90:218, 200:212]) - 0.3


@pytest.mark.parametrize("kind", ["white", "counts", "sparse counts"])
def test_a_few_gaps_cost_a_noisy_image_next_to_nothing(kind):
    rng, truth = np.random.default_rng(1), data.camera()[60:220, 160:320].astype(float)
    gain = {"counts": 5, "sparse counts": 300}.get(kind)
    noisy = gain * rng.poisson(truth / gain) if gain else truth + 20 * rng.standard_normal(truth.shape)
    whole = cosparse.inpaint(noisy, missing=rng.random(truth.shape) < 0.02)
    assert psnr(whole, truth) > psnr(cosparse.denoise(noisy), truth) - 0.15


def test_noise_does_not_turn_into_texture():
    rng = np.random.default_rng(1)
    assert (
        cosparse.inpaint(20 * rng.standard_normal((128, 128)), missing=rng.random((128, 128)) < 0.02).std()
        < 1
    )


@pytest.mark.parametrize("share", [0.05, 0.5])
@pytest.mark.parametrize(
    "clean",
    [20 * np.sin(2.5 * np.arange(2000)), data.grass()[:96, :96], 255 * (RNG.random((64, 64)) < 0.5)],
    ids=["tone", "grass", "code"],
)
def test_fine_patterns_keep_their_known_samples(clean, share):
    missing = np.random.default_rng(1).random(clean.shape) < share
    np.testing.assert_array_equal(
        cosparse.inpaint(clean, missing=missing, quality="fast")[~missing], clean[~missing]
    )


def test_an_outlier_stays_and_does_not_spread():
    hot = ~HALF & (np.random.default_rng(1).random(IMAGE.shape) < 0.004)
    out = cosparse.inpaint(np.where(hot, 5000, IMAGE), missing=HALF)
    assert (out[hot] == 5000).all()
    assert psnr(np.where(hot, IMAGE, out)) > psnr(TASKS["inpaint"]()) - 0.3


def test_inpainting_in_blocks_and_lazily():
    image = data.camera()[:280, 100:380].astype("f4")
    missing = np.random.default_rng(1).random(image.shape) < 0.5
    whole, parts = (cosparse.inpaint(image, missing=missing, quality="fast", memory=m) for m in (None, "7MB"))
    assert psnr(parts, image) > psnr(whole, image) - 0.15
    for mask in missing, da.from_array(missing, 70):
        lazy = cosparse.inpaint(da.from_array(image, 90), missing=mask, quality="fast", memory="7MB")
        np.testing.assert_array_equal(lazy.compute(), parts)


def test_a_block_that_lies_in_a_gap_is_filled():
    image = data.camera()[:120].astype("f4")
    image[:, 200:] = np.nan
    out = cosparse.inpaint(image, quality="fast", memory="3MB")
    assert 0 < out.min() <= out.max() < 270


def test_a_spike_in_k_space_is_left_out():
    kspace = spectrum(IMAGE) * LINES
    kspace[33, 50] = 3000
    assert psnr(cosparse.reconstruct_mri(kspace, quality="fast")) > psnr(TASKS["mri"](quality="fast")) - 0.3
    with pytest.raises(ValueError, match="noise must be white"):
        cosparse.reconstruct_mri(kspace, noise="correlated")


def test_solve_weighs_counts_and_leaves_out_what_the_operator_cannot_give():
    blur = pylops.signalprocessing.Convolve2D(IMAGE.shape, np.ones((5, 5)) / 25, offset=(2, 2))
    counts = np.random.default_rng(1).poisson(8 * (blur @ IMAGE)) / 8
    plain = cosparse.solve(blur, counts, noise=cosparse.NoiseModel.poisson(1 / 8), quality="fast")
    assert psnr(plain) > psnr(counts) + 3
    counts[20, 30] = 4000
    assert psnr(cosparse.solve(blur, counts, quality="fast")) > psnr(plain) - 0.7
