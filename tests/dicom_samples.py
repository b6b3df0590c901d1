"""Small DICOM files for the tests."""

import pydicom
from pydicom import uid


def ct_slice(pixels, depth=0.0, **attributes):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    dataset.SOPClassUID, dataset.SeriesInstanceUID, dataset.StudyInstanceUID = (
        uid.CTImageStorage,
        "1.2",
        "1.3",
    )
    dataset.ImageOrientationPatient, dataset.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, depth]
    dataset.ImageType, dataset.PixelSpacing = ["ORIGINAL", "PRIMARY", "AXIAL"], [0.5, 0.5]
    dataset.update(attributes)
    return dataset


def save(dataset, path):
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
