import functools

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


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def enhanced(path, depths, echoes):
    """Each frame's pixels are its echo plus its depth."""
    pixels = np.add(depths, echoes).astype("u2")[:, None, None] * np.ones((4, 5), "u2")
    dataset = ct_slice(pixels)
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, depth])],
            MREchoSequence=[item(EffectiveEchoTime=echo)],
            MRImageFrameTypeSequence=[item(FrameType=["ORIGINAL", "PRIMARY"])],
        )
        for depth, echo in zip(depths, echoes, strict=True)
    ]
    return save(dataset, path), pixels


def test_enhanced_frames_are_laid_out_by_position_and_go_back_in_their_order(tmp_path, rewrite, header):
    path, pixels = enhanced(tmp_path / "a.dcm", [0, 0, 6, 6, 2, 2, 4, 4], [10, 30, 30, 10] * 2)
    image = header(path)
    assert (image.axes, image.spacing["Z"]) == ("TZYX", 2)
    assert image.read()[..., 0, 0].tolist() == [[10, 12, 14, 16], [30, 32, 34, 36]]
    new = pydicom.dcmread(rewrite(path))
    assert_array_equal(new.pixel_array, pixels + 1)
    assert {each.value[0] for each in new.iterall() if each.keyword == "FrameType"} == {"DERIVED"}
    assert nibabel.load(rewrite(path, name="b.nii")).shape == (5, 4, 4, 2)


@pytest.mark.parametrize(("depths", "axes"), [([0, 0, 0], "TYX"), ([4, 0, 2], "ZYX"), ([0, 2, 9], "NYX")])
def test_enhanced_frames_are_a_volume_only_if_they_are_even(tmp_path, header, depths, axes):
    assert header(enhanced(tmp_path / "a.dcm", depths, [10] * 3)[0]).axes == axes


@pytest.mark.parametrize(
    ("depths", "sizes"), [([0, 2, 4, 8, 10], [3, 2]), ([0, 4, 6, 8], [1, 3]), ([0, 1, 2, 7, 12, 17], [3, 3])]
)
def test_a_series_is_split_at_a_gap(tmp_path, depths, sizes):
    paths = [save(ct_slice(np.ones((4, 4), "u2"), depth), tmp_path / f"{depth}.dcm") for depth in depths]
    with pytest.warns(UserWarning, match="in 2 parts"):
        assert list(map(len, formats.group_files(paths))) == sizes


@pytest.mark.parametrize("is_labelled", [False, True])
def test_a_diffusion_series_is_one_and_each_file_gets_its_own_pixels_back(tmp_path, is_labelled):
    paths = []
    for number, (depth, repeat) in enumerate(np.ndindex(3, 17)):
        labels = {"DiffusionBValue": 1000.0 * bool(repeat % 4)} if is_labelled else {}
        dataset = ct_slice(
            np.full((4, 4), 100 * depth + repeat, "u2"), depth, InstanceNumber=number, **labels
        )
        paths.append(save(dataset, tmp_path / f"{number}.dcm"))
    (group,) = formats.group_files(sorted(paths))
    (image,) = (document := formats.open_document(group)).images
    assert_array_equal(image.read()[..., 0, 0], np.add.outer(np.arange(17), [0, 100, 200]))
    formats.write(document, [image], [path.with_suffix(".ima") for path in group], "", overwrite=False)
    for path in paths:
        assert pydicom.dcmread(path.with_suffix(".ima")).PixelData == pydicom.dcmread(path).PixelData


@pytest.mark.parametrize("ends", [(0, 10), (10, 0)])
def test_a_range_of_padding_is_kept_and_nothing_joins_it(tmp_path, rewrite, ends):
    old = ct_slice(np.array([[0, 4], [10, 12], [50, 60]], "u2"), RescaleSlope=2, RescaleIntercept=-1024)
    old.PixelPaddingValue, old.PixelPaddingRangeLimit = ends
    new = pydicom.dcmread(rewrite(save(old, tmp_path / "a.dcm"), -10))
    assert new.pixel_array.tolist() == [[0, 4], [10, 11], [45, 55]]


LOSSLESS = functools.partial(imagecodecs.jpeg8_encode, lossless=True, colorspace="RGB", outcolorspace="RGB")


@pytest.mark.parametrize(
    ("syntax", "model", "encode", "error"),
    [
        (
            uid.JPEGExtended12Bit,
            "MONOCHROME2",
            lambda x: imagecodecs.jpeg8_encode(x, 100, bitspersample=12),
            2,
        ),
        (uid.JPEGLosslessSV1, "RGB", LOSSLESS, 0),
        (uid.JPEGLosslessSV1, "YBR_FULL", LOSSLESS, 0),
        (uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode, 0),
        (uid.JPEGLSLossless, "YBR_FULL", imagecodecs.jpegls_encode, 0),
        (
            uid.JPEGExtended12Bit,
            "YBR_FULL",
            functools.partial(imagecodecs.jpeg8_encode, level=100, subsampling="444", colorspace="YCbCr"),
            4,
        ),
    ],
)
def test_jpeg_codings_are_decoded(tmp_path, rewrite, values, syntax, model, encode, error):
    is_grey = model == "MONOCHROME2"
    pixels = values((16, 16), "u2", 4000) if is_grey else values((16, 16, 3), "u1", 250)
    dataset = ct_slice(np.ones((2, 2), "u2"))
    dataset.set_pixel_data(pixels, model, 12 if is_grey else 8)
    expected = dataset.pixel_array
    dataset.PixelData = pydicom.encaps.encapsulate([encode(pixels)])
    dataset.file_meta.TransferSyntaxUID = syntax
    new = pydicom.dcmread(rewrite(save(dataset, tmp_path / "a.dcm"), 0))
    np.testing.assert_allclose(new.pixel_array.astype(int), expected, atol=error)
