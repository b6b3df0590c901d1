import os

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from dicom_samples import ct_slice, save

from cosparse import formats


def write_fits(path, pixels):
    table = fits.BinTableHDU(np.rec.fromarrays([np.arange(900)], names="a"))
    fits.HDUList([fits.PrimaryHDU(pixels), fits.ImageHDU(pixels), table]).writeto(path)


def write_pages(path, pixels, **options):
    with tifffile.TiffWriter(path) as writer:
        for _ in range(3):
            writer.write(pixels, rowsperstrip=8, metadata=None, **options)


WRITERS = {
    "strips.tif": write_pages,
    "lzw.tif": lambda path, pixels: write_pages(path, pixels, compression="lzw"),
    "tiles.tif": lambda path, pixels: write_pages(path, pixels, tile=(16, 16)),
    "a.fits": write_fits,
    "a.dcm": lambda path, pixels: save(ct_slice(pixels), path),
}


def content(path):
    samples = [image.read().tolist() for image in formats.open_document([path]).images]
    return samples, fits.getdata(path, 2).tolist() if path.suffix == ".fits" else None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*WRITERS, "a.png", "a.jpg", "a.nii", "a.nii.gz", "a.mrc", "b.npy"])
def test_a_file_cut_short_is_refused_or_loses_nothing(tmp_path, rewrite, values, name):
    # The pixels fill a FITS block: a file cut in the padding looks like a whole one without padding.
    pixels = values((36, 40), "u1" if name == "a.jpg" else "u2")
    if name in WRITERS:
        WRITERS[name](path := tmp_path / name, pixels)
    else:
        np.save(tmp_path / "a.npy", pixels)
        path = rewrite(tmp_path / "a.npy", name=name)
    whole, expected = path.read_bytes(), content(rewrite(path))
    for length in range(7, len(whole), len(whole) // 25):
        path.write_bytes(whole[:length])
        try:
            result = rewrite(path)
        except Exception:
            continue
        assert content(result) == expected, length


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_the_result_of_a_private_file_is_private(tmp_path, rewrite):
    np.save(tmp_path / "a.npy", np.ones(3))
    (tmp_path / "a.npy").chmod(0o400)
    assert rewrite(tmp_path / "a.npy").stat().st_mode & 0o777 == 0o600
