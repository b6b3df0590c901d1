import json

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from blur_scenes import gain_over, gaussian_psf, photographed, stack
from numpy.testing import assert_array_equal

import cosparse

MASK = np.eye(48, dtype=bool)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_inpaint_takes_a_mask_as_paint_programs_save_it(cli, truth, mode):
    picture = (truth * ~MASK).astype("u1")
    PIL.Image.fromarray(picture).save("a.png")
    PIL.Image.fromarray(MASK).convert(mode).save("mask.png")
    assert cli("inpaint a.png --missing mask.png -o b.png --quality fast").status == 0
    with PIL.Image.open("b.png") as out:
        assert_array_equal(out, cosparse.inpaint(picture, missing=MASK, quality="fast").round())


def test_inpaint_fills_nan_without_a_mask(cli, truth):
    tifffile.imwrite("a.tif", np.where(MASK, np.nan, truth).astype("f4"))
    assert cli("inpaint a.tif -o b.tif").status == 0
    assert np.std(tifffile.imread("b.tif") - truth) < 3


def test_deblur_is_the_python_call(cli, noisy):
    np.save("a.npy", noisy.astype("f4"))
    np.save("psf.npy", np.ones((3, 3)))
    assert cli("deblur a.npy --psf psf.npy -o b.npy --sigma 15").status == 0
    assert_array_equal(np.load("b.npy"), cosparse.deblur(noisy, np.ones((3, 3)), sigma=15))


def test_deblur_takes_the_options_of_counts(cli, noisy):
    np.save("a.npy", noisy.astype("f4"))
    np.save("psf.npy", np.ones((3, 3)))
    line = (
        "deblur a.npy --psf psf.npy -o b.npy --noise poisson --background 20 --no-nonnegative --outliers keep"
    )
    assert cli(line).status == 0
    options = {"noise": "poisson", "background": 20, "nonnegative": False, "outliers": "keep"}
    assert_array_equal(np.load("b.npy"), cosparse.deblur(noisy, np.ones((3, 3)), **options))


@pytest.mark.parametrize("ending", ["tif", "zarr"])
def test_sharpened_stars_are_not_clipped(cli, ending):
    scene = np.zeros((60, 60))
    scene[30, 30] = 1e6
    counts = photographed(scene + 100, gaussian_psf(2), 4e4, np.random.default_rng(0))[1].astype("u2")
    for name in "a.tif", "a.png":
        imagecodecs.imwrite(name, counts)
    np.save("psf.npy", gaussian_psf(2))
    assert cli(f"deblur a.tif --psf psf.npy -o b.{ending}").status == 0
    sharp = tifffile.imread("b.tif") if ending == "tif" else zarr.open("b.zarr")[...]
    assert sharp.sum() == pytest.approx(counts.sum(), rel=0.01)
    assert "--dtype uint16 to clip them" in cli("deblur a.png --psf psf.npy -o b.png").err[0]


OME = """<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Instrument ID="Instrument:0">
<Objective ID="Objective:0" LensNA="0.3"/><Objective ID="Objective:1" LensNA="1.2" Immersion="Water"/>
</Instrument><Image ID="Image:0"><ObjectiveSettings ID="Objective:1"/>
<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="float" SizeX="48" SizeY="48" SizeZ="12" SizeC="2" SizeT="1"
PhysicalSizeX="60" PhysicalSizeXUnit="nm" PhysicalSizeY="0.06"
PhysicalSizeZ="0.2"><Channel ID="Channel:0:0" EmissionWavelength="450" {mode}/>
<Channel ID="Channel:0:1" EmissionWavelength="0.68" EmissionWavelengthUnit="um" {mode}/>
<TiffData/></Pixels></Image></OME>"""


@pytest.mark.parametrize("kind", ["confocal", "widefield"])
def test_deblur_takes_the_optics_from_ome(cli, kind):
    rng, pairs = np.random.default_rng(0), []
    for wavelength in 0.45, 0.68:
        psf = cosparse.microscope_psf((15, 25, 25), (0.2, 0.06, 0.06), 1.2, wavelength, 1.333, kind)
        pairs.append(photographed(stack("beads", rng, (26, 72, 72)), psf, 500, rng))
    truth, counts = map(np.stack, zip(*pairs, strict=True))
    mode = 'AcquisitionMode="LaserScanningConfocalMicroscopy"' * (kind == "confocal")
    tifffile.imwrite(
        "a.ome.tif", counts, description=OME.format(mode=mode), metadata=None, photometric="minisblack"
    )
    result = cli("deblur a.ome.tif -o b.ome.tif")
    assert result.status == 0
    assert any("--kind was taken to be widefield" in line for line in result.err) == (kind == "widefield")
    for sharp, given, scene in zip(tifffile.imread("b.ome.tif"), counts, truth, strict=True):
        before, after = np.corrcoef([each.ravel() for each in (scene, given, sharp)])[0, 1:]
        assert after > max(0.85, before + 0.05)
    typed = f"--kind {kind} --na 1.2 --wavelength 0.45 0.68 --axes CZYX --spacing 1 0.2 0.06 0.06"
    np.save("a.npy", counts)
    assert cli(f"deblur a.npy -o b.npy {typed}").status == 0
    assert_array_equal(np.load("b.npy"), tifffile.imread("b.ome.tif"))


def test_deblur_measures_beads_for_each_channel(cli):
    rng, psfs = np.random.default_rng(0), [np.pad(gaussian_psf(1), 4), gaussian_psf(2)]
    scene = np.kron(rng.uniform(0, 1, (8, 8)), np.ones((8, 8)))
    truth, counts = map(np.stack, zip(*(photographed(scene, psf, 2000, rng) for psf in psfs), strict=True))
    beads = rng.poisson(100 + 1e5 * np.pad(psfs, [(0, 0), (3, 20), (14, 9)]))
    for name, values in {"a.tif": counts, "beads.tif": beads}.items():
        tifffile.imwrite(name, values.astype("f4"), imagej=True, metadata={"axes": "CYX"})
    assert cli("deblur a.tif --beads beads.tif -o b.tif").status == 0
    assert min(map(gain_over, tifffile.imread("b.tif"), counts, truth)) > 3


@pytest.mark.filterwarnings("ignore:the program itself")
@pytest.mark.parametrize("task", ["deblur a.npy --psf psf.npy", "inpaint a.npy --missing mask.npy"])
def test_a_file_past_the_memory_is_restored_in_blocks(cli, task):
    rng = np.random.default_rng(0)
    scene = np.kron(rng.uniform(0, 1, (22, 22)), np.ones((16, 16)))
    truth, counts = photographed(scene, gaussian_psf(1.5 if "psf" in task else 0.1), 300, rng)
    for name, values in {
        "a": counts,
        "psf": gaussian_psf(1.5),
        "mask": rng.random(truth.shape) < 0.1,
    }.items():
        np.save(name, values)
    assert cli(f"{task} -o whole.npy --quality fast").status == 0
    result = cli(f"{task} -o parts.npy --quality fast --memory 40MB --json")
    assert json.loads(result.out)["files"][0]["images"][0]["blocks"] > 1
    assert gain_over(np.load("parts.npy"), np.load("whole.npy"), truth) > -0.3


def test_mri_turns_coils_into_one_image(cli, truth):
    maps = np.stack([np.full(truth.shape, 0.6), np.full(truth.shape, 0.8j)])
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(maps * truth, (1, 2)), norm="ortho"), (1, 2))
    sampled = ~np.eye(48, k=5, dtype=bool)
    for name, array in {"k": (kspace * sampled).astype("c8"), "maps": maps, "mask": sampled}.items():
        np.save(name, array)
    assert cli("mri k.npy --sensitivities maps.npy --sampled mask.npy -o a.npy").status == 0
    assert cli("mri k.npy --sensitivities maps.npy --magnitude -o a.tif").status == 0
    assert np.load("a.npy").dtype == np.complex64
    assert np.std(np.load("a.npy") - truth) < 1
    assert np.std(tifffile.imread("a.tif") - truth) < 1


@pytest.mark.parametrize(
    ("line", "array", "message"),
    [
        ("inpaint a.png --missing x.npy", np.eye(5), "must have the data's shape"),
        ("inpaint a.png --missing x.npy", np.ones((48, 48)), "nothing to fill it from"),
        ("inpaint a.png", MASK, "--missing"),
        ("inpaint a.png --missing absent.png", MASK, "--missing absent.png"),
        ("deblur a.png --psf x.npy", np.array([[1, -1]]), "psf sums to zero"),
        ("deblur a.png", MASK, "give --psf, --beads, or --na and --wavelength"),
        ("deblur a.png --na 1.2 --wavelength 0.5", MASK, "give --spacing in micrometres"),
        ("deblur a.png --na 1.2 --wavelength 520 --spacing 0.1 0.1", MASK, "must be in micrometres"),
        ("deblur a.png --na 1.2 --wavelength 0.5 0.6", MASK, "one for each of its 1 channels"),
        ("deblur a.png --psf x.npy --na 1.2", MASK, "only one of"),
        ("deblur a.png --beads x.npy", np.ones((9, 9)), "--beads x.npy: stack shows no bead"),
        ("deblur a.png --psf x.npy --noise loud", MASK, "--noise must be one of"),
        ("mri a.png", MASK, "NPY"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(cli, pictures, tmp_path, line, array, message):
    pictures("a.png")
    np.save("x.npy", array)
    result = cli(f"{line} -o b.png")
    assert (result.status, len(result.err)) == (1, 1)
    assert message in result.err[0]
    assert not (tmp_path / "b.png").exists()
