import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cosparse import formats
from cosparse.formats import raw, tiff_parts
from cosparse.formats.raw import RawArray


@pytest.fixture(autouse=True, scope="module")
def _small_windows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(raw, "WINDOW", 300)
        patch.setattr(tiff_parts, "WINDOW", 300)
        yield


@given(st.permutations(range(3)), st.lists(st.integers(0, 6), min_size=3, max_size=3))
def test_regions_are_read_and_written_as_in_numpy(tmp_path_factory, order, starts):
    expected = np.zeros((9, 20, 13), ">i4")
    array = RawArray.at(tmp_path_factory.mktemp("raw") / "a", 0, expected.shape, expected.dtype, order)
    array.allocate()
    region = tuple(slice(start, 11) for start in starts)
    array[region] = expected[region] = np.arange(expected.size).reshape(expected.shape)[region]
    assert np.array_equal(array[3, 2:], expected[3, 2:])
    assert array.path.read_bytes() == expected.transpose(order).tobytes()
    assert b"".join(slab.tobytes() for slab in raw.slabs(array)) == expected.tobytes()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"imagej": True},
        {"imagej": True, "compression": "zlib"},
        {"ome": True, "compression": "lzw", "rowsperstrip": 7},
        {"tile": (16, 32)},
        {"tile": (16, 16), "compression": "zstd", "photometric": "rgb", "planarconfig": "separate"},
        {"tile": (16, 16), "photometric": "rgb", "planarconfig": "contig"},
        {"tile": (2, 16, 16), "volumetric": True},
        {"contiguous": None},
    ],
    ids=str,
)
def test_every_arrangement_of_a_tiff_is_copied_in_parts(tmp_path, options):
    pixels = np.random.default_rng(0).integers(0, 9999, (3, 40, 50), np.uint16)
    pixels = np.moveaxis(pixels, 0, -1) if options.get("planarconfig") == "contig" else pixels
    if "contiguous" in options:
        for page in pixels:
            tifffile.imwrite(tmp_path / "a.tif", page, append=True, metadata=None)
    else:
        tifffile.imwrite(tmp_path / "a.tif", pixels, **{"photometric": "minisblack"} | options)
    document = formats.open_document([tmp_path / "a.tif"])
    (image,) = document.images
    assert np.array_equal(image.sliceable(tmp_path / "scratch"), pixels)
    result = RawArray.at(tmp_path / "result", 0, image.shape, image.dtype)
    result.allocate()
    result[()] = pixels + 1
    formats.write(document, [image.storing(result)], [tmp_path / "b.tif"], "note", overwrite=False)
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), pixels + 1)


def test_a_bilevel_mask_is_copied_in_parts(tmp_path):
    pixels = np.random.default_rng(0).random((40, 50)) > 0.5
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    document = formats.open_document([tmp_path / "a.tif"])
    (image,) = document.images
    copied = image.storing(image.sliceable(tmp_path / "scratch"))
    formats.write(document, [copied], [tmp_path / "b.tif"], "note", overwrite=False)
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), pixels)
