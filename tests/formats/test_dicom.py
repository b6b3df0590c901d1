import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from dicom_samples import ct_slice, save
from numpy.testing import assert_array_equal
from pydicom import uid

from cosparse import formats


def compress(dataset, syntax):
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        bits = dataset.pixel_array.view("u2") & 0xFFF
        is_ls = syntax == uid.JPEGLSLossless
        coded = imagecodecs.jpegls_encode(bits) if is_ls else imagecodecs.ljpeg_encode(bits, bitspersample=12)
        dataset.PixelData = pydicom.encaps.encapsulate([coded])
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_a_slice_becomes_a_derived_image(tmp_path, rewrite, values, syntax):
    pixels = values((8, 9), "i2") - 50
    pixels[0, :2] = -2000, 2047
    old = ct_slice(pixels, RescaleSlope=2, RescaleIntercept=-1024, PixelPaddingValue=-2000, PatientID="7")
    new = pydicom.dcmread(rewrite(save(compress(old, syntax), tmp_path / "IM1"), 2))
    assert_array_equal(new.pixel_array, pixels + (abs(pixels) < 2000))
    assert (new.ImageType, new.DerivationDescription) == (["DERIVED", "PRIMARY", "AXIAL"], "cosparse test")
    assert (new.PatientID, new.StudyInstanceUID, new.RescaleSlope) == ("7", "1.3", 2)
    assert new.SOPInstanceUID != old.SOPInstanceUID == new.SourceImageSequence[0].ReferencedSOPInstanceUID
    assert new.SeriesInstanceUID != old.SeriesInstanceUID


def test_slices_stack_by_position_in_physical_units(tmp_path):
    paths = [
        save(ct_slice(np.full((4, 4), 10, "u2"), depth, RescaleSlope=depth), tmp_path / f"{at}.dcm")
        for at, depth in enumerate([6, 2, 4])
    ]
    other = save(ct_slice(np.ones((4, 4), "u2"), SeriesInstanceUID="1.9"), tmp_path / "other.dcm")
    volume, alone = formats.group_files([*paths, other])
    (image,) = formats.open_document(volume).images
    assert (image.read()[:, 0, 0].tolist(), image.spacing["Z"], alone) == ([20, 40, 60], 2, (other,))


def test_a_series_converted_to_nifti_keeps_its_place_in_the_patient(tmp_path):
    pixels = np.zeros((3, 4, 5), "u2")
    pixels[2, 1, 3] = 9
    paths = [
        save(ct_slice(plane, 10 + 2 * at, PixelSpacing=[0.5, 4]), tmp_path / f"{at}.dcm")
        for at, plane in enumerate(pixels)
    ]
    document, target = formats.open_document(paths), tmp_path / "a.nii"
    formats.write(document, formats.prepare(document, target), [target], "", overwrite=False)
    volume = nibabel.load(target)
    (place,) = nibabel.affines.apply_affine(volume.affine, np.argwhere(volume.get_fdata()))
    assert place.tolist() == [-12, -0.5, 14]


def test_slices_at_one_position_are_not_a_volume(tmp_path):
    paths = [save(ct_slice(np.ones((4, 4), "u2")), tmp_path / f"{at}.dcm") for at in range(2)]
    assert formats.group_files(paths) == [(path,) for path in paths]
