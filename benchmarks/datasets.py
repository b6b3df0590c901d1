"""The clean volumes and signals of the data folder."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def volumes(data: Path) -> dict[str, NDArray]:
    """The centre of a brain atlas and the start of a video, on 0–255."""
    import nibabel
    import tifffile

    atlas = np.asarray(nibabel.load(data / "volumes/spm152.nii.gz").dataobj, np.float32)
    atlas = atlas[tuple(slice((length - 96) // 2, (length + 96) // 2) for length in atlas.shape)]
    return {
        "spm152": np.ascontiguousarray(255 * (atlas - atlas.min()) / np.ptp(atlas)),
        "carphone": tifffile.imread(data / "volumes/carphone.tif")[:32].astype(np.float32),
    }


def signals(data: Path) -> dict[str, NDArray]:
    """An electrocardiogram and two sentences, less their means."""
    import soundfile

    found = {"ECG": np.loadtxt(data / "signals/ecg_100.csv", delimiter=",", skiprows=1, usecols=1)}
    for number, path in enumerate(sorted(data.glob("signals/*.wav")), 1):
        found[f"speech {number}"] = soundfile.read(path)[0]
    return {name: (values - values.mean()).astype(np.float32) for name, values in found.items()}
