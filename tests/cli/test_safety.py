"""Nothing of a user's is lost, whatever goes wrong around the command."""

import contextlib
import errno
import logging
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import soundfile
import tifffile
import zarr
from astropy.io import fits
from dicom_samples import ct_slice, save

import cosparse

# They fill their FITS blocks, so that no padding follows.
PIXELS = np.random.default_rng(0).integers(50, 200, (96, 120), np.uint8)
WRITERS = {
    ".dcm": lambda name: save(ct_slice(PIXELS.astype("u2")), Path(name)),
    ".wav": lambda name: soundfile.write(name, PIXELS.ravel() / 255, 8000),
    ".csv": lambda name: np.savetxt(name, np.convolve(PIXELS[:9].ravel(), np.ones(9))),
    ".lzw.tif": lambda name: tifffile.imwrite(name, PIXELS, compression="lzw"),
    ".tvips.tif": lambda name: tifffile.imwrite(name, PIXELS, extratags=[(37706, "I", 1, 8)]),
}
CONVERTED = [".png", ".jpg", ".tif", ".ome.tif", ".npy", ".zarr", ".ome.zarr"]
CONVERTED += [kind + packing for kind in (".nii", ".mrc", ".fits") for packing in ("", ".gz")]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextlib.contextmanager
def files_limited_to(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def short_write_cases():
    for suffix in [*WRITERS, *CONVERTED]:
        yield f"denoise a{suffix} -o a{suffix} --sigma 0"
    for suffix in CONVERTED:
        yield f"denoise source.npy -o a{suffix} --sigma 0"
    yield "denoise source.npy -o a.tif --sigma 0 --memory 1.6MB"
    yield "learn source.npy --images -o a.npz"
    yield from (f"show model.npz -o a{suffix}" for suffix in (".png", ".pdf", ".svg"))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("line", list(short_write_cases()))
def test_a_short_write_fails_and_leaves_the_original(cli, line):
    np.save("source.npy", PIXELS.astype("i2") if ".mrc" in line else PIXELS)
    cosparse.save(cosparse.NoiseModel(1), "model.npz")
    name = line.split()[line.split().index("-o") + 1]
    if name[1:] in WRITERS:
        WRITERS[name[1:]](name)
    elif line.startswith("denoise"):
        cli(f"denoise source.npy -o {name} --sigma 0")
    original = contents()
    assert cli(f"{line} --overwrite").status == 0
    size = max(len(content) for path, content in contents().items() if path.parts[0] == name)
    for path, content in original.items():
        path.write_bytes(content)
    before = contents()
    for limit in {0, 100, min(4096, size - 50), size // 2, size - 50, size - 8}:
        with files_limited_to(limit):
            result = cli(f"{line} --overwrite")
        shutil.rmtree(f"{name}.unfinished", ignore_errors=True)  # Finished blocks are kept on purpose.
        assert result.status == 1, limit
        assert contents() == before, limit


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["project.zarr/", "project.ome.zarr", "project"])
def test_a_group_is_not_replaced_by_an_image(cli, version, name):
    np.save("a.npy", PIXELS)
    zarr.create_group(name, zarr_format=version).create_group("day").create_array("labels", data=PIXELS)
    before = contents()
    assert "would delete day/labels" in cli(f"denoise a.npy -o {name} --overwrite").err[0]
    assert contents() == before


def test_an_input_that_is_replaced_meanwhile_is_refused(cli, monkeypatch):
    def denoise(options, data):
        save(ct_slice(PIXELS.astype("u2"), PatientID="2"), Path("other")).replace("a.dcm")
        return data, [0.0]

    save(ct_slice(PIXELS.astype("u2"), PatientID="1"), Path("a.dcm"))
    monkeypatch.setattr("cosparse.files.processing.process_block", denoise)
    assert "changed while it was being read" in cli("denoise a.dcm -o b.dcm").err[0]
    assert list(contents()) == [Path("a.dcm")]


@pytest.mark.parametrize("output", ["locked/b.png", "locked/new/", "locked/b.zarr"])
def test_a_folder_that_cannot_be_written_is_named_before_any_work(cli, pictures, monkeypatch, output):
    def refuse(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", path)

    pictures("a.png")
    Path("locked").mkdir()
    monkeypatch.setattr(os, "mkdir", refuse)  # Permissions do not bind root.
    monkeypatch.setattr("cosparse.files.processing.process_block", None)
    assert cli(f"denoise a.png -o {output}").err == [
        "cosparse: error: a.png: locked: Cannot write in this folder: Permission denied"
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_dangling_link_is_named(cli, pictures):
    pictures("a.png")
    Path("b.png").symlink_to("gone.png")
    assert "b.png is a link to a file that does not" in cli("denoise a.png -o b.png --skip-existing").err[0]


def test_a_pattern_is_expanded_unless_it_is_a_name(cli, pictures):
    pictures("a.png", "b.png", "[a].png")
    assert (
        cli("denoise ?.png -o both --sigma 0").status == cli("denoise [a].png -o one --sigma 0").status == 0
    )
    assert sorted(path.as_posix() for path in Path().glob("*/*")) == [
        "both/a.png",
        "both/b.png",
        "one/[a].png",
    ]
    assert "*.tif: " in cli("denoise *.tif -o none").err[0]


def test_a_librarys_log_is_one_line_and_its_handlers_stay(cli, capsys, monkeypatch):
    from astropy import log

    def denoise(options, data):
        log.info("chatter")
        log.warning("a remark")
        return data, [0.0]

    fits.writeto("a.fits", PIXELS)
    monkeypatch.setattr("cosparse.files.processing.process_block", denoise)
    result = cli("denoise a.fits -o b.fits")
    assert (result.out, result.err) == ("", ["cosparse: warning: a.fits: a remark"])
    assert log.handlers and not log.filters and logging.getLogRecordFactory() is logging.LogRecord


def test_the_columns_and_planes_that_change_are_named_in_a_pipe(cli):
    rng = np.random.default_rng(0)
    rows = zip(rng.permutation(300), np.sin(np.arange(300) / 9) + rng.normal(0, 0.2, 300), strict=True)
    Path("a.csv").write_text("who,volts\n" + "".join(f"{who},{volts}\n" for who, volts in rows))
    assert cli("denoise a.csv -o b.csv").err == ["cosparse: a.csv: using volts; leaving who alone"]
    fits.HDUList([fits.PrimaryHDU(PIXELS), fits.ImageHDU(PIXELS, name="Ha")]).writeto("a.fits")
    assert "copying HDU 1 HA unchanged" in cli("denoise a.fits -o b.fits").err[0]
    assert cli("denoise a.fits -o c.fits --hdus ha").err == []
    assert [np.array_equal(fits.getdata("c.fits", at), PIXELS) for at in (0, 1)] == [True, False]


def counts(level, shape=(20, 48, 48)):
    return np.random.default_rng(0).poisson(level, shape).astype(np.uint8)


def with_bright(dark, index):
    dark[index] = counts(150, dark[index].shape)
    return dark


FAINT = {
    "a movie": (counts(0.05), "TYX"),
    "a level that rounding would keep": (counts(1), "TYX"),
    "above a camera's offset": (counts(0.3) + 100, "TYX"),
    "around a bright cell": (with_bright(counts(1), np.s_[:, :12, :20]), "TYX"),
    "beside a bright channel": (with_bright(counts(0.2, (3, 96, 96)), np.s_[:2]), "CYX"),
    "a flat level between two steps": (counts(7.4), "TYX"),
}


@pytest.mark.parametrize("route", ["b.tif", "b.tif --memory 8MB", "b.zarr"])
@pytest.mark.parametrize(("pixels", "axes"), FAINT.values(), ids=FAINT)
def test_faint_counts_become_float32(cli, pixels, axes, route):
    tifffile.imwrite("a.tif", pixels, imagej=True, metadata={"axes": axes})
    result = cli(f"denoise a.tif --quality fast --json -o {route}")
    assert "so the result is float32" in result.err[-1] and '"dtype": "float32"' in result.out
    clean = zarr.load(route) if route == "b.zarr" else tifffile.imread("b.tif")
    assert clean.dtype == np.float32
    assert clean[-1, 12:].std() < 0.5 * pixels[-1, 12:].std()
    assert clean.mean() == pytest.approx(pixels.mean(), rel=0.1)


def test_a_format_without_floats_refuses_faint_counts_unless_told_to_round(cli):
    PIL.Image.fromarray(counts(0.3, (96, 96))).save("a.png")
    assert "PNG cannot hold float32; write .ome.tif" in cli("denoise a.png -o b.png").err[0]
    assert not Path("b.png").exists()
    assert cli("denoise a.png -o b.ome.tif").status == 0
    assert vars(cli("denoise a.png -o b.png --dtype uint8")) == {"status": 0, "out": "", "err": []}


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_picture_on_a_black_ground_keeps_its_dtype(cli, noisy, name):
    PIL.Image.fromarray(np.pad(noisy, 45)).save(name)
    assert vars(cli(f"denoise {name} -o out")) == {"status": 0, "out": "", "err": []}


def test_a_store_that_cannot_take_its_place_leaves_the_old_one(cli, monkeypatch):
    np.save("a.npy", PIXELS)
    cli("denoise a.npy -o b.zarr --sigma 0")
    rename = os.rename

    def refuse_new(source, target):
        if Path(source).name == "new":
            raise PermissionError(errno.EACCES, "In use", source)
        rename(source, target)

    monkeypatch.setattr(os, "rename", refuse_new)
    assert cli("denoise a.npy -o b.zarr --overwrite").status == 1
    shutil.rmtree("b.zarr.unfinished")
    assert np.array_equal(zarr.load("b.zarr"), PIXELS)
