import gzip

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_keeps_physical_values_affine_and_timing(tmp_path, rewrite, header, values, kind, dtype):
    affine = np.array([[0, -2, 0, 9], [2, 0, 0, 8], [0, 0, 5, 7], [0, 0, 0, 1.0]])
    volume = kind(values((6, 7, 3, 4), "i2"), affine)
    volume.header.set_slope_inter(45, 10)
    volume.header.set_zooms((2, 2, 5, 1.5))
    volume.to_filename(path := tmp_path / "a.nii.gz")
    assert (header(path).axes, header(path).spacing) == ("XYZT", {"X": 2, "Y": 2, "Z": 5})
    old, new = nibabel.load(path), nibabel.load(rewrite(path, 90, dtype=dtype))
    assert_array_equal(new.get_fdata(), old.get_fdata() + 90)
    assert_array_equal(new.affine, affine)
    assert (type(new), new.get_data_dtype(), new.dataobj.slope) == (kind, dtype or "i2", 1 if dtype else 45)
    assert (new.header.get_zooms(), new.header["descrip"]) == ((2, 2, 5, 1.5), b"cosparse test")


def test_nifti_colour(tmp_path, rewrite, values):
    pixels = values((4, 5, 6, 3))
    nibabel.Nifti1Image(pixels.view([(c, "u1") for c in "RGB"])[..., 0], np.eye(4)).to_filename(
        tmp_path / "a.nii"
    )
    assert_array_equal(np.asarray(nibabel.load(rewrite(tmp_path / "a.nii")).dataobj)["G"], pixels[..., 1] + 1)


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif"])
def test_a_converted_volume_keeps_its_axes_and_spacing(tmp_path, rewrite, header, values, name):
    pixels = values((5, 6, 7), "u2")
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(2, 4), metadata=metadata)
    converted = rewrite(tmp_path / "a.tif", name="a.nii")
    assert nibabel.load(converted).header.get_zooms() == (0.5, 0.25, 2)
    back = header(rewrite(converted, name=name))
    assert_array_equal(back.read(), pixels + 2)
    assert (back.axes, back.spacing, back.unit) == ("ZYX", {"X": 0.5, "Y": 0.25, "Z": 2}, "um")


@pytest.mark.parametrize(("name", "axes"), [("a.mrc", "ZYX"), ("a.mrcs", "NYX"), ("a.map.gz", "ZYX")])
@pytest.mark.parametrize("dtype", ["<i2", ">f4"])
def test_mrc_keeps_its_headers(tmp_path, rewrite, header, values, name, axes, dtype):
    pixels = values((4, 5, 6), dtype)
    with mrcfile.new(tmp_path / name, pixels, compression="gzip" if name.endswith("gz") else None) as file:
        file.voxel_size, file.header.origin = (1, 2, 3), (7, 8, 9)
        file.set_extended_header(np.frombuffer(b"microscope's own", "V1"))
    assert (header(tmp_path / name).axes, header(tmp_path / name).spacing) == (axes, {"X": 1, "Y": 2, "Z": 3})
    with mrcfile.open(rewrite(tmp_path / name)) as new:
        assert_array_equal(new.data, pixels + 1)
        assert (new.data.dtype, new.header.dmax) == (dtype, pixels.max() + 1)
        assert (new.voxel_size.item(), new.header.origin.item()) == ((1, 2, 3), (7, 8, 9))
        assert (new.extended_header.tobytes(), new.get_labels()[-1]) == (b"microscope's own", "cosparse test")


def test_fits_keeps_its_header_nan_tables_and_flags(tmp_path, rewrite, values):
    sky = values((8, 9), "f4")
    sky[2, 3] = np.nan
    first = fits.PrimaryHDU(sky, fits.Header({"CTYPE1": "RA---TAN", "CRVAL1": 83.6}))
    table = fits.BinTableHDU(np.rec.fromarrays([[1, 2], np.array([3, 65535], "u2")], names="a,b"))
    flags = fits.ImageHDU(values((8, 9), "u2", 60000), name="DQ")
    fits.HDUList([first, table, flags, fits.ImageHDU(sky, name="SCI")]).writeto(
        tmp_path / "a.fits", checksum=True
    )
    with fits.open(rewrite(tmp_path / "a.fits", note="é\nEND"), checksum=True) as new:
        assert_array_equal([new[0].data, new["SCI"].data], [sky + 1] * 2)
        assert_array_equal(new["DQ"].data, flags.data)
        assert new[1].data.tolist() == [[1, 3], [2, 65535]]
        assert (new[0].header["CRVAL1"], list(new[0].header["HISTORY"])) == (83.6, [r"\xe9\nEND"])
    with fits.open(tmp_path / "out" / "a.fits", do_not_scale_image_data=True) as new:
        assert [unit.verify_checksum() for unit in new] == [1] * 4


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.parametrize("coding", ["unsigned", "scaled", "float"])
def test_fits_codings_keep_physical_values(tmp_path, rewrite, values, kind, dtype, coding):
    unit = kind(values((20, 20), {"unsigned": "u2", "scaled": "i2", "float": "f4"}[coding], 30000), name="A")
    if coding == "scaled":
        unit.header.update(BSCALE=0.5, BZERO=100, BLANK=int(unit.data[0, 0]))
    fits.HDUList([fits.PrimaryHDU(), unit]).writeto(path := tmp_path / "a.fits")
    with fits.open(path) as old, fits.open(rewrite(path, dtype=dtype)) as new:
        assert (type(new["A"]), new[1].header["BITPIX"]) == (kind, -32 if dtype else old[1].header["BITPIX"])
        assert_allclose(new[1].data, old[1].data + 1, rtol=1e-7)
        assert np.isnan(new[1].data[0, 0]) == (coding == "scaled")


def test_gzipped_fits_is_read_but_refused_from_a_huge_header(tmp_path, rewrite, header, values):
    units = fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(pixels := values((4, 5), "i2"))])
    units.writeto(path := tmp_path / "a.fits.gz")
    assert_array_equal(fits.getdata(rewrite(path)), pixels + 1)
    units[1].header.update(NAXIS1=10**7, NAXIS2=10**7)
    path.write_bytes(gzip.compress("".join(unit.header.tostring() for unit in units).encode()))
    with pytest.raises(ValueError, match="declares 10000000 × 10000000"):
        header(path)


@pytest.mark.parametrize("dtype", [">f4", "c8", "f2", "i4"])
def test_npy_keeps_its_dtype_and_order(tmp_path, rewrite, values, dtype):
    np.save(tmp_path / "a.npy", array := np.asfortranarray(values((4, 5), dtype)))
    new = np.load(rewrite(tmp_path / "a.npy"))
    assert_array_equal(new, array + 1)
    assert (new.dtype, new.flags.f_contiguous) == (dtype, True)


def test_npy_never_unpickles(tmp_path, header):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="not an array of numbers"):
        header(tmp_path / "a.npy")


def test_fits_of_unsigned_64_bits_keeps_every_value(tmp_path, rewrite, values):
    fits.writeto(tmp_path / "a.fits", pixels := values((8, 9), "u8", 60000))
    assert_array_equal(fits.getdata(rewrite(tmp_path / "a.fits")), pixels + 1, strict=True)


@pytest.mark.parametrize(
    ("names", "science"),
    [
        *((["PRIMARY", name], [0]) for name in ["MSK", "WGT", "mask", "ivar", "STATIVAR", "", "DATA_MASK"]),
        (["IFU.1.DATA", "IFU.1.NOISE", "IFU.2.DATA"], [0, 2]),
        (["WGT", "sci", "SCI_ERR", "SCI"], [1, 3]),
        (["CCD01", "CCD02", "BACKGROUND"], [0, 1]),
        (["MSK", "HALPHA", "SEEING"], [1]),
        (["=MASK", "=IMAGE", "IMAGE=VARIANCE"], [1]),
        (["ERR"], [0]),
    ],
)
def test_only_science_planes_of_fits_change(tmp_path, rewrite, values, names, science):
    pixels, units = values((8, 9), "f4"), []
    for name, _, role in (text.partition("=") for text in names):
        cards = {key: value for key, value in {"EXTNAME": name, "EXTTYPE": role}.items() if value}
        units.append(
            fits.PrimaryHDU(pixels) if name == "PRIMARY" else fits.ImageHDU(pixels, fits.Header(cards))
        )
    fits.HDUList([fits.PrimaryHDU()] * (names[0] != "PRIMARY") + units).writeto(tmp_path / "a.fits")
    with fits.open(rewrite(tmp_path / "a.fits")) as new:
        changed = [not np.array_equal(unit.data, pixels) for unit in new[-len(names) :]]
    assert np.flatnonzero(changed).tolist() == science


@pytest.mark.parametrize(("version", "top", "last"), [(0, 200, 200), (0, 127, -56), (20141, 200, -56)])
def test_old_mrc_bytes_are_unsigned_if_the_header_says_so(tmp_path, header, version, top, last):
    with mrcfile.new(tmp_path / "a.mrc", np.array([[1, 2], [3, 200]], "u1").view("i1")) as file:
        file.header.nversion, file.header.dmax = version, top
    assert header(tmp_path / "a.mrc").read()[-1, -1] == last


@pytest.mark.parametrize("dtype", ["u2", "i2"])
@pytest.mark.parametrize("name", ["b.nii", "b.tif", "b.ome.tif", "b.zarr", "b.ome.zarr", "b.mrc"])
@pytest.mark.parametrize(
    ("unit", "size"), [(r"\u00B5m", 1), ("microns", 1), ("nm", 1e-3), (r"\u212B", 1e-4), (r"\u00C5", 1e-4)]
)
def test_steps_in_space_and_time_survive_a_conversion(
    tmp_path, rewrite, header, values, unit, size, name, dtype
):
    metadata = {"axes": "TYX", "unit": unit, "finterval": 250, "tunit": "ms"}
    tifffile.imwrite(
        tmp_path / "a.tif", values((5, 6, 7), "u2"), imagej=True, resolution=(2, 4), metadata=metadata
    )
    between = rewrite(tmp_path / "a.tif", name="a.ome.tif", dtype=dtype)
    for source in [between] * (name != "b.tif") + [rewrite(between, name="a.ome.zarr")]:
        image = header(rewrite(source, name=name))
        assert [image.spacing_in("um")[axis] for axis in "XY"] == pytest.approx([size / 2, size / 4])
        assert image.time_step == (0 if name == "b.mrc" else 0.25)
