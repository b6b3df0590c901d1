"""`deblur` with no option but the PSF, beside Richardson–Lucy that is stopped on the truth."""

import io
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import PIL.Image
import tifffile
from blur_scenes import (
    OPTICS,
    STACKS,
    gain_over,
    gaussian_psf,
    optical_psf,
    photographed,
    richardson_lucy,
    seen_through,
    stack,
    stars,
)
from common import parser, print_table, read_images, timed
from numpy.typing import NDArray
from scipy import ndimage

import cosparse

Rows = Iterable[tuple[object, ...]]
PEAKS, SEEDS = (30, 300, 3000), (11, 12, 13)
STACK_SHAPE, STACK_PEAKS = (48, 192, 192), {"widefield": (100, 1000), "confocal": (30, 300)}


def photons(data: Path) -> Rows:
    fields = (tifffile.imread(path) for path in sorted(data.glob("w2s/truth/*.tif")))
    sets = {
        "Set12": list(read_images(data / "set12").values()),
        "w2s": [
            plane - plane.min()
            for planes in fields
            for plane in np.moveaxis(planes, np.argmin(planes.shape), 0)
        ],
        "Stars, as points": [stars(np.random.default_rng(seed), 272, 0) for seed in SEEDS],
        "Stars, of width 1": [stars(np.random.default_rng(seed), 272, 1) for seed in SEEDS],
    }
    psf = gaussian_psf(2)
    for (name, scenes), peak in itertools.product(sets.items(), PEAKS):
        gains = []
        for seed, scene in enumerate(scenes):
            truth, counts = photographed(scene.astype(float), psf, peak, np.random.default_rng(seed))
            ours, peer = cosparse.deblur(counts, psf), richardson_lucy(counts, psf, truth).estimate
            gains.append((gain_over(ours, peer, truth), gain_over(ours, counts, truth)))
        yield name, peak, *np.mean(gains, axis=0).tolist(), min(gains)[0]


def stacks(_: Path) -> Rows:
    for kind, (seed, name) in itertools.product(OPTICS, enumerate(STACKS, SEEDS[0])):
        psf, rng = optical_psf(kind), np.random.default_rng(seed)
        scene = stack(name, rng, tuple(np.add(STACK_SHAPE, psf.shape) - 1))
        for peak in STACK_PEAKS[kind]:
            truth, counts = photographed(scene, psf, peak, rng)
            (ours, seconds), peer = timed(cosparse.deblur, counts, psf), richardson_lucy(counts, psf, truth)
            yield kind, name, peak, gain_over(ours, peer.estimate, truth), seconds, peer.seconds, peer.steps


def bars(data: Path) -> Rows:
    given, psf, truth = (
        tifffile.imread(data / f"deconvolution/bars_{name}.tif") for name in ("data", "psf", "truth")
    )
    counts = [np.random.default_rng(seed).poisson(200 * given / given.max()) for seed in SEEDS]
    for name, arrays in {"As it is": [given], "At 200 photons": counts}.items():
        correlations = [
            np.corrcoef(cosparse.deblur(each, psf).ravel(), truth.ravel())[0, 1] for each in arrays
        ]
        yield name, f"{min(correlations):.3f}"


def photometry(_: Path) -> Rows:
    """25 stars of 10³ to 10⁶ counts on a sky of 100. Under 5·10⁴, the photons alone leave 1% of doubt."""
    places = 20 + 30 * np.indices((5, 5)).reshape(2, -1).T
    for width, seed in itertools.product((1.5, 2.0), SEEDS):
        rng, scene = np.random.default_rng(seed), np.zeros((160, 160))
        scene[*places.T] = fluxes = rng.permutation(np.geomspace(1e3, 1e6, 25))
        counts = rng.poisson(100 + ndimage.convolve(scene, gaussian_psf(width)))
        sharp = cosparse.deblur(counts, gaussian_psf(width))
        sums = (17**2 * ndimage.uniform_filter(sharp - 100.0, 17))[*places.T]
        errors, sky = np.abs(sums / fluxes - 1), ~ndimage.maximum_filter(scene > 0, 19)
        yield (
            width,
            seed,
            f"{errors[fluxes > 5e4].max():.1%}",
            f"{sums.sum() / fluxes.sum() - 1:.2%}",
            counts[sky].std(),
            sharp[sky].std(),
            sharp.min(),
        )


def as_jpeg(image: NDArray, quality: int) -> NDArray:
    PIL.Image.fromarray(image.round().clip(0, 255).astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=quality
    )
    return np.asarray(PIL.Image.open(file))


def mishaps(data: Path) -> Rows:
    gains: dict[str, list[float]] = {}
    for (seed, image), width in itertools.product(
        enumerate(read_images(data / "set12").values()), (1.5, 2.0)
    ):
        truth, blurred = seen_through(image[:256, :256].astype(float), gaussian_psf(width))
        rng = np.random.default_rng(seed)
        noisy, counts = blurred + 2 * rng.standard_normal(truth.shape), rng.poisson(10 * blurred) / 10
        hot = np.where(rng.random(truth.shape) < 1e-4, 2000, noisy)
        cases = {
            "No noise": (blurred, 1),
            "JPEG, 75": (as_jpeg(blurred, 75), 1),
            "JPEG, 90": (as_jpeg(blurred, 90), 1),
            "Hot pixels": (hot, 1),
        }
        for name, given in {"no noise": blurred, "σ = 2": noisy, "photons": counts}.items():
            cases |= {
                f"PSF 15% too wide, {name}": (given, 1.15),
                f"PSF 15% too narrow, {name}": (given, 0.85),
            }
        for name, (given, stretch) in cases.items():
            sharp = cosparse.deblur(given, gaussian_psf(stretch * width))
            gains.setdefault(name, []).append(gain_over(sharp, noisy if given is hot else given, truth))
    for name, each in gains.items():
        yield name, float(np.mean(each)), min(each)


PARTS = {
    "photons": (
        photons,
        ("Scenes", "Peak", "Over Richardson–Lucy", "Over the input", "Worst, over Richardson–Lucy"),
    ),
    "stacks": (
        stacks,
        ("Microscope", "Specimen", "Peak", "Over Richardson–Lucy", "Seconds", "Its seconds", "Its steps"),
    ),
    "bars": (bars, ("Data", "Least correlation")),
    "photometry": (
        photometry,
        ("Width", "Seed", "Worst bright star", "All stars", "Sky's σ before", "After", "Minimum"),
    ),
    "mishaps": (mishaps, ("Case", "Mean gain", "Least gain")),
}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for axes in 2, 3:  # Loads the compiled kernels.
        cosparse.deblur(np.random.default_rng(0).poisson(9, (40,) * axes), gaussian_psf(1, axes))
    for part in options.only:
        print_table(part, PARTS[part][1], PARTS[part][0](options.data))
