import json
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile
from dicom_samples import ct_slice, save
from numpy.testing import assert_array_equal

import cosparse


def read(name):
    return imagecodecs.png_decode(Path(name).read_bytes())


@pytest.fixture
def calls(monkeypatch):
    """The data and options with which the denoiser is called. It adds 1."""
    seen = []

    def denoise(options, data):
        layout, steps = options.layout, options.method.spacing
        seen.append(
            {
                "data": data,
                "channel_axis": layout.channel_axis,
                "batch_axes": layout.batch_axes,
                "spacing": steps,
            }
        )
        return data + 1.0, [1.0]

    monkeypatch.setattr("cosparse.files.processing.process_block", denoise)
    return seen


def test_a_file_gets_the_result_of_the_python_call_in_silence(cli, pictures, noisy, truth):
    pictures("a.png")
    assert vars(cli("denoise a.png -o b.png --quality fast")) == {"status": 0, "out": "", "err": []}
    assert_array_equal(read("b.png"), cosparse.denoise(noisy, quality="fast").round().clip(0, 255))
    assert np.std(read("b.png") - truth) < 7
    with PIL.Image.open("b.png") as picture:
        assert (
            picture.info["Software"]
            == f"cosparse {cosparse.__version__} denoise --method grouped --quality fast"
        )


def test_sixteen_bit_colour_is_denoised_and_its_alpha_is_not(cli, noisy, truth):
    pixels = np.dstack([noisy, noisy[::-1], noisy.T, noisy]).astype("u2") * 200
    Path("a.png").write_bytes(imagecodecs.png_encode(pixels))
    cli("denoise a.png -o b.png")
    assert_array_equal(read("b.png")[..., 3], pixels[..., 3], strict=True)
    assert np.std(read("b.png")[..., 0] / 200 - truth) < 8


def test_json_and_report(cli, pictures):
    pictures("a.png")
    (file,) = json.loads(cli("denoise a.png -o b.tif --json --report r.png --dtype float32").out)["files"]
    (image,) = file["images"]
    assert (file["status"], file["outputs"], image["axes"], image["dtype"]) == (
        "done",
        ["b.tif"],
        "YX",
        "float32",
    )
    assert image["sigma"] == pytest.approx(15, rel=0.15)
    assert read(image["report"]).std() > 10


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", (2, (), None)),
        ("--axes NZCYX", (2, (0,), (2, 0.5, 0.5))),
        ("--batch-axes 1 2 --channel-axis 0", (0, (1, 2), (0.5, 0.5))),
        ("--spacing 1 9 1 3 3", (2, (), (1, 9, 3, 3))),
    ],
)
def test_axes_come_from_the_file_unless_they_are_given(cli, calls, flags, expected):
    metadata = {"axes": "TZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(
        "a.tif", np.ones((2, 4, 3, 8, 8), "u2"), imagej=True, resolution=(2, 2), metadata=metadata
    )
    assert cli(f"denoise a.tif -o b.tif {flags}").status == 0
    assert tuple(calls[0][name] for name in ("channel_axis", "batch_axes", "spacing")) == expected


def test_three_slices_of_nifti_are_not_colour_and_units_are_physical(cli, calls):
    volume = nibabel.Nifti1Image(np.full((8, 8, 3), 2, "i2"), np.eye(4))
    volume.header.set_slope_inter(45, 0)
    volume.to_filename("a.nii")
    cli("denoise a.nii -o b.nii")
    assert (calls[0]["channel_axis"], calls[0]["data"].mean()) == (None, 90)


def test_a_dicom_series_is_one_volume_and_resumes_as_one_series(cli, calls):
    for depth in range(3):
        save(ct_slice(np.full((8, 8), depth, "u2"), -depth), Path(f"in/IM{depth}"))
    cli("denoise in -o out")
    Path("out/IM1").unlink()
    assert cli("denoise in -o out --skip-existing").status == 0
    slices = [pydicom.dcmread(f"out/IM{depth}") for depth in range(3)]
    assert [part.pixel_array[0, 0] for part in slices] == [1, 2, 3]
    assert calls[0]["data"].shape == (3, 8, 8)
    assert len({part.SeriesInstanceUID for part in slices}) == 1
    assert len({part.SOPInstanceUID for part in slices}) == 3
    cli("denoise in -o volume.npy")
    assert np.load("volume.npy")[:, 0, 0].tolist() == [3, 2, 1]


def test_a_signal_in_csv(cli):
    wave = 900 * np.sin(np.arange(512) / 9)
    samples = (wave + np.random.default_rng(0).normal(0, 20, 512)).astype(int)
    Path("a.csv").write_text("t;µV\n" + "".join(f"{t},50;{v}\n" for t, v in enumerate(samples)), "utf-8-sig")
    cli("denoise a.csv -o b.csv")
    times, values = zip(
        *(line.split(";") for line in Path("b.csv").read_text("utf-8").split()[1:]), strict=True
    )
    assert times == tuple(f"{t},50" for t in range(512))
    assert np.std(np.array(values, int) - wave) < 14


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("missing.png -o b.png", 1, "missing.png: No such file"),
        ("a.png -o b.xyz", 1, "unknown file type '.xyz'"),
        ("a.png -o b.png --sigma -1", 1, "sigma must be"),
        ("a.png -o b.png --method magic", 2, "magic"),
        ("a.png", 2, "--output"),
        ("a.png -o b.png --axes ZYX", 1, "names 3 axes"),
        ("a.png -o b.png --axes AB", 1, "takes the letters"),
        ("a.png -o b.tif --dtype int8", 1, "int8 cannot hold its values"),
        ("a.png -o b.png --model a.png", 1, "not a cosparse model"),
        ("a.png -o b.png --report b.png", 1, "both be written"),
        ("a.png -o b.png --report a.png --overwrite", 1, "replace the input"),
    ],
)
def test_a_mistake_gets_one_line(cli, pictures, line, status, cause):
    pictures("a.png")
    result = cli(f"denoise {line}")
    assert (result.status, len(result.err)) == (status, 1)
    assert cause in result.err[0]
    assert list(Path().iterdir()) == [Path("a.png")]


@pytest.mark.parametrize(
    "suffix", [".png", ".jpg", ".tif", ".nii.gz", ".mrc", ".fits", ".dcm", ".wav", ".npy", ".csv"]
)
def test_a_file_of_another_kind_gets_one_line(cli, suffix):
    Path("a" + suffix).write_text("<html>Not found</html>\n" * 200)
    result = cli(f"denoise a{suffix} -o out")
    assert (result.status, len(result.err)) == (1, 1)
    assert result.err[0].startswith(f"cosparse: error: a{suffix}: ")
    assert not Path("out").exists()
