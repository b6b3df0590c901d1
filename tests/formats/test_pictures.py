import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL.PngImagePlugin import PngInfo


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 2), (5, 7, 3), (5, 7, 4)])
def test_png_keeps_sixteen_bits(tmp_path, rewrite, values, shape):
    pixels = values(shape, "u2", 60000)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert_array_equal(
        imagecodecs.png_decode(rewrite(tmp_path / "a.png").read_bytes()), pixels + 1, strict=True
    )


def test_png_keeps_its_chunks_and_widens_a_palette(tmp_path, rewrite, values):
    picture, text = PIL.Image.fromarray(values((8, 8, 3))).quantize(16), PngInfo()
    text.add_text("Title", "µ")
    picture.save(tmp_path / "a.PNG", pnginfo=text, dpi=(300, 300), icc_profile=b"profile", transparency=3)
    with PIL.Image.open(tmp_path / "a.PNG") as old, PIL.Image.open(rewrite(tmp_path / "a.PNG", 0)) as new:
        assert_array_equal(new, old.convert("RGBA"))
        del old.info["transparency"]
        assert new.info == old.info | {"Software": "cosparse test"}


def test_a_damaged_png_is_refused(tmp_path, rewrite, values):
    whole = imagecodecs.png_encode(values((8, 8)))
    for damaged, cause in (whole[:-20], "cut short"), (whole[:50] + b"??" + whole[52:], "checksum"):
        (tmp_path / "a.png").write_bytes(damaged)
        with pytest.raises(ValueError, match=cause):
            rewrite(tmp_path / "a.png")


@pytest.fixture
def photograph(tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    picture = PIL.Image.new("RGB", (24, 16), (10, 100, 200))
    picture.save(tmp_path / "a.jpg", exif=exif, icc_profile=b"p" * 70000, xmp=b"<x/>", dpi=(72, 72))
    return tmp_path / "a.jpg"


def test_jpeg_keeps_its_segments(photograph, rewrite):
    with PIL.Image.open(photograph) as old, PIL.Image.open(rewrite(photograph, 20)) as new:
        assert new.info == old.info | {"comment": b"cosparse test"}
        np.testing.assert_allclose(new, np.add(old, 20), atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_converted_photograph_is_shown_the_same_way(photograph, rewrite, name):
    with PIL.Image.open(rewrite(photograph, name=name)) as new:
        assert (new.getexif()[274], new.info["icc_profile"]) == (6, b"p" * 70000)


def test_the_further_pictures_of_a_jpeg_are_kept(tmp_path, rewrite):
    exif = PIL.Image.Exif()
    exif[274] = 3
    first, second = PIL.Image.new("RGB", (16, 16), "grey"), PIL.Image.new("L", (8, 8), 50)
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second], exif=exif, icc_profile=b"p")
    with PIL.Image.open(rewrite(tmp_path / "a.jpg", 10)) as new:
        assert (new.getexif()[274], new.info["icc_profile"]) == (3, b"p")
        assert sum(entry["Size"] for entry in new.mpinfo[0xB002]) == (tmp_path / "out/a.jpg").stat().st_size
        new.seek(1)
        assert_array_equal(new, np.full((8, 8), 60))


@pytest.mark.parametrize(
    ("pixels", "tags", "name", "cause"),
    [
        (np.ones((8, 8), "f4"), {}, "b.png", "PNG cannot hold float32"),
        (np.ones((8, 8), "u2"), {}, "b.jpg", "JPEG cannot hold uint16"),
        (np.ones((8, 8), "f8"), {}, "b.mrc", "MRC cannot hold float64"),
        (np.ones((5, 8, 8), "u1"), {}, "b.png", "one picture"),
        (np.ones((8, 8, 4), "u1"), {}, "b.jpg", "without alpha"),
        (np.ones((8, 8, 4), "u1"), {"photometric": "separated"}, "b.png", "CMYK"),
        (np.ones((8, 8), "u1"), {}, "b.dcm", "only be written from DICOM"),
    ],
)
def test_a_format_that_cannot_hold_the_data_is_refused(tmp_path, rewrite, pixels, tags, name, cause):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **tags)
    with pytest.raises(ValueError, match=cause):
        rewrite(tmp_path / "a.tif", name=name)
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("suffix", [".png", ".tif", ".nii.gz", ".mrc", ".fits", ".npy", ".csv"])
def test_conversions_keep_values(tmp_path, rewrite, header, values, suffix):
    pixels = values((12, 9), "u2", 60000)
    np.save(tmp_path / "a.npy", pixels)
    converted = header(rewrite(tmp_path / "a.npy", name="b" + suffix), is_matrix=True)
    assert_array_equal(converted.arranged("ZTCYX"), pixels + 1)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("shape", [(64, 64), (64, 64, 3)])
@pytest.mark.parametrize("height", [96, 60000])
def test_a_jpeg_that_claims_more_than_it_holds_is_refused(tmp_path, header, values, options, shape, height):
    pixels = values(shape)
    pixels[-16:] = 128  # As libjpeg paints what is missing.
    PIL.Image.fromarray(pixels).save(path := tmp_path / "a.jpg", **options)
    assert header(path).read().shape == shape
    path.write_bytes(path.read_bytes().replace(b"\x08\0@\0@", b"\x08" + height.to_bytes(2) + b"\0@", 1))
    with pytest.raises(ValueError, match=r"holds (less|too little) data"):
        header(path).read()
