import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_array_equal

import cosparse

MASK = np.eye(48, dtype=bool)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_inpaint_takes_a_mask_as_paint_programs_save_it(cli, truth, mode):
    picture = (truth * ~MASK).astype("u1")
    PIL.Image.fromarray(picture).save("a.png")
    PIL.Image.fromarray(MASK).convert(mode).save("mask.png")
    assert cli("inpaint a.png --missing mask.png -o b.png --quality fast").status == 0
    with PIL.Image.open("b.png") as out:
        assert_array_equal(out, cosparse.inpaint(picture, missing=MASK, quality="fast").round())


def test_inpaint_fills_nan_without_a_mask(cli, truth):
    tifffile.imwrite("a.tif", np.where(MASK, np.nan, truth).astype("f4"))
    assert cli("inpaint a.tif -o b.tif").status == 0
    assert np.std(tifffile.imread("b.tif") - truth) < 3


def test_deblur_is_the_python_call(cli, noisy):
    np.save("a.npy", noisy.astype("f4"))
    np.save("psf.npy", np.ones((3, 3)))
    assert cli("deblur a.npy --psf psf.npy -o b.npy --sigma 15").status == 0
    assert_array_equal(np.load("b.npy"), cosparse.deblur(noisy, np.ones((3, 3)), sigma=15))


def test_mri_turns_coils_into_one_image(cli, truth):
    maps = np.stack([np.full(truth.shape, 0.6), np.full(truth.shape, 0.8j)])
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(maps * truth, (1, 2)), norm="ortho"), (1, 2))
    sampled = ~np.eye(48, k=5, dtype=bool)
    for name, array in {"k": (kspace * sampled).astype("c8"), "maps": maps, "mask": sampled}.items():
        np.save(name, array)
    assert cli("mri k.npy --sensitivities maps.npy --sampled mask.npy -o a.npy").status == 0
    assert cli("mri k.npy --sensitivities maps.npy --magnitude -o a.tif").status == 0
    assert np.load("a.npy").dtype == np.complex64
    assert np.std(np.load("a.npy") - truth) < 1
    assert np.std(tifffile.imread("a.tif") - truth) < 1


@pytest.mark.parametrize(
    ("line", "array", "message"),
    [
        ("inpaint a.png --missing x.npy", np.eye(5), "must have the data's shape"),
        ("inpaint a.png --missing x.npy", np.ones((48, 48)), "nothing to fill it from"),
        ("inpaint a.png", MASK, "--missing"),
        ("inpaint a.png --missing absent.png", MASK, "--missing absent.png"),
        ("deblur a.png --psf x.npy", np.array([[1, -1]]), "psf sums to zero"),
        ("mri a.png", MASK, "NPY"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(cli, pictures, tmp_path, line, array, message):
    pictures("a.png")
    np.save("x.npy", array)
    result = cli(f"{line} -o b.png")
    assert (result.status, len(result.err)) == (1, 1)
    assert message in result.err[0]
    assert not (tmp_path / "b.png").exists()
