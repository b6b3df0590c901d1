import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_array_equal

from cosparse import formats


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}, {"byteorder": ">"}])
def test_an_imagej_stack_keeps_axes_and_spacing_and_is_not_rgb(path, rewrite, header, values, options):
    pixels = values((3, 1, 16, 16), "u2")
    metadata = {"axes": "TCYX", "unit": "um", "finterval": 2.5, "Labels": ["a", "b", "c"]}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(10, 10), metadata=metadata, **options)
    assert (header(path).axes, header(path).spacing) == ("TYX", {"X": 0.1, "Y": 0.1})
    for dtype in None, "float32":
        with tifffile.TiffFile(path) as old, tifffile.TiffFile(rewrite(path, dtype=dtype)) as new:
            assert_array_equal(new.asarray(), old.asarray() + 1)
            assert (new.series[0].axes, new.series[0].dtype) == ("TYX", dtype or "u2")
            assert (new.imagej_metadata, new.pages[0].resolution) == (old.imagej_metadata, (10, 10))
            assert (new.series[0].dataoffset is None) == ("compression" in options)
            assert new.pages[0].software.endswith("cosparse test")
    with pytest.raises(ValueError, match="ImageJ TIFF cannot hold float64"):
        rewrite(path, dtype="float64")


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_every_ome_series_and_level_is_kept(path, rewrite, header, values, dtype):
    stack, label = values((2, 5, 32, 32), "u2"), values((6, 7, 3))
    metadata = {"axes": "CZYX", "PhysicalSizeX": 0.2, "PhysicalSizeZ": 900, "PhysicalSizeZUnit": "nm"}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(stack, subifds=1, tile=(16, 16), metadata=metadata | {"Name": "µ"})
        writer.write(stack[..., ::2, ::2], subfiletype=1, tile=(16, 16))
        writer.write(label, photometric="rgb")
    assert header(path).spacing == pytest.approx({"X": 0.2, "Z": 0.9})
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(rewrite(path, dtype=dtype)) as new:
        assert (new.ome_metadata == old.ome_metadata) == (dtype is None)
        assert new.ome_metadata.count('Type="float"') == (2 if dtype else 0)
        assert [series.axes for series in new.series] == ["CZYX", "YXS"]
        assert_array_equal(new.series[0].asarray(), stack + 1)
        assert_array_equal(new.series[0].levels[1].asarray(), stack[..., ::2, ::2] + 1)
        assert_array_equal(new.series[1].asarray(), label + 1)


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"metadata": None}, {"bigtiff": True}])
def test_a_plain_stack_keeps_its_shape(path, rewrite, values, options):
    tifffile.imwrite(path, pixels := values((2, 5, 6, 7), "i2"), **options)
    assert_array_equal(tifffile.imread(rewrite(path)), tifffile.imread(path) + 1, strict=True)
    assert_array_equal(tifffile.imread(rewrite(path)).ravel(), pixels.ravel() + 1)


def write_ome(path, pixels, names):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    xml = (
        '<?xml version="1.0"?><OME UUID="urn:uuid:0"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" '
        f'Type="uint8" SizeX="8" SizeY="8" SizeZ="{len(names)}" SizeC="1" SizeT="1">'
        f"{planes}</Pixels></Image></OME>"
    )
    tifffile.imwrite(path, pixels, description=xml, metadata=None)


def test_a_renamed_ome_file_does_not_point_at_its_input(path, rewrite, values):
    write_ome(path, values((8, 8)), ["a.tif"])
    assert b"a.tif" not in rewrite(path, name="b.tif").read_bytes()


def test_an_ome_set_stays_a_set(path, rewrite, values):
    pixels, other = values((2, 8, 8)), path.with_name("b.tif")
    for plane, file in zip(pixels, (path, other), strict=True):
        write_ome(file, plane, ["a.tif", "b.tif"])
    rewrite(other)
    assert_array_equal(tifffile.imread(rewrite(path)), pixels + 1)
    with pytest.raises(ValueError, match="same name"):
        rewrite(path, name="c.tif")


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma", "jpeg", "lerc"])
def test_geotiff_keeps_its_tags_nodata_and_mask(path, rewrite, values, compression):
    pixels = values((32, 32))
    pixels[:16] = 0
    tags = [
        (33550, "d", 3, (30.0, 30.0, 0.0)),
        (34735, "H", 8, (1, 1, 0, 1, 1024, 0, 1, 1)),
        (42113, "s", 0, "0"),
    ]
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, compression=compression, extratags=tags, metadata=None)
        writer.write(pixels > 0, subfiletype=4, photometric="mask", metadata=None)
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(rewrite(path)) as new:
        before = old.pages[0].asarray()
        assert_array_equal(new.pages[0].asarray(), before + (before > 0))
        assert_array_equal(new.pages[1].asarray(), pixels > 0)
        assert new.geotiff_metadata == old.geotiff_metadata
        assert new.pages[0].compression == (
            8 if compression in ("jpeg", "lerc") else old.pages[0].compression
        )


def test_twelve_bits_clip_at_twelve_bits(path, rewrite):
    tifffile.imwrite(path, np.full((8, 8), 4090, "u2"), bitspersample=12)
    assert_array_equal(tifffile.imread(rewrite(path, 100)), 4095)


def test_the_exif_directory_and_fractions_are_kept(path, rewrite, values):
    tags = {318: (0.25, 0.5), 34665: {33434: 0.125, 36867: "2020:01:02 03:04:05"}, 34853: {1: "N"}}
    PIL.Image.fromarray(values((8, 8, 3))).save(path, tiffinfo=tags)
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(rewrite(path)) as new:
        assert [new.pages[0].tags[code].value for code in tags] == [old.pages[0].tags[c].value for c in tags]


def test_signed_lab_colours_are_ordered(path, header, rewrite):
    pixels = np.array([[[50, 255, 1], [50, 1, 255]]], "u1")
    tifffile.imwrite(path, pixels, photometric="cielab")
    assert header(path).read().tolist() == [[[50, 127, 129], [50, 129, 127]]]
    assert tifffile.imread(rewrite(path)).tolist() == [[[51, 0, 2], [51, 2, 0]]]


@pytest.mark.parametrize("imagej", [False, True])
def test_a_file_cut_short_loses_no_pages_silently(path, values, imagej):
    with tifffile.TiffWriter(path, imagej=imagej) as writer:
        for plane in values((6, 20, 20)):
            writer.write(plane, metadata={} if imagej else None, contiguous=imagej)
    path.write_bytes(path.read_bytes()[:1900])
    with pytest.raises(ValueError, match="cut short"):
        formats.open_document([path])
