import logging
import struct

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


@pytest.mark.parametrize("rows", [16, 30000])
def test_a_header_that_claims_more_takes_no_scratch(path, header, values, rows):
    tifffile.imwrite(path, values((128, 128)), compression="zlib", metadata=None, rowsperstrip=min(rows, 128))
    with tifffile.TiffFile(path, mode="r+") as tif:
        for name, value in {"ImageWidth": 30000, "ImageLength": 30000, "RowsPerStrip": rows}.items():
            tif.pages[0].tags[name].overwrite(value)
    with pytest.raises(ValueError, match=r"too few strips|damaged"):
        header(path).sliceable(path.with_name("scratch"))
    assert not path.with_name("scratch").exists()


def test_damage_is_found_with_logging_off(path, header, values):
    tifffile.imwrite(path, values((6, 20, 20)), metadata=None)
    path.write_bytes(path.read_bytes()[:-200])
    logging.disable()
    try:
        with pytest.raises(ValueError, match="cut short"):
            header(path)
    finally:
        logging.disable(logging.NOTSET)


def test_a_plain_file_becomes_ome_on_request(path, rewrite, values):
    tifffile.imwrite(path, pixels := values((5, 6, 7)), metadata=None)
    with tifffile.TiffFile(rewrite(path, name="b.ome.tif")) as new:
        assert new.series[0].kind == "ome"
        assert_array_equal(new.asarray(), pixels + 1)


def test_each_ome_series_keeps_a_true_type_and_its_own_steps(path, rewrite, values):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for dtype, step in ("f4", 2), ("u2", 3):
            writer.write(values((8, 8), dtype), metadata={"PhysicalSizeX": step})
    with tifffile.TiffFile(result := rewrite(path, dtype="float32")) as new:
        assert new.ome_metadata.count('Type="float"') == 2
    assert [image.spacing["X"] for image in formats.open_document([result]).images] == [2, 3]


def test_gdals_scale_gives_physical_values_and_stays_true(path, rewrite, header, values):
    items = '<Item sample="0" role="scale">0.5</Item><Item sample="1" role="offset">-40</Item>'
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    pixels = values((2, 8, 9), "i2")
    tifffile.imwrite(path, pixels, photometric="minisblack", planarconfig="separate", extratags=tags)
    expected = np.stack([pixels[0] / 2, pixels[1] - 40]) + 1
    assert_array_equal(np.load(rewrite(path, name="b.npy")), expected)
    assert_array_equal(header(rewrite(path, dtype="float32")).read(), expected)


def test_imagejs_signed_16_bits_are_signed(path, rewrite, header, values):
    signed = values((8, 9), "i2") - 50
    metadata = {"cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}
    tifffile.imwrite(path, (signed + np.int32(32768)).astype("u2"), imagej=True, metadata=metadata)
    assert_array_equal(np.load(rewrite(path, name="b.npy")), signed + 1)
    assert_array_equal(header(rewrite(path)).read(), signed + 1)
    assert_array_equal(tifffile.imread(floats := rewrite(path, dtype="float32")), header(floats).read())
    tifffile.imwrite(path, signed.astype("u2"), imagej=True, metadata=metadata | {"cf": 4})
    with pytest.raises(ValueError, match="calibration curve would be misread"):
        rewrite(path, name="b.npy")


@pytest.mark.parametrize("code", [37706, 33560])
def test_a_block_that_a_tag_points_at_stays_there(path, rewrite, values, code):
    pixels = values((3, 8, 9), "u2")
    tifffile.imwrite(path, pixels, photometric="minisblack", byteorder=">", extratags=[(code, "I", 1, 4000)])
    path.write_bytes(path.read_bytes().ljust(4000, b"\0") + b"calibration")
    result = rewrite(path)
    assert result.read_bytes()[4000:].startswith(b"calibration")
    with tifffile.TiffFile(result) as new:
        assert_array_equal(new.asarray(), pixels + 1)
        assert new.pages[0].software.endswith("cosparse test")
    with pytest.raises(ValueError, match=r"blocks cannot be kept.*\.ome\.tif"):
        rewrite(path, dtype="float32")
    assert_array_equal(tifffile.imread(rewrite(path, name="b.ome.tif", dtype="float32")), pixels + 1)


def test_scanimage_keeps_its_axes(path, rewrite, values):
    settings = b"SI.hChannels.channelSave = [1;2]\nSI.hStackManager.framesPerSlice = 3\n"
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        writer.filehandle.write(struct.pack("<4I", 117637889, 3, len(settings) + 1, 0) + settings + b"\0")
        for plane in (pixels := values((6, 8, 9), "i2")):
            writer.write(plane, software=settings, metadata=None)
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(rewrite(path)) as new:
        assert (new.series[0].axes, new.scanimage_metadata) == (old.series[0].axes, old.scanimage_metadata)
        assert_array_equal(new.asarray(), pixels.reshape(3, 2, 8, 9) + 1)


def test_an_old_scanimage_file_keeps_its_last_frame(path, header, values):
    with tifffile.TiffWriter(path) as writer:
        for plane in (pixels := values((8, 16, 16), "i2")):
            writer.write(plane, description="state.acq=1", metadata=None)
    assert_array_equal(header(path).read(), pixels)
